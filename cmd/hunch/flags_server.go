package main

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mitchellh/go-homedir"
	"github.com/spf13/pflag"

	"hunch/server"
)

var (
	reasoningParsers = map[string]reasoningParser{
		"qwen3": {split: true}, "deepseek_r1": {split: true}, "granite": {split: true, format: server.GraniteThought},
		"gemma4": {split: true, format: server.Gemma4Thought}, "openai_gptoss": {harmony: true},
	}
	requestMetrics = map[string]server.MetricsDetail{
		"none": server.NoMetrics, "summary": server.SummaryMetrics, "detailed": server.DetailedMetrics,
	}
)

// reasoningParser is what a name of --reasoning-parser stands for. Harmony is one format for thinking and calls.
type reasoningParser struct {
	split, harmony bool
	format         server.ReasoningFormat
}

func (p reasoningParser) fill(o *server.Options) error {
	if p.harmony && o.ToolCalls == server.NoToolCalls {
		o.ToolCalls = server.Harmony
	}
	if harmony := o.ToolCalls == server.Harmony; p.harmony && !harmony || p.split && harmony {
		return errors.New("--tool-call-parser openai and --reasoning-parser openai_gptoss go with no other parser: " +
			"give both, or one alone")
	}
	o.SplitReasoning, o.Reasoning = p.split, p.format
	return nil
}

// serverFlags are the flags that configure the API and the process around it.
type serverFlags struct {
	parsed    server.Options
	reasoning reasoningParser

	host                string
	port, profilingPort uint16
	certFile, keyFile   string
	origins             []string

	rootPath, tracesEndpoint string
	log                      logFlags

	autoToolChoice                 bool
	clientTimeout, shutdownTimeout seconds
}

func (f *serverFlags) add(groups *flagGroups) {
	o := &f.parsed

	set := groups.add("API")
	set.StringVar(&f.host, "host", "127.0.0.1", "address to listen on")
	set.Uint16Var(&f.port, "port", 8000, "port to listen on; 0 picks a free one")
	set.StringVar(&f.rootPath, "root-path", "", "a prefix under which every route also answers, for a proxy")
	set.StringArrayVar(&o.ModelNames, "served-model-name", nil, "the model's `names` in the API (default: as given)")
	addChoice(set, &o.ToolCalls, "tool-call-parser", server.ToolCallFormats(), "how the model writes tool calls")
	set.BoolVar(&f.autoToolChoice, "enable-auto-tool-choice", false, "implied by --tool-call-parser, which it needs")
	addChoice(set, &f.reasoning, "reasoning-parser", reasoningParsers, "how the model sets its thinking apart")
	addChoice(set, &o.RequestMetrics, "per-request-spec-decode-metrics", requestMetrics,
		"figures of speculation in each reply")

	set = groups.add("Logs and traces")
	f.log.add(set)
	set.StringVar(&f.tracesEndpoint, "otlp-traces-endpoint", "", "send OpenTelemetry spans to this collector")
	set.Uint16Var(&f.profilingPort, "profiling-port", 0, "serve Go's profiles on this port of loopback (default: none)")

	set = groups.add("Access")
	set.StringArrayVar(&o.APIKeys, "api-key", nil, "`keys` of which a request needs one (default: $VLLM_API_KEY)")
	set.StringVar(&o.AdminAPIKey, "admin-api-key", "",
		"the key of /admin and /reset_prefix_cache (default: they answer only on loopback)")
	set.StringArrayVar(&f.origins, "allowed-origins", nil,
		"`origins` of web pages that may call the API, or * (default: none)")
	set.StringVar(&f.certFile, "ssl-certfile", "", "serve HTTPS with this PEM certificate")
	set.StringVar(&f.keyFile, "ssl-keyfile", "", "the certificate's key (default: in the same file)")

	set = groups.add("Limits")
	set.Int64Var(&o.MaxBodyBytes, "max-body-bytes", server.DefaultMaxBodyBytes, "most bytes in a request's body")
	set.IntVar(&o.MaxChoices, "max-choices", server.DefaultMaxChoices, "most prompts times n in a request")
	set.IntVar(&o.MaxStopStrings, "max-stop-strings", server.DefaultMaxStopStrings, "most stop strings in a request")
	set.IntVar(&o.MaxConcurrentRequests, "max-concurrent-requests", server.DefaultMaxConcurrentRequests,
		"most choices that are running or waiting")
	f.clientTimeout, f.shutdownTimeout = seconds(server.DefaultClientTimeout), seconds(defaultShutdownTimeout)
	set.Var(&f.clientTimeout, "client-timeout", "wait for a client's headers, its body, and each read of a reply")
	set.Var(&f.shutdownTimeout, "shutdown-timeout", "time for open requests to finish after SIGTERM or SIGINT")
}

func (f *serverFlags) fill(set *pflag.FlagSet, s *settings) error {
	s.api, s.address = f.parsed, net.JoinHostPort(f.host, strconv.Itoa(int(f.port)))
	s.api.ClientTimeout, s.shutdownTimeout = time.Duration(f.clientTimeout), time.Duration(f.shutdownTimeout)
	s.rootPath, s.tracesEndpoint = f.rootPath, f.tracesEndpoint
	f.log.fill(s)
	if err := f.reasoning.fill(&s.api); err != nil {
		return err
	}
	if set.Changed("profiling-port") {
		s.profilingPort = &f.profilingPort
	}
	if key := strings.TrimSpace(os.Getenv("VLLM_API_KEY")); key != "" && s.api.APIKeys == nil {
		s.api.APIKeys = []string{key}
	}
	switch {
	// An empty key is usually a variable that was not set. It must not pass for a choice to have none.
	case slices.Contains(s.api.APIKeys, ""):
		return errors.New("--api-key is empty: give a key, or leave it out to let anyone in")
	case set.Changed("admin-api-key") && s.api.AdminAPIKey == "":
		return errors.New("--admin-api-key is empty: give a key, or leave it out")
	case f.autoToolChoice && s.api.ToolCalls == server.NoToolCalls:
		return errors.New("--enable-auto-tool-choice needs --tool-call-parser, with one of " +
			listChoices(server.ToolCallFormats()))
	}
	var originsErr, tlsErr error
	s.api.AllowedOrigins, originsErr = readOrigins(f.origins)
	s.tls, tlsErr = readCertificate(f.certFile, f.keyFile)
	return cmp.Or(originsErr, tlsErr, requirePositive(set,
		"max-body-bytes", "max-choices", "max-stop-strings", "max-concurrent-requests", "client-timeout"))
}

// readOrigins also takes vLLM's form, one JSON list.
func readOrigins(words []string) (origins []string, err error) {
	if len(words) != 1 || !strings.HasPrefix(words[0], "[") {
		return words, nil
	}
	if json.Unmarshal([]byte(words[0]), &origins) != nil {
		return nil, fmt.Errorf(`--allowed-origins %s is not a JSON list like ["https://example.com"]`, words[0])
	}
	return origins, nil
}

func readCertificate(certFile, keyFile string) (*tls.Config, error) {
	switch {
	case certFile == "" && keyFile == "":
		return nil, nil
	case certFile == "":
		return nil, errors.New("--ssl-keyfile needs --ssl-certfile")
	}
	certFile, certErr := homedir.Expand(certFile)
	keyFile, keyErr := homedir.Expand(cmp.Or(keyFile, certFile))
	certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err := cmp.Or(certErr, keyErr, err); err != nil {
		return nil, fmt.Errorf("--ssl-certfile and --ssl-keyfile must be a PEM certificate and its key: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}}, nil
}

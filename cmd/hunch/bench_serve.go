package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hunch/cmd/hunch/internal/bench"
	"hunch/cmd/hunch/internal/bench/dataset"
	"hunch/cmd/hunch/internal/bench/load"
	"hunch/cmd/hunch/internal/cmdline"
	"hunch/cmd/hunch/internal/foreign"
)

type benchServeFlags struct {
	workload workloadFlags
	output   *benchOutput
	server   load.Server

	baseURL, host, backend, endpoint, tokenizer string
	port                                        uint16
	seed                                        int64
	context, patience                           int

	servedName           string
	headers, metadata    []string
	extraBody, variables cmdline.Object
	insecure, detailed   bool
}

func newBenchServeCommand(output *benchOutput) *cobra.Command {
	f := &benchServeFlags{output: output}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Load any OpenAI-compatible server",
		Long: `Load any OpenAI-compatible server, with the flags, the table and the result keys of "vllm bench serve".

Latency counts from a request's sending; the wait for --max-concurrency is shown apart. Failed requests enter no
figure, and make the exit status 1.`,
		Example: `  hunch bench serve --num-prompts 100 --input-len 1024 --output-len 128
  hunch bench serve --backend openai-chat --dataset-name builtin --num-prompts 24 --request-rate 4 --save-result`,
		RunE: f.run,
	}
	set := cmd.Flags()
	set.Var((*address)(&f.baseURL), "base-url", "the server, without /v1 (default: from --host and --port)")
	set.StringVar(&f.host, "host", "127.0.0.1", "the server's host")
	set.Uint16Var(&f.port, "port", 8000, "the server's port")
	set.StringVar(&f.backend, "backend", "openai", "openai or vllm for completions, openai-chat for chats")
	set.StringVar(&f.endpoint, "endpoint", "", "the route (default: the backend's under /v1)")
	set.StringVar(&f.server.APIKey, "api-key", "", "the server's key (default: $OPENAI_API_KEY)")
	set.StringArrayVar(&f.headers, "header", nil, "`NAME=VALUE` pairs to send with each request")
	set.BoolVar(&f.insecure, "insecure", false, "take any TLS certificate")
	set.StringVar(&f.server.Model, "model", "", "the model's name in the API (default: the server's first)")
	set.StringVar(&f.servedName, "served-model-name", "", "that name, where --model is the checkpoint's")
	set.StringVar(&f.tokenizer, "tokenizer", "", "a checkpoint with the model's tokenizer (default: the model)")
	set.IntVar(&f.context, "max-model-len", 0, "the model's context, for --output-len eos (default: the server's word)")
	set.IntVar(&f.patience, "ready-check-timeout-sec", 0, "seconds to wait for the server to come up")
	set.DurationVar(&f.server.Timeout, "timeout", time.Hour, "time after which a request fails")
	set.Int64Var(&f.seed, "seed", 0, "chooses the prompts and their arrivals")
	f.workload.add(set, dataset.Random, 1000, "requests to send")
	set.Var(&f.extraBody, "extra-body", "fields to add to each request, which win over the flags")
	set.Var(&f.variables, "chat-template-kwargs", "variables of the chat template")
	set.BoolVar(&f.workload.Data.NoTemplate, "skip-chat-template", false, "send the data's prompts as they are")
	output.add(set, false)
	set.BoolVar(&f.detailed, "save-detailed", false, "also save each request's times, text and error")
	set.BoolVar(&output.Append, "append-result", false, "add the result to its file as a line")
	set.StringVar(&output.label, "label", "", "saved with the result, and the start of its file's name")
	set.StringArrayVar(&f.metadata, "metadata", nil, "`KEY=VALUE` pairs to save with the result")
	markUnsaved(set, "api-key", "header", "insecure", "ready-check-timeout-sec", "append-result", "label", "metadata")
	markUnsaved(set, addForeignFlags(cmd, foreign.Bench)...)
	markListsGreedy(set)
	markYielding(set, "api-key", "max-model-len", "timeout", "category", "report")
	return cmd
}

// settle takes the words that vLLM's --goodput leaves behind, and fills in the server.
func (f *benchServeFlags) settle(cmd *cobra.Command, args []string) (err error) {
	for _, arg := range args {
		if !cmd.Flags().Changed("goodput") {
			return fmt.Errorf("%q is not a flag: a model is named with --model, and a server with --base-url", arg)
		} else if err := cmd.Flags().Set("goodput", arg); err != nil {
			return err
		}
	}
	s := &f.server
	route, known := map[string]string{
		"openai": "/v1/completions", "vllm": "/v1/completions", "openai-chat": "/v1/chat/completions",
	}[f.backend]
	s.Endpoint = cmp.Or(f.endpoint, route)
	s.APIKey = cmp.Or(s.APIKey, os.Getenv("OPENAI_API_KEY"))
	s.Chat = f.backend == "openai-chat" || strings.HasSuffix(s.Endpoint, "/chat/completions")
	s.URL, err = url.Parse(cmp.Or(f.baseURL, "http://"+net.JoinHostPort(f.host, strconv.Itoa(int(f.port)))))
	switch {
	case !known:
		return fmt.Errorf("--backend %q is not supported: use openai, vllm or openai-chat", f.backend)
	case err != nil || s.URL.Host == "" || s.URL.Scheme != "http" && s.URL.Scheme != "https":
		return errors.New("the server's address is not valid: give --base-url like http://127.0.0.1:8000")
	case strings.Contains(s.Endpoint, "?"):
		return errors.New("--endpoint has a query, which would be saved with the result: put that in --base-url")
	case s.Timeout <= 0:
		return fmt.Errorf("--timeout is %v: it must be above 0", s.Timeout)
	}
	s.URL.Path = strings.TrimSuffix(strings.TrimSuffix(s.URL.Path, "/"), "/v1") // as OpenAI's clients take it
	return cmp.Or(f.settleRequests(), f.workload.settle(f.seed), requirePositive(cmd.Flags(), "max-model-len"),
		f.output.prepare(cmd))
}

// settleRequests fills in what each request carries beside its prompt.
func (f *benchServeFlags) settleRequests() error {
	s := &f.server
	if f.servedName != "" {
		f.tokenizer, s.Model = cmp.Or(f.tokenizer, s.Model), f.servedName
	}
	s.Extra, s.KeepText, s.Header = f.extraBody.Fields(), f.detailed, http.Header{}
	if variables := f.variables.JSON(); s.Chat && variables != nil && s.Extra["chat_template_kwargs"] == nil {
		s.Extra = maps.Collect(maps.All(s.Extra)) // never nil
		s.Extra["chat_template_kwargs"] = variables
	}
	headers, err := readPairs("header", f.headers)
	for name, value := range headers {
		s.Header.Set(name, value)
	}
	return err
}

// readPairs repeats no word in its error, since a header may be a secret.
func readPairs(flag string, words []string) (map[string]string, error) {
	pairs := map[string]string{}
	for i, word := range words {
		key, value, found := strings.Cut(word, "=")
		if key = strings.TrimSpace(key); !found || key == "" {
			return nil, fmt.Errorf("--%s takes pairs like name=value, and its word %d is none", flag, i+1)
		}
		pairs[key] = strings.TrimSpace(value)
	}
	return pairs, nil
}

func (f *benchServeFlags) run(cmd *cobra.Command, args []string) error {
	notes, foreignErr := foreign.Bench.Check(cmd.Flags())
	metadata, metadataErr := readPairs("metadata", f.metadata)
	if err := cmp.Or(foreignErr, metadataErr, f.settle(cmd, args)); err != nil {
		return err
	}
	for _, note := range notes {
		fmt.Fprintln(cmd.ErrOrStderr(), note)
	}
	r := newResult(cmd)
	r.Label, r.Metadata = f.output.label, metadata
	return bench.Serve{
		Workload: f.workload.Workload, Server: f.server, Tokenizer: f.tokenizer, MaxModelLen: f.context,
		Variables: f.variables.JSON(), Patience: time.Duration(f.patience) * time.Second, Insecure: f.insecure,
	}.Run(cmd.Context(), r, &f.output.Output)
}

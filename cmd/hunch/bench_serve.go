package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hunch/cmd/hunch/internal/bench/dataset"
	"hunch/cmd/hunch/internal/bench/load"
	"hunch/cmd/hunch/internal/bench/result"
)

// blindVocabulary bounds random ids without a tokenizer. The smallest vocabularies in use have that many.
const blindVocabulary = 32000

type benchServeFlags struct {
	workload workloadFlags
	output   *benchOutput
	server   load.Server

	baseURL, host, backend, endpoint, tokenizer string
	port                                        uint16
	seed                                        int64
	context, patience                           int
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
	set.StringVar(&f.baseURL, "base-url", "", "the server, without /v1 (default: from --host and --port)")
	set.StringVar(&f.host, "host", "127.0.0.1", "the server's host")
	set.Uint16Var(&f.port, "port", 8000, "the server's port")
	set.StringVar(&f.backend, "backend", "openai", "openai or vllm for completions, openai-chat for chats")
	set.StringVar(&f.endpoint, "endpoint", "", "the route (default: the backend's under /v1)")
	set.StringVar(&f.server.APIKey, "api-key", "", "the server's key (default: $OPENAI_API_KEY)")
	set.StringVar(&f.server.Model, "model", "", "the model's name in the API (default: the server's first)")
	set.StringVar(&f.tokenizer, "tokenizer", "", "a checkpoint with the model's tokenizer (default: the model)")
	set.IntVar(&f.context, "max-model-len", 0, "the model's context, for --output-len eos (default: the server's word)")
	set.IntVar(&f.patience, "ready-check-timeout-sec", 0, "seconds to wait for the server to come up")
	set.DurationVar(&f.server.Timeout, "timeout", time.Hour, "time after which a request fails")
	set.Int64Var(&f.seed, "seed", 0, "chooses the prompts and their arrivals")
	set.Bool("trust-remote-code", false, "no effect: a checkpoint's code is never run")
	markUnsaved(set, "api-key", "ready-check-timeout-sec", "trust-remote-code")
	f.workload.add(set, dataset.Random, 1000, "requests to send")
	output.add(set, false)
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
	s.Endpoint, s.Client = cmp.Or(f.endpoint, route), load.NewClient()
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
	err = cmp.Or(f.workload.settle(f.seed), requirePositive(cmd.Flags(), "max-model-len"), f.output.prepare(cmd))
	s.Sampling = f.workload.sampling
	return err
}

func (f *benchServeFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.settle(cmd, args); err != nil {
		return err
	}
	ctx, server, r := cmd.Context(), &f.server, newResult(cmd)
	defer server.Client.CloseIdleConnections()
	card, err := server.Card(ctx, time.Duration(f.patience)*time.Second)
	if err != nil {
		return err
	}
	server.Model = card.ID
	set, err := f.draw(cmd, card, &r)
	if err != nil {
		return err
	}
	for _, outcome := range load.Run(ctx, server.Complete, set.Warmups, load.AtOnce(f.workload.plan.Concurrency), nil) {
		if outcome.Err != nil {
			return fmt.Errorf("a warm-up request failed, so nothing was measured: %w", outcome.Err)
		}
	}

	before := server.Metrics(ctx)
	f.describe(cmd, card, before, &r)
	ended, stop := f.output.progress(cmd.ErrOrStderr(), len(set.Requests))
	outcomes := load.Run(ctx, server.Complete, set.Requests, f.workload.plan, ended)
	stop()
	r.Figures = new(f.workload.measures.Sum(outcomes, load.Span(outcomes)))
	r.Acceptance, r.Phases = server.Metrics(context.WithoutCancel(ctx)).Since(before)
	return f.output.finish(cmd, r)
}

func (f *benchServeFlags) draw(cmd *cobra.Command, card load.Card, r *result.Result) (dataset.Set, error) {
	data, err := f.workload.locate(cmd)
	if err != nil {
		return dataset.Set{}, err
	}
	checkpoint := load.NewCheckpoint(cmd.Context(), cmp.Or(f.tokenizer, card.Root, card.ID), cmd.ErrOrStderr())
	data.Tokenizer, data.Context, data.ForChat = checkpoint, cmp.Or(f.context, card.MaxModelLen), f.server.Chat
	if data.Kind == dataset.Random {
		if data.Vocabulary, err = checkpoint.Vocabulary(); err != nil && f.tokenizer != "" {
			return dataset.Set{}, err
		} else if err != nil {
			data.Vocabulary = blindVocabulary
		}
		r.Setup["data.vocabulary"] = strconv.Itoa(data.Vocabulary)
	}
	set, err := draw(data, r)
	if err == nil && set.Distinct < len(set.Requests) {
		r.Notes = append(r.Notes, fmt.Sprintf("The data has only %d prompts, so they repeat, which a prefix cache "+
			"makes cheaper.", set.Distinct))
	}
	return set, err
}

// describe records what the server tells of itself. The machine of the result is the client's.
func (f *benchServeFlags) describe(cmd *cobra.Command, card load.Card, metrics load.Metrics, r *result.Result) {
	r.Setup["model"] = cmp.Or(card.Root, card.ID)
	r.Setup["server.owner"] = cmp.Or(card.OwnedBy, "unknown")
	r.Setup["server.version"] = cmp.Or(f.server.Version(cmd.Context()), "unknown")
	r.Setup["synthetic.weights"] = "unknown"
	if card.MaxModelLen > 0 {
		r.Setup["server.max-model-len"] = strconv.Itoa(card.MaxModelLen)
	}
	if dummy, known := metrics["hunch_dummy_weights"]; known {
		var acceptance *float64
		if value, synthetic := metrics["hunch_synthetic_acceptance"]; synthetic {
			acceptance = &value
		}
		noteSynthetic(r, dummy != 0, acceptance)
		r.Setup["server.speculation"] = strconv.FormatBool(metrics["hunch_speculation_enabled"] != 0)
	}
}

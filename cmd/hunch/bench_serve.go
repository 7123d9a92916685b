package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"hunch/cmd/hunch/internal/bench"
	"hunch/cmd/hunch/internal/bench/dataset"
	"hunch/cmd/hunch/internal/bench/load"
)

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
	return cmp.Or(f.workload.settle(f.seed), requirePositive(cmd.Flags(), "max-model-len"), f.output.prepare(cmd))
}

func (f *benchServeFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.settle(cmd, args); err != nil {
		return err
	}
	return bench.Serve{
		Workload: f.workload.Workload, Server: f.server, Tokenizer: f.tokenizer, MaxModelLen: f.context,
		Patience: time.Duration(f.patience) * time.Second,
	}.Run(cmd.Context(), newResult(cmd), &f.output.Output)
}

package main

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"hunch/engine"
	"hunch/server"
)

// tryParse reads a command line as the program does, and stops short of serving.
func tryParse(t *testing.T, line string) (got settings, err error) {
	t.Helper()
	root := newRootCommand()
	serving, _, _ := root.Find([]string{"serve"})
	root.RemoveCommand(serving)
	root.AddCommand(newServeCommand(func(_ context.Context, s settings, _ io.Writer) error {
		got = s
		return nil
	}))
	root.SetArgs(rewriteArgs(root, strings.Fields(line)))
	err = root.Execute()
	return got, err
}

func parse(t *testing.T, line string) settings {
	t.Helper()
	s, err := tryParse(t, line)
	if err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	return s
}

func expectRefusal(t *testing.T, line, want string) {
	t.Helper()
	if _, err := tryParse(t, line); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got the error %v, want %q", line, err, want)
	}
}

func TestEveryFlagArrivesInEverySpelling(t *testing.T) {
	values := [][2]string{
		{"revision", "1.10"}, {"download-dir", "d"}, {"tokenizer", "t"}, {"chat-template", "c"},
		{"generation-config", "vllm"}, {"device", "cpu"}, {"seed", "0"}, {"load-format", "dummy"},
		{"kv-cache-dtype", "fp8_e4m3"}, {"max-model-len", "32K"}, {"max-num-seqs", "200"},
		{"quantization", "fp8"}, {"activation-dtype", "fp8"},
		{"max-num-batched-tokens", "1.5k"}, {"gpu-memory-utilization", "0.8"}, {"block-size", "32"},
		{"num-gpu-blocks-override", "77"}, {"speculative-model", "draft"}, {"num-speculative-tokens", "3"},
		{"speculative-policy", "fixed"}, {"speculative-max-model-len", "1000"}, {"ngram-prompt-lookup-min", "1"},
		{"ngram-prompt-lookup-max", "6"}, {"synthetic-acceptance", "0"}, {"speculative-model-quantization", "int4"},
		{"speculative-disable-by-batch-size", "9"}, {"max-logprobs", "7"}, {"step-timeout", "90"},
		{"tokenizer-revision", "2"}, {"speculative-revision", "3"}, {"kv-cache-memory-bytes", "8G"},

		{"host", "::1"}, {"port", "81"}, {"served-model-name", "a,b"}, {"tool-call-parser", "llama3_json"},
		{"reasoning-parser", "qwen3"}, {"per-request-spec-decode-metrics", "detailed"}, {"api-key", "k=="},
		{"admin-api-key", "0123"}, {"allowed-origins", "https://app.example"}, {"max-body-bytes", "11"},
		{"max-choices", "12"}, {"max-stop-strings", "13"}, {"max-concurrent-requests", "14"},
		{"client-timeout", "0.5"}, {"shutdown-timeout", "0"}, {"root-path", "/llm"}, {"log-level", "WARNING"},
		{"otlp-traces-endpoint", "127.0.0.1:4317"},
	}
	want := settings{
		engine: engine.Options{
			Model: "m", Revision: "1.10", DownloadDir: "d", Tokenizer: "t", ChatTemplate: "c",
			IgnoreGenerationConfig: true, TokenizerRevision: "2", CacheBytes: 8 << 30,
			Device: "cpu", Seed: new(int64(0)), LoadFormat: "dummy", SkipTokenizerInit: true,
			Quantization: "fp8", ActivationDType: "fp8",
			KVCacheDType: "fp8_e4m3", MaxModelLen: 32768, MaxNumSeqs: 200, MaxNumBatchedTokens: 1500,
			GPUMemoryUtilization: 0.8, BlockSize: 32, NumBlocks: 77, MaxLogprobs: 7, StepTimeout: 90 * time.Second,
			Speculation: engine.Speculation{
				Model: "draft", Tokens: 3, Policy: "fixed", MaxModelLen: 1000, LookupMin: 1, LookupMax: 6,
				SyntheticAcceptance: new(0.0), Quantization: "int4", DisableByBatchSize: 9, Revision: "3",
			},
		},
		api: server.Options{
			ModelNames: []string{"a,b"}, ToolCalls: server.Llama3JSON, SplitReasoning: true,
			RequestMetrics: server.DetailedMetrics, APIKeys: []string{"k=="}, AdminAPIKey: "0123",
			AllowedOrigins: []string{"https://app.example"}, MaxBodyBytes: 11, MaxChoices: 12, MaxStopStrings: 13,
			MaxConcurrentRequests: 14, ClientTimeout: time.Second / 2, AccessLog: true,
		},
		address: "[::1]:81", rootPath: "/llm", logLevel: zerolog.WarnLevel, tracesEndpoint: "127.0.0.1:4317",
	}
	spell := func(prefix, dash, equals string) (text string) {
		for _, value := range values {
			text += prefix + strings.ReplaceAll(value[0], "-", dash) + equals + value[1]
		}
		return text
	}
	for _, line := range []string{
		"serve m --skip-tokenizer-init --disable-log-stats" + spell(" --", "-", " "),
		"m --skip-tokenizer-init --disable-log-stats" + spell(" --", "-", "="),
		"--skip_tokenizer_init --disable_log_stats --model m" + spell(" --", "_", " "),
		"--config " + writeFile(t, "model: m\nskip-tokenizer-init: true\ndisable_log_stats: yes"+
			spell("\n", "-", ": ")),
	} {
		expect(t, line, parse(t, line), want)
	}
}

func TestDefaults(t *testing.T) {
	t.Setenv("VLLM_API_KEY", "")
	s := parse(t, "m")
	expect(t, "speculation", s.engine.Speculation, engine.Speculation{Policy: "adaptive"})
	expect(t, "the rest", []any{s.engine.Seed == nil, s.address, s.logStats, len(s.api.APIKeys), len(s.notes)},
		[]any{true, "127.0.0.1:8000", true, 0, 0})
}

func TestSpeculationFlags(t *testing.T) {
	for line, want := range map[string]engine.Speculation{
		`--no-speculation --speculative-model d`:            {},
		`--speculative-model d --ngram-prompt-lookup-max 0`: {Model: "d", NoLookup: true},
		`--spec-method suffix`:                              {Model: "suffix"},

		`--speculative-model d --suffix-decoding-corpus-tokens 2K`:                {Model: "d", SuffixTokens: 2048},
		`-sc {"method":"suffix","suffix_decoding_corpus_tokens":9}`:               {Model: "suffix", SuffixTokens: 9},
		`-sc {"method":"dflash","model":"d"}`:                                     {Model: "d"},
		`-sc {"method":"eagle3","model":"d"}`:                                     {Model: "d"},
		`-sc {"method":"suffix","suffix_decoding_max_cached_requests":0}`:         {Model: "ngram"},
		`--spec-method suffix --suffix-decoding-corpus-tokens 9 --no-speculation`: {},
		`--speculative-model-quantization awq_marlin`:                             {},

		`-sc {"method":"ngram","prompt_lookup_max":4,"prompt_lookup_min":3,"model":null}`: {
			Model: "ngram", LookupMax: 4, LookupMin: 3,
		},
		`--speculative-config={"model":"d","num_speculative_tokens":4} --num-speculative-tokens=2`: {
			Model: "d", Tokens: 2,
		},
		`-sc={"method":"draft_model","model":"d","quantization":"int4","max_model_len":99,"disable_by_batch_size":8}`: {
			Model: "d", Quantization: "int4", MaxModelLen: 99, DisableByBatchSize: 8,
		},
	} {
		want.Policy = "adaptive"
		expect(t, line, parse(t, "m "+line).engine.Speculation, want)
	}
}

func TestEveryToolCallParserOfTheServerIsTaken(t *testing.T) {
	for name, format := range server.ToolCallFormats() {
		expect(t, name, parse(t, "m --enable-auto-tool-choice --tool-call-parser "+name).api.ToolCalls, format)
	}
}

func TestPrefixCaching(t *testing.T) {
	off, on := writeFile(t, "no-enable-prefix-caching: true"), writeFile(t, "enable-prefix-caching: true")
	for line, want := range map[string]bool{
		"":                              true,
		"--no-enable-prefix-caching":    false,
		"--enable-prefix-caching=False": false,
		"--config " + off:               false,

		"--enable-prefix-caching --config " + off:   true,
		"--no-enable-prefix-caching --config " + on: false,
	} {
		expect(t, line, !parse(t, "m "+line).engine.NoPrefixCaching, want)
	}
}

func TestBatchInvariantIsTheDefaultOfDeterministic(t *testing.T) {
	for _, c := range []struct {
		environment, flag string
		want              bool
	}{
		{"", "", false}, {"0", "", false}, {"1\r\n", "", true},
		{"0", "--deterministic", true}, {"1", "--deterministic=false", false},
	} {
		t.Setenv("VLLM_BATCH_INVARIANT", c.environment)
		expect(t, c.environment+c.flag, parse(t, "m "+c.flag).engine.Deterministic, c.want)
	}
}

func TestLists(t *testing.T) {
	t.Setenv("VLLM_API_KEY", "secret\n")
	two := []string{"a", "b"}
	s := parse(t, `--served_model_name a b --allowed-origins ["a","b"] --api-key=k m`)
	expect(t, "lists", [][]string{s.api.ModelNames, s.api.AllowedOrigins, s.api.APIKeys, {s.engine.Model}},
		[][]string{two, two, {"k"}, {"m"}})
	expect(t, "the key from the environment", parse(t, "m").api.APIKeys, []string{"secret"})
}

func TestFlagsWinOverTheFile(t *testing.T) {
	path := writeFile(t, `
model: from-file
port: 1
max-num-seqs: 2
served-model-name: [a, b]
revision:
speculative-config:
  method: ngram
  num_speculative_tokens: 3
  prompt_lookup_max: 5
`)
	s := parse(t, "m --port 9 --ngram-prompt-lookup-max 6 --config "+path)
	expect(t, "settings", []any{s.engine.Model, s.address, s.engine.MaxNumSeqs, s.api.ModelNames, s.engine.Revision},
		[]any{"m", "127.0.0.1:9", 2, []string{"a", "b"}, ""})
	expect(t, "speculation", s.engine.Speculation,
		engine.Speculation{Model: "ngram", Tokens: 3, LookupMax: 6, Policy: "adaptive"})
	expect(t, "a list is replaced", parse(t, "--served-model-name c --config "+path).api.ModelNames, []string{"c"})
}

func TestBadFilesNameTheLine(t *testing.T) {
	for content, want := range map[string]string{
		"port: 1\nmax-model-length: 5":   "line 2: max-model-length: there is no such flag: did you mean",
		"port: many":                     `line 1: port: invalid argument "many"`,
		"speculative-model: [ngram]":     "quote a text",
		"max-num-seqs: 1\nmax_num_seqs:": "given twice",
		"config: other.yaml":             "no such setting",
		"api-key:":                       "--api-key is empty",
		"port: 1\n# caf\xe9\n":           "line 2: the text is not UTF-8",
		"--port 1":                       "lines like",
		"port: 1\n---\nhost: a":          "more than one",
	} {
		expectRefusal(t, "m --config "+writeFile(t, content), want)
	}
	expectRefusal(t, "m --config absent.yaml", "--config absent.yaml")
}

func TestRefusalsNameTheCause(t *testing.T) {
	for line, want := range map[string]string{
		"--model other":        "given twice",
		"stray":                `"stray"`,
		"--max-model-length=5": "did you mean --max-model-len?",
		"--speculativ_model":   "did you mean --speculative-model?",
		"--banana":             "`hunch serve --help` lists the flags",

		"--port=65536":                 "--port",
		"--gpu-memory-utilization=0.0": "--gpu-memory-utilization is 0",
		"--max-num-seqs=0":             "--max-num-seqs is 0",
		"--max-choices=-1":             "--max-choices is -1",
		"--max-model-len=1.5":          "whole number",
		"--max-model-len=NaN":          "whole number",
		"--max-model-len=":             "whole number",
		"--shutdown-timeout=5m":        "number of seconds",
		"--num-speculative-tokens=0":   "--no-speculation",
		"--max-model-len=-2":           "--max-model-len is -2",
		"--max-logprobs=-2":            "--max-logprobs is -2",
		"--log-level=loud":             "must be debug, info",
		"--api-key=":                   "--api-key is empty",
		"--admin-api-key=":             "--admin-api-key is empty",
		"--allowed-origins=[*]":        "JSON list",
		"--ssl-keyfile=key.pem":        "needs --ssl-certfile",
		"--ssl-certfile=absent.pem":    "absent.pem",
		"--enable-auto-tool-choice":    "needs --tool-call-parser",
		"--tool-call-parser=glm45":     "hermes, llama3_json",

		"--enable-lora":      "no LoRA",
		"--lora-modules a=b": "no LoRA",
		"-pp 4":              "--pipeline-parallel-size=4 is not supported",
		"--dtype float32":    "--dtype=float32 is not supported",

		`-sc {"method":"eagle","model":"d"}`:               "the method eagle is not supported",
		`-sc {"method":"ngram","model":"d"}`:               "uses no model",
		`-sc {"num_speculative_tokens":3}`:                 "model is missing",
		`-sc {"model":"d","tokens":3}`:                     `the key "tokens"`,
		`-sc {"model":"d","num_speculative_tokens":1.5}`:   "num_speculative_tokens",
		`-sc {"model":"d","draft_tensor_parallel_size":2}`: "one GPU",
		`-sc {method:ngram}`:                               "JSON object",
	} {
		expectRefusal(t, "m "+line, want)
	}
}

func TestDocsListEveryFlag(t *testing.T) {
	page, err := os.ReadFile("../../docs/flags.md")
	if err != nil {
		t.Fatal(err)
	}
	_, flags, _ := strings.Cut(newServeCommand(nil).UsageString(), "\nModel:\n")
	flags, _, _ = strings.Cut(flags, "\nThe other flags of vLLM")
	if flags == "" || !strings.Contains(string(page), "```text\nModel:\n"+flags+"```\n") {
		t.Error("docs/flags.md must end in the flags as `hunch serve --help` prints them")
	}
}

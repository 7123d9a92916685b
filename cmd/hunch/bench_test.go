package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"hunch/cmd/hunch/internal/bench/result"
	"hunch/engine"
	"hunch/internal/model/modeltest"
	"hunch/server"
)

func runBench(ctx context.Context, args ...string) (string, error) {
	return run(ctx, "", append([]string{"bench"}, args...)...)
}

// benched is a benchmark that has run and saved its result.
type benched struct {
	result.Result
	path, out string
	err       error
}

// benchAndSave splits words at spaces; more arguments stay whole.
func benchAndSave(ctx context.Context, t *testing.T, words string, more ...string) (b benched) {
	t.Helper()
	t.Setenv("HF_HUB_OFFLINE", "1")
	t.Setenv("OPENAI_API_KEY", "")
	b.path = filepath.Join(t.TempDir(), "new", "result.json")
	b.out, b.err = runBench(ctx, slices.Concat(strings.Fields(words), more, []string{"--result-filename", b.path})...)
	var err error
	if b.Result, err = result.Read(b.path); err != nil {
		t.Fatalf("%v, after the error %v and:\n%s", err, b.err, b.out)
	}
	return b
}

func mustBench(t *testing.T, words string, more ...string) benched {
	t.Helper()
	b := benchAndSave(t.Context(), t, words, more...)
	if b.err != nil {
		t.Fatalf("%v, after:\n%s", b.err, b.out)
	}
	return b
}

// benchedServer is Hunch with a model that drafts for itself, behind a handler that may answer in its place.
func benchedServer(t *testing.T, instead func(http.ResponseWriter, *http.Request) bool) string {
	t.Helper()
	dir := modeltest.Write(t, "llama", modeltest.Options{})
	e, err := engine.Open(t.Context(), engine.Options{
		Model: dir, Device: "cpu", MaxNumSeqs: 8, MaxModelLen: 256,
		Speculation: engine.Speculation{Model: dir, Policy: "fixed", Tokens: 3},
	})
	if err != nil {
		t.Fatal(err)
	}
	api := server.New(e, server.Options{})
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if instead == nil || !instead(w, r) {
			api.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() {
		e.Close()
		web.Close()
	})
	return web.URL
}

func TestBenchServeTakesVLLMsCommandLine(t *testing.T) {
	b := mustBench(t, "serve --backend vllm --num_prompts 5 --random-input-len 20 --random-output-len 9 "+
		"--max-concurrency 2 --request-rate 500 --metric-percentiles 50,99.9 --goodput ttft:1e6 tpot:1e6",
		"--base-url", benchedServer(t, nil)+"/v1/")
	// After the first token each request takes two steps of three accepted drafts and one more token.
	got := []int{b.Completed, b.InputTokens, b.OutputTokens, b.Finishes["length"], b.Drafts, b.Accepted}
	if !slices.Equal(got, []int{5, 100, 45, 5, 10, 30}) || !slices.Equal(b.ByPosition, []float64{1, 1, 1}) ||
		*b.Goodput != b.RequestThroughput || b.Phases.Steps == 0 || b.Setup["synthetic.weights"] != "false" {
		t.Errorf("got %v from %+v", got, b.Figures)
	}
	for _, want := range []string{"= Serving Benchmark Result =", "\nP99.9 TPOT (ms):", "\nAcceptance length:"} {
		if !strings.Contains(b.out, want) {
			t.Errorf("the table lacks %q:\n%s", want, b.out)
		}
	}
}

func TestBenchServeRunsToTheEndOnEitherRoute(t *testing.T) {
	address, data := benchedServer(t, nil), filepath.Join(t.TempDir(), "prompts.jsonl")
	if err := os.WriteFile(data, []byte(`{"prompt": "one"}`+"\n"+`{"prompt": "two"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	const words = "serve --dataset-name custom --num-prompts 3 --output-len eos --backend "
	plain := mustBench(t, words+"openai", "--dataset-path", data, "--base-url", address)
	chat := mustBench(t, words+"openai-chat", "--dataset-path", data, "--base-url", address)
	if !slices.Equal(plain.InputLens, chat.InputLens) || !slices.Equal(plain.OutputLens, chat.OutputLens) ||
		slices.Max(plain.OutputLens) <= 16 || !strings.Contains(plain.out, "only 2 prompts") {
		t.Errorf("completions gave %+v\nand chats %+v", plain.Figures, chat.Figures)
	}
}

func TestBenchServeShowsFailuresAndKeepsNoSecret(t *testing.T) {
	var posts atomic.Int32
	address := benchedServer(t, func(w http.ResponseWriter, r *http.Request) bool {
		fails := r.Method == http.MethodPost && posts.Add(1) == 3
		if fails {
			http.Error(w, fmt.Sprint("no: ", r.Header.Get("Authorization"), " ", r.URL), http.StatusTooManyRequests)
		}
		return fails
	})
	report := filepath.Join(t.TempDir(), "report.html")
	b := benchAndSave(t.Context(), t, "serve --num-prompts 4 --input-len 8 --output-len 2 --api-key secret1",
		"--base-url", strings.Replace(address, "//", "//me:secret2@", 1)+"?key=secret3", "--report", report)
	if b.err == nil || b.Completed != 3 || b.Failed != 1 || b.OutputTokens != 6 ||
		!strings.HasPrefix(b.out, "Note: 1 failed: status 429: no: Bearer ***") {
		t.Errorf("error %v after:\n%s", b.err, b.out)
	}
	for _, path := range []string{b.path, report} {
		if text, err := os.ReadFile(path); err != nil || strings.Contains(string(text), "secret") {
			t.Errorf("%s (%v) has a secret: %s", path, err, text)
		}
	}
}

func TestBenchSavesWhatHadFinishedWhenInterrupted(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var posts atomic.Int32
	address := benchedServer(t, func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPost && posts.Add(1) == 3 {
			interrupt()
		}
		return false
	})
	b := benchAndSave(ctx, t, "serve --num-prompts 50 --num-warmups 0 --input-len 8 --output-len 200",
		"--max-concurrency=1",
		"--base-url", address)
	if b.err == nil || !b.Interrupted || b.Completed != 2 || b.Failed != 0 || !strings.Contains(b.out, "interrupted") {
		t.Errorf("error %v after:\n%s", b.err, b.out)
	}
}

const smallEngine = " --device cpu --max-num-seqs 8 --max-model-len 256 --max-num-batched-tokens 64 "

func TestBenchOfflineDividesItsStepsAndRunsAgain(t *testing.T) {
	dir, trace := modeltest.Write(t, "llama", modeltest.Options{}), filepath.Join(t.TempDir(), "trace.json")
	b := mustBench(t, "offline --batch-size 2 --num-iters 3 --input-len 10 --output-len 9 --speculative-policy fixed "+
		"--num-speculative-tokens 3 --api-key secret --port 1"+smallEngine,
		dir, "--speculative-model", dir, "--trace", trace)
	sixes := slices.Repeat([]int{6}, 6)
	if b.OutputTokens != 54 || !slices.Equal(b.AcceptedBy, sixes) || !slices.Equal(b.DraftedBy, sixes) ||
		b.Latency["batch"]["max"] < b.Latency["e2el"]["max"] || strings.Contains(fmt.Sprint(b.Result), "secret") {
		t.Errorf("got %+v and %+v", b.Result, b.Figures)
	}
	p := b.Phases
	if min(p.Propose, p.Score, p.Verify, p.Host) <= 0 || p.Total() > b.Duration {
		t.Errorf("the phases are %+v in %g s", p, b.Duration)
	}

	var events struct {
		TraceEvents []struct {
			Name string
			Dur  float64
			Args map[string]int
		}
	}
	if text, _ := os.ReadFile(trace); json.Unmarshal(text, &events) != nil {
		t.Fatalf("the trace is %q", text)
	}
	emitted, seconds := 0, map[string]float64{}
	for _, e := range events.TraceEvents {
		emitted, seconds[e.Name] = emitted+e.Args["emitted"], seconds[e.Name]+e.Dur/1e6
	}
	if emitted != 54 || math.Abs(seconds["score"]-p.Score) > 1e-6 || math.Abs(seconds["step"]-p.Total()) > 1e-6 {
		t.Errorf("the trace has %d tokens and the seconds %v, beside %+v", emitted, seconds, p)
	}

	again := mustBench(t, "rerun", b.path)
	if !reflect.DeepEqual(again.Settings, b.Settings) || again.Command != b.Command ||
		again.Setup["data.hash"] != b.Setup["data.hash"] || strings.Contains(again.out, "Warning") {
		t.Errorf("the rerun gave:\n%s", again.out)
	}
	changed := mustBench(t, "rerun", b.path, "--output_len", "5")
	if got := strings.Join(strings.Fields(changed.out), " "); changed.OutputTokens != 30 ||
		!strings.Contains(got, "Warning: the token counts") || !strings.Contains(got, "--output-len 9 5") {
		t.Errorf("the changed rerun gave:\n%s", changed.out)
	}
}

func TestBenchSweepInterleavesItsVariants(t *testing.T) {
	dir, plot := modeltest.Write(t, "llama", modeltest.Options{}), filepath.Join(t.TempDir(), "plot.svg")
	const words = "sweep --dataset-name random --input-len 40 --output-len 13 --num-prompts 2 --lengths 2 " +
		"--repeats 2 --load-format dummy --synthetic-acceptance 1 --num-speculative-tokens 4" + smallEngine
	for axis, values := range map[result.Axis]string{
		result.Concurrency: "--concurrencies", result.MaxNumSeqs: "--max-num-seqs-values",
	} {
		b := mustBench(t, words, dir, "--speculative-model", dir, values, "2,1", "--plot", plot)
		var order []string
		for _, run := range b.Runs {
			order = append(order, fmt.Sprint(run.At, " ", run.Variant))
			// Alone, a request takes a step for its prompt and then 12 plain ones, or 4 of two drafts.
			alone, known := map[string]int{result.Off: 13, "fixed 2": 5}[run.Variant]
			if run.OutputTokens != 26 || known && run.At == 1 && run.Phases.Steps != 2*alone ||
				run.Variant == result.Off && run.Acceptance != nil {
				t.Errorf("%s: %+v with %+v", axis, run, run.Phases)
			}
		}
		const want = "1 off,1 adaptive,1 fixed 2,2 off,2 adaptive,2 fixed 2," +
			"1 adaptive,1 fixed 2,1 off,2 adaptive,2 fixed 2,2 off"
		if got := strings.Join(order, ","); got != want || b.Axis != axis ||
			!strings.Contains(b.out, "Acceptance is synthetic") || !strings.Contains(b.out, "\nfixed 2: ") {
			t.Errorf("%s: ran %s, and printed:\n%s", axis, got, b.out)
		}
		if shown, err := runBench(t.Context(), "show", b.path); err != nil || shown != b.out {
			t.Errorf("show gave the error %v and:\n%s", err, shown)
		}
	}
}

func TestRerunTakesNoServerAndNoFileFromAResult(t *testing.T) {
	for settings, want := range map[string]string{
		`"base-url": "http://elsewhere.invalid"`:     "name the one to use with --base-url",
		`"host": "elsewhere.invalid"`:                "name the one to use with --base-url",
		`"host": "127.0.0.1", "report": "page.html"`: "--report is no setting",
	} {
		path := filepath.Join(t.TempDir(), "result.json")
		// The timeout is refused in any case, so that no run can begin.
		text := `{"format": 1, "benchmark": "serve", "duration": 1, "settings": {"timeout": "0s", ` + settings + `}}`
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := runBench(t.Context(), "rerun", path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v, want one with %q", settings, err, want)
		}
	}
}

func TestBenchRefusesBadFlagsBeforeItBegins(t *testing.T) {
	t.Setenv("HF_HUB_OFFLINE", "1")
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	serve, offline, sweep := "serve --base-url "+web.URL, "offline no-model", "sweep no-model --speculative-model ngram"
	for args, want := range map[string]string{
		"latency":                                                "unknown command",
		serve:                                                    "does not list its models",
		serve + " m":                                             "is not a flag",
		serve + " --backend tgi":                                 "--backend",
		serve + " --num-prompts 0":                               "--num-prompts",
		serve + " --request-rate NaN":                            "--request-rate",
		serve + " --burstiness 0":                                "--burstiness",
		serve + " --output-len 0":                                "--output-len",
		serve + " --hf-output-len 9":                             "use --output-len",
		serve + " --goodput itl:5":                               "--goodput",
		serve + " --metric-percentiles 101":                      "--metric-percentiles",
		serve + " --dataset-name sharegpt":                       "needs --dataset-path",
		serve + " --dataset-path x.json":                         "reads no file",
		serve + " --report " + t.TempDir():                       "is a directory",
		"serve --base-url ftp://localhost:1":                     "is not valid",
		serve + " --header secret":                               "its word 1 is none",
		serve + " --metadata a=b =c":                             "its word 2 is none",
		serve + " --extra-body [1]":                              "JSON object",
		serve + " --ramp-up-strategy linear":                     "--ramp-up-strategy is not supported",
		serve + " --lora-modules a b":                            "--lora-modules is not supported",
		offline + " --output-len eos --ignore-eos":               "contradict",
		offline + " --dataset-name builtin --input-len 9":        "only for --dataset-name random",
		offline + " --dataset-name custom --dataset-path x.json": "no such file",
		offline + " --batch-size 2 --num-prompts 3":              "do not go with",
		offline + " --num-iters 0":                               "at least 1",
		"sweep no-model":                                         "needs a proposer",
		sweep + " --lengths 17":                                  "above the longest draft",
		sweep + " --concurrencies 1.5":                           "--concurrencies has",
		sweep + " --max-concurrency 4":                           "what the sweep varies",
		sweep + " --concurrencies 1 --request-rates 1":           "only one of",
		sweep + " --speculative-policy fixed":                    "every policy",
		sweep + " --repeats 0":                                   "--repeats",
	} {
		_, err := runBench(t.Context(), strings.Fields(args)...)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v, want one with %q", args, err, want)
		}
	}
}

func TestBenchSweepSendsOneWaveOfEachConcurrency(t *testing.T) {
	b := mustBench(t, "sweep --speculative-model ngram --category chat --output-len 2 --concurrencies 1,5 --lengths= "+
		"--min-prompts 3 --repeats 1"+smallEngine, modeltest.Write(t, "llama", modeltest.Options{}))
	var completed []int
	for _, run := range b.Runs {
		completed = append(completed, run.Completed)
	}
	if !slices.Equal(completed, []int{3, 3, 5, 5}) || !slices.Equal(b.Runs[0].InputLens, b.Runs[3].InputLens[:3]) {
		t.Errorf("the runs are %+v", b.Runs)
	}
	if again := mustBench(t, "rerun", b.path); len(again.Runs) != 4 {
		t.Errorf("the rerun gave:\n%s", again.out)
	}
}

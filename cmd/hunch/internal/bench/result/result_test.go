package result

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"hunch/cmd/hunch/internal/bench/load"
)

// sweepOf has off at 100 tokens a second, and adaptive at the given ones in each repeat, at 1, 2, 4... requests.
func sweepOf(speeds ...[]float64) Result {
	r := Result{Format: Format, Benchmark: Sweep, Axis: Concurrency, Setup: map[string]string{"model": "m"}}
	for i, repeats := range speeds {
		for repeat, speed := range repeats {
			for variant, speed := range map[string]float64{Off: 100, "adaptive": speed} {
				f := load.Figures{Completed: 1, OutputThroughput: speed, Phases: &load.Phases{Steps: 1, Score: 1}}
				f.Latency = map[string]load.Spread{load.E2EL: {"mean": 1e4 / speed / speed}}
				f.Acceptance = &load.Acceptance{Drafts: 2, Accepted: 1, ByPosition: []float64{0.5}}
				r.Runs = append(r.Runs, Run{float64(int(1) << i), variant, repeat, f})
			}
		}
	}
	return r
}

func TestVerdictsClaimOnlyWhatTheNoiseAllows(t *testing.T) {
	fast, good := []float64{210, 210, 210}, []float64{130, 131, 129}
	same, bad := []float64{100.5, 100.5}, []float64{80, 80}
	// The logarithms are 0.1 apart, so the interval is exp(4.303 × 0.1 / √3) = 1.28 either way, and 1.2× is inside.
	noisy := []float64{120 * math.Exp(-0.1), 120, 120 * math.Exp(0.1)}
	for want, speeds := range map[string][][]float64{
		"2.10× at 1 request, pays up to 2, no difference above (noise up to 1%)":          {fast, good, same},
		"2.10× at 2 requests, pays up to 2, the most that was tried":                      {good, fast},
		"2.10× at 1 request, pays up to 1, loses at 2 (0.80×)":                            {fast, bad},
		"1.30× at 2 requests, pays at 2, no difference elsewhere (noise up to 28%)":       {noisy, good},
		"loses at 2 (0.80×), no difference elsewhere (noise up to 1%)":                    {same, bad},
		"no difference (noise up to 28%)":                                                 {noisy},
		"2.10× at 1 request":                                                              {fast},
		"2.10× at 1, 0.50× at 2 in one repeat, which cannot tell a difference from noise": {{210}, {50}},
	} {
		if got := sweepOf(speeds...).Verdict(); got[0] != "adaptive: "+want+"." ||
			(len(got) == 2) != strings.Contains(want, "28%") {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
}

// Each variant has a level and each repeat a drift, and what is left is ±0.01 in four of the six runs: 0.0004 in
// squares over 2 degrees of freedom. A difference of means then has the interval 4.303 × √0.0002.
func TestNoiseIsPooledOverVariantsAndFreeOfDrift(t *testing.T) {
	r := Result{Benchmark: Sweep, Axis: Concurrency}
	for repeat, logs := range [][]float64{{0.01, 0.69, 0.2}, {0.49, 1.21, 0.7}} {
		for i, variant := range []string{Off, "a", "b"} {
			f := load.Figures{Completed: 1, OutputThroughput: math.Exp(logs[i])}
			r.Runs = append(r.Runs, Run{1, variant, repeat, f})
		}
	}
	c := r.cells()[1]
	if math.Abs(c.gain-math.Exp(0.7)) > 1e-9 || math.Abs(c.noise-math.Expm1(4.303*math.Sqrt(0.0002))) > 1e-9 {
		t.Errorf("the gain is %g and the noise %g", c.gain, c.noise)
	}
}

func TestAtAFixedRateLatencyDecides(t *testing.T) {
	r := sweepOf([]float64{200, 200})
	if r.Axis = Rate; r.Verdict()[0] != "adaptive: 4.00× at 1 request a second." {
		t.Errorf("got %q", r.Verdict())
	}
}

func TestRunsWithFailuresAreNotCompared(t *testing.T) {
	r := sweepOf([]float64{150, 150, 9000})
	for i, run := range r.Runs {
		if run.OutputThroughput == 9000 {
			r.Runs[i].Failed, r.Runs[i].Errors = 2, map[string]int{"boom": 2}
		}
	}
	var out strings.Builder
	if r.Print(&out); !strings.HasPrefix(out.String(), "Note: 2 failed: boom\n") ||
		!strings.HasSuffix(out.String(), "adaptive: 1.50× at 1 request.\n") {
		t.Errorf("printed:\n%s", &out)
	}
}

func single() Result {
	return Result{
		Format: Format, Benchmark: Serve, Settings: map[string]string{"seed": "0", "port": "1"},
		Setup: map[string]string{"model": "m", "data.hash": "abc"},
		Figures: &load.Figures{
			Duration: 2, Completed: 3, OutputTokens: 50, OutputThroughput: 25,
			Latency:    map[string]load.Spread{load.TTFT: {"mean": 1.5, "p99.9": 4, "p50": 2}},
			Acceptance: &load.Acceptance{Drafts: 4, Percent: 41, ByPosition: []float64{0.5}},
		},
	}
}

func saved(t *testing.T, text []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "result.json")
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestResultsHaveVLLMsKeysAndReadBack(t *testing.T) {
	for _, r := range []Result{sweepOf([]float64{1, 2}), single()} {
		text, err := r.Encode()
		if err != nil {
			t.Fatal(err)
		}
		if again, err := Read(saved(t, text)); err != nil || !reflect.DeepEqual(again, r) {
			t.Errorf("read %+v (%v)\nwant %+v", again, err, r)
		}
		var keys map[string]any
		if _ = json.Unmarshal(text, &keys); r.Benchmark == Sweep {
			continue
		}
		for key, want := range map[string]float64{
			"mean_ttft_ms": 1.5, "p99.9_ttft_ms": 4, "duration": 2, "completed": 3, "failed": 0,
			"total_output_tokens": 50, "output_throughput": 25, "spec_decode_acceptance_rate": 41,
		} {
			if keys[key] != want {
				t.Errorf("%s is %v, want %v", key, keys[key], want)
			}
		}
	}
}

func TestReadRefusesOtherFiles(t *testing.T) {
	for text, want := range map[string]string{
		`{"format": 1, "bench`:                                   "is not a result",
		`{"duration": 3, "completed": 1}`:                        "is not a result",
		`{"format": 1, "results": []}`:                           "is not a result",
		`{"format": 2, "benchmark": "serve"}`:                    "use a later one",
		`{"format": 1, "benchmark": "serve"}`:                    "has no figures",
		`{"format": 1, "benchmark": "sweep", "axis": "x"}`:       "has no figures",
		`{"format": 1, "benchmark": "serve", "completed": "no"}`: "is damaged",
	} {
		if _, err := Read(saved(t, []byte(text))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %v, want one with %q", text, err, want)
		}
	}
}

func TestCompareListsEveryDifferenceUnderTheWarning(t *testing.T) {
	compare := func(a, b Result) string {
		var out strings.Builder
		Compare(&out, a, b)
		return strings.Join(strings.Fields(out.String()), " ")
	}
	a, b := single(), single()
	if got := compare(a, b); !strings.HasPrefix(got, "No setting differs. Figure") {
		t.Errorf("equal results: %s", got)
	}
	b.OutputTokens, b.OutputThroughput, b.Settings["seed"], b.Setup["machine.gpu"] = 40, 50, "7", "H100"
	delete(b.Setup, "data.hash")
	got := compare(a, b)
	if !strings.HasPrefix(got, "Warning: the token counts are unequal") ||
		!strings.Contains(got, "Setting A B --seed 0 7 data.hash abc - machine.gpu - H100 Figure") ||
		!strings.Contains(got, "Output token throughput (tok/s) 25.00 50.00 2.00×") {
		t.Errorf("unequal results: %s", got)
	}
}

func TestReportsKeepTextAsTextAndNeedNothingElse(t *testing.T) {
	const hostile = `"><img src=x onerror=alert(1)>`
	for charts, r := range map[int]Result{4: sweepOf([]float64{150, 160}, []float64{90}), 1: single(), 0: sweepOf()} {
		r.Setup["model"], r.Setup["draft"], r.Command, r.Notes = hostile, hostile, hostile, []string{hostile}
		for i := range r.Runs {
			r.Runs[i].Variant = strings.Replace(r.Runs[i].Variant, "adaptive", hostile, 1)
		}
		page, err := r.Report()
		if got := strings.Count(string(page), "<svg"); err != nil || got != charts {
			t.Errorf("%d charts (%v), want %d", got, err, charts)
		}
		for _, banned := range []string{"<img", "<script", "<link", "NaN", "Inf"} {
			if strings.Contains(string(page), banned) {
				t.Errorf("the page with %d charts has %q", charts, banned)
			}
		}
		plot, err := r.Plot()
		if (err == nil) != (charts == 4) {
			t.Errorf("the plot of a result with %d charts: error %v", charts, err)
		}
		for decoder := xml.NewDecoder(strings.NewReader(string(plot))); err == nil; {
			if _, err = decoder.Token(); err != nil && !errors.Is(err, io.EOF) {
				t.Errorf("the plot is not XML: %v", err)
			}
		}
	}
}

func TestPlotsSayWhatIsSynthetic(t *testing.T) {
	r := sweepOf([]float64{150})
	r.Setup["synthetic.weights"], r.Setup["synthetic.acceptance"] = "true", "0.72"
	if plot, _ := r.Plot(); !strings.Contains(string(plot), "m, dummy weights, synthetic acceptance 0.72") {
		t.Errorf("the plot is %s", plot)
	}
}

// Package result stores, prints, compares and draws what a benchmark measured.
package result

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"hunch/cmd/hunch/internal/bench/load"
)

// Format is the version of a Result's JSON. Keys may be added within a version.
const Format = 1

// The benchmarks, by the names of their commands.
const (
	Serve   = "serve"
	Offline = "offline"
	Sweep   = "sweep"
)

// Result is what was measured, with all that it takes to measure it again. It never holds a key or a token.
type Result struct {
	Format    int       `json:"format"`
	Benchmark string    `json:"benchmark"`
	Date      time.Time `json:"date"`
	Command   string    `json:"command"`
	// Settings has every flag that bears on the figures, and Given names those that were not left to their defaults.
	Settings map[string]string `json:"settings"`
	Given    []string          `json:"given"`
	// Setup has what the settings came to, and where: the program, the machine, the models, the engine and the data.
	Setup map[string]string `json:"setup"`
	// Notes qualify the figures, as that the weights were random.
	Notes       []string `json:"notes"`
	Interrupted bool     `json:"interrupted"`
	// Label and Metadata are the user's own.
	Label    string            `json:"label,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`

	// A sweep has Runs, and every other benchmark Figures.
	*load.Figures
	Axis Axis  `json:"axis,omitempty"`
	Runs []Run `json:"runs,omitempty"`
}

// Encode returns the JSON. As in vLLM's, each latency is also under a key such as mean_ttft_ms, and each item of the
// metadata under its own.
func (r Result) Encode() ([]byte, error) {
	plain, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	var raw map[string]json.RawMessage
	if err := json.Unmarshal(plain, &raw); err != nil {
		return nil, err
	}
	fields := map[string]any{}
	for key, value := range r.Metadata {
		if !isOwnKey(key) {
			fields[key] = value
		}
	}
	for key, value := range raw {
		fields[key] = value
	}
	if r.Figures != nil {
		for latency, spread := range r.Latency {
			for statistic, value := range spread {
				fields[statistic+"_"+latency+"_ms"] = value
			}
		}
	}
	text, err := json.Marshal(fields)
	return append(text, '\n'), err
}

// isOwnKey reports whether Read would take a key for one of a Result's, even one that this result leaves out.
func isOwnKey(key string) bool {
	text, _ := json.Marshal(map[string]any{key: nil}) // Every string has an encoding.
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode(new(Result)) == nil
}

// Read loads a saved result.
func Read(path string) (r Result, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return r, err
	}
	var head struct {
		Format    int
		Benchmark string
	}
	const remedy = "give a file that `hunch bench serve`, `offline` or `sweep` saved"
	switch err := json.Unmarshal(text, &head); {
	case err != nil:
		return r, fmt.Errorf("%s is not a result (%w): %s", path, err, remedy)
	case head.Format > Format:
		return r, fmt.Errorf("%s has format %d, and this Hunch reads %d: use a later one", path, head.Format, Format)
	case head.Format < 1 || head.Benchmark != Serve && head.Benchmark != Offline && head.Benchmark != Sweep:
		return r, fmt.Errorf("%s is not a result: %s", path, remedy)
	}
	if err := json.Unmarshal(text, &r); err != nil {
		return r, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if _, known := axisWords[r.Axis]; r.Benchmark == Sweep && !known || r.Benchmark != Sweep && r.Figures == nil {
		return r, fmt.Errorf("%s is damaged: it has no figures", path)
	}
	return r, nil
}

// all lists the figures of every run.
func (r Result) all() (figures []load.Figures) {
	if r.Figures != nil {
		return []load.Figures{*r.Figures}
	}
	for _, run := range r.Runs {
		figures = append(figures, run.Figures)
	}
	return figures
}

// Failures counts the failed requests of every run by their cause.
func (r Result) Failures() (count int, causes map[string]int) {
	causes = map[string]int{}
	for _, f := range r.all() {
		count += f.Failed
		for cause, times := range f.Errors {
			causes[cause] += times
		}
	}
	return count, causes
}

func (r Result) tokens() (input, output int) {
	for _, f := range r.all() {
		input, output = input+f.InputTokens, output+f.OutputTokens
	}
	return input, output
}

// warnings are what a reader must know before any figure.
func (r Result) warnings() []string {
	var all []string
	if r.Interrupted {
		all = append(all, "The benchmark was interrupted: the figures cover only what had finished.")
	}
	_, causes := r.Failures()
	for _, cause := range sortedKeys(causes) {
		all = append(all, fmt.Sprintf("%d failed: %s", causes[cause], cause))
	}
	return append(all, r.Notes...)
}

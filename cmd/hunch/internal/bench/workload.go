// Package bench runs the benchmarks whose results can be saved and run again: [Serve], [Offline] and [Sweep]. Each
// takes settings that have been checked, fills in a result, and hands that to an [Output].
package bench

import (
	"context"
	"fmt"
	"io"
	"strconv"

	"hunch/cmd/hunch/internal/bench/dataset"
	"hunch/cmd/hunch/internal/bench/load"
	"hunch/cmd/hunch/internal/bench/result"
	"hunch/internal/hub"
)

// Workload is what is asked, how it arrives and what is worked out.
type Workload struct {
	// Data.Path may also name a data set on the hub. The benchmark fills in what depends on the model.
	Data     dataset.Options
	Plan     load.Plan
	Sampling load.Sampling
	Measures load.Measures
}

// locate finds the data's file, so that a wrong name does not cost a model's loading.
func (w Workload) locate(ctx context.Context, progress io.Writer) (data dataset.Options, err error) {
	if data = w.Data; data.Path != "" {
		data.Path, err = hub.ResolveDataset(ctx, data.Path, hub.Options{Progress: progress})
	}
	return data, err
}

// draw loads the requests, and describes them in the result.
func draw(data dataset.Options, r *result.Result) (dataset.Set, error) {
	const mostRandomTokens = 1 << 28
	if tokens := (data.Count + data.Warmups) * (data.InputLen + data.PrefixLen); data.Kind == dataset.Random &&
		tokens > mostRandomTokens {
		return dataset.Set{}, fmt.Errorf("the prompts have %d tokens in all: use fewer or shorter ones", tokens)
	}
	set, err := dataset.Load(data)
	if err != nil {
		return set, err
	}
	r.Setup["data.hash"] = set.Hash
	r.Setup["data.requests"] = fmt.Sprintf("%d, of which %d are distinct", len(set.Requests), set.Distinct)
	if data.Kind == dataset.Builtin {
		r.Notes = append(r.Notes, "The prompts are Hunch's own, and no public data set.")
	}
	return set, nil
}

// noteSynthetic marks figures that do not come from a real model's text.
func noteSynthetic(r *result.Result, dummyWeights bool, acceptance *float64) {
	r.Setup["synthetic.weights"], r.Setup["synthetic.acceptance"] = strconv.FormatBool(dummyWeights), "none"
	if dummyWeights {
		r.Notes = append(r.Notes, "The weights are random.")
	}
	if acceptance != nil {
		r.Setup["synthetic.acceptance"] = fmt.Sprint(*acceptance)
		r.Notes = append(r.Notes, fmt.Sprintf("Acceptance is synthetic: %v for each drafted token.", *acceptance))
	}
}

package bench

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"hunch/cmd/hunch/internal/bench/dataset"
	"hunch/cmd/hunch/internal/bench/load"
	"hunch/cmd/hunch/internal/bench/result"
	"hunch/engine"
	"hunch/internal/hub"
)

// InProcess is a workload for an engine in this process.
type InProcess struct {
	Workload
	Engine engine.Options
}

// open loads the models and the data, and warms up. The caller closes the engine.
func (b InProcess) open(ctx context.Context, r *result.Result, out *Output) (*load.Engine, dataset.Set, error) {
	data, err := b.locate(ctx, out.Stderr)
	if err != nil {
		return nil, dataset.Set{}, err
	}
	e, err := load.OpenEngine(ctx, b.Engine, out.Trace != "")
	if err != nil {
		return nil, dataset.Set{}, err
	}
	e.Sampling, e.Measures = b.Sampling, b.Measures
	b.describe(ctx, e.Info(), r)
	data.Tokenizer, data.Vocabulary, data.Context = e.Tokenizer(), e.Info().Vocabulary, e.Info().MaxModelLen
	set, err := draw(data, r)
	if err == nil {
		warm := e.Measure(ctx, load.Work{Requests: set.Warmups, Plan: load.AtOnce(0)})
		for cause := range warm.Errors {
			err = fmt.Errorf("a warm-up request failed, so nothing was measured: %s", cause)
		}
	}
	if err != nil {
		return nil, set, errors.Join(err, e.Close())
	}
	return e, set, nil
}

// describe records what the options came to.
func (b InProcess) describe(ctx context.Context, info engine.Info, r *result.Result) {
	revision := func(name, asked string) string {
		dir, err := hub.Resolve(ctx, name, hub.Options{
			Revision: asked, CacheDir: b.Engine.DownloadDir, SkipWeights: true, WeightsFollow: !info.DummyWeights,
		})
		if err != nil || !commitHash.MatchString(filepath.Base(dir)) {
			return "unknown: a folder"
		}
		return filepath.Base(dir)
	}
	r.Setup["model"], r.Setup["model.revision"] = info.Model, revision(info.Model, b.Engine.Revision)
	if draft := info.SpeculativeModel; draft != "" {
		r.Setup["draft"], r.Setup["engine.longest-draft"] = draft, strconv.Itoa(info.SpeculativeTokens)
		if !slices.Contains([]string{"ngram", "suffix", "mtp"}, draft) {
			r.Setup["draft.revision"] = revision(draft, "")
		}
	}
	r.Setup["engine.device"], r.Setup["engine.max-model-len"] = info.Device, strconv.Itoa(info.MaxModelLen)
	r.Setup["engine.activations"] = info.ActivationDType
	if b.Engine.Deterministic {
		r.Setup["engine.deterministic"] = "true"
	}
	r.Setup["engine.cache"] = fmt.Sprintf("%s, %d blocks of %d tokens",
		info.KVCacheDType, info.NumBlocks, info.BlockSize)
	noteSynthetic(r, info.DummyWeights, info.SyntheticAcceptance)
}

var commitHash = regexp.MustCompile(`^[0-9a-f]{40}$`)

// ModelCommit is the commit of the model that a result measured. A folder or a server has none.
func ModelCommit(r result.Result) (commit string, known bool) {
	commit = r.Setup["model.revision"]
	return commit, commitHash.MatchString(commit)
}

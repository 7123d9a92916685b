package engine

import (
	"math"
	"slices"
	"testing"

	"hunch/internal/device"
	"hunch/internal/hub"
	"hunch/internal/model"
	"hunch/internal/model/modeltest"
	"hunch/kernels/cpu"
)

// oracle gives a checkpoint's logits from one plain pass on the CPU, with no part of the engine.
type oracle struct {
	t              testing.TB
	device         device.Device
	model          *model.Model
	tokens, logits device.Buffer
}

const oracleContext = 512

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func newOracle(t testing.TB, o Options) *oracle {
	t.Helper()
	dir := must(hub.Resolve(t.Context(), o.Model, hub.Options{}))(t)
	config := must(model.ReadConfig(dir))(t)
	dev := must(cpu.Open(cpu.Options{}))(t)
	t.Cleanup(func() { _ = dev.Close() })
	cache := device.Cache{CacheShape: config.CacheShape(o.withDefaults().cacheType()), BlockTokens: oracleContext}
	cache.BlockBytes = oracleContext * cache.TokenBytes()
	blocks := cache.Paging().Blocks(oracleContext, oracleContext)
	limits := config.Limits(dev.Info(), oracleContext).Union(device.Limits{Blocks: blocks, LogitRows: 1})
	if err := dev.Reserve(limits); err != nil {
		t.Fatal(err)
	}
	options := model.Options{MaxRows: oracleContext}
	r := &oracle{
		t: t, device: dev,
		model:  must(model.Load(t.Context(), dev, config, model.Checkpoint(dir), options))(t),
		tokens: must(dev.Alloc(4 * oracleContext))(t),
		logits: must(dev.Alloc(device.LogitBytes(config.Vocabulary, 1)))(t),
	}
	cache.Arena = must(dev.Alloc(int64(blocks) * cache.BlockBytes))(t)
	if err := r.model.Bind(cache, r.tokens); err != nil {
		t.Fatal(err)
	}
	return r
}

// after returns the logits of the token that follows a text.
func (r *oracle) after(tokens []int32) []float32 {
	r.t.Helper()
	r.device.Write(r.tokens, 0, device.Bytes(tokens))
	r.model.Forward([]device.Sequence{r.model.Cache().Paging().Solo(oracleContext, oracleContext)(0, len(tokens))})
	r.model.Logits([]int32{int32(len(tokens) - 1)}, r.logits, 0)
	logits := make([]float32, r.model.Config().Vocabulary)
	if err := r.device.Read(device.Bytes(logits), r.logits, 0); err != nil {
		r.t.Fatal(err)
	}
	return logits
}

func (r *oracle) perplexity(text string) float64 {
	ids, loss := spell(text), 0.0
	for i := 1; i < len(ids); i++ {
		logits, mass := r.after(ids[:i]), 0.0
		for _, logit := range logits {
			mass += math.Exp(float64(logit))
		}
		loss += math.Log(mass) - float64(logits[ids[i]])
	}
	return math.Exp(loss / float64(len(ids)-1))
}

// shortfalls returns how far, in logits, each candidate is from winning a greedy or seeded draw after some output.
// The noise is spelt out here because seeded output must stay the same from release to release.
func (r *oracle) shortfalls(request Request, output []int32, candidates ...int32) (gaps []float64) {
	text := slices.Concat(request.Prompt, output)
	var scores []float64
	for id, logit := range r.after(text) {
		score := adjusted(request, output, int32(id), float64(logit))
		if request.Seed != nil {
			noise := device.Noise(*request.Seed).With(uint64(request.Choice)).With(uint64(len(text))).With(0)
			score += *request.Temperature * noise.Gumbel(int32(id))
		}
		scores = append(scores, score)
	}
	for _, id := range candidates {
		gaps = append(gaps, slices.Max(scores)-scores[id])
	}
	return gaps
}

// adjusted applies a request's format, bans, bias and penalties to a logit, from their definitions.
func adjusted(r Request, output []int32, id int32, logit float64) float64 {
	if formatBans(r, output, id) {
		return math.Inf(-1)
	}
	ends := slices.Contains(r.StopTokens, id) || id == modeltest.EndID && !r.IgnoreEOS
	if r.AllowedTokens != nil && !slices.Contains(r.AllowedTokens, id) || ends && len(output) < r.MinTokens {
		return math.Inf(-1)
	}
	logit += r.LogitBias[id]
	count := len(output) - len(slices.DeleteFunc(slices.Clone(output), func(token int32) bool { return token == id }))
	if penalty := valueOr(r.RepetitionPenalty, 1); count > 0 || slices.Contains(r.Prompt, id) {
		logit *= math.Pow(penalty, -math.Copysign(1, logit))
	}
	return logit - r.PresencePenalty*float64(min(count, 1)) - r.FrequencyPenalty*float64(count)
}

package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"hunch/kernels"
	"hunch/scorer"
)

// DefaultEvaluationWindow is the length of an evaluation's windows if Options.MaxModelLen is 0.
const DefaultEvaluationWindow = 2048

// Evaluation is a text to measure a model on.
type Evaluation struct {
	// Text is cut into windows of Options.MaxModelLen tokens. Each is read on its own, after the tokenizer's BOS if it
	// adds one, and every token but a window's first is scored.
	Text string
	// MaxTokens, if set, bounds how much of the text is read.
	MaxTokens int
	// Against, if set, is a second way to run the model, which is compared with the first.
	Against *Options
}

// Quality is what [Evaluate] found.
type Quality struct {
	// Tokens were scored, in windows of up to Window.
	Tokens     int     `json:"tokens"`
	Window     int     `json:"window"`
	Perplexity float64 `json:"perplexity"`
	// Against is nil without Evaluation.Against.
	Against *Comparison `json:"against,omitempty"`
}

// Comparison describes the second way to run a model.
type Comparison struct {
	Perplexity float64 `json:"perplexity"`
	// KLDivergence is the mean over tokens of Σ p ln(p/q), where p is the first way's distribution and q the second's.
	KLDivergence float64 `json:"kl_divergence"`
	// Top1Agreement is the share of tokens after which both have the same likeliest token.
	Top1Agreement float64 `json:"top1_agreement"`
}

// Evaluate measures a model with the kernels and the cache that would serve it. Speculation is ignored, because it
// changes no logit. The two ways of a comparison are loaded in turn, and meanwhile the first one's logits take 4 bytes
// for each token and id in the folder for temporary files.
func Evaluate(ctx context.Context, options Options, evaluation Evaluation) (q Quality, err error) {
	first, err := prepareReading(ctx, options, evaluation)
	if err != nil {
		return q, err
	}
	var tally, otherTally scorer.Tally
	if evaluation.Against == nil {
		err = first.run(ctx, func(rows scorer.Rows) error { return tally.Add(rows, nil) })
		return Quality{Tokens: tally.Tokens, Window: first.window, Perplexity: tally.Perplexity()}, err
	}

	second, err := prepareReading(ctx, *evaluation.Against, evaluation)
	if err != nil {
		return q, fmt.Errorf("--against: %w", err)
	}
	if second.drawable != first.drawable || !slices.EqualFunc(second.windows, first.windows, slices.Equal) {
		return q, errors.New("--against gives other tokens or windows: keep the tokenizer and --max-model-len")
	}
	spool, err := scorer.NewSpool()
	if err != nil {
		return q, err
	}
	defer spool.Close()
	err = first.run(ctx, func(rows scorer.Rows) error { return cmp.Or(tally.Add(rows, nil), spool.Keep(rows)) })
	if err != nil {
		return q, err
	}
	err = second.run(ctx, func(rows scorer.Rows) error {
		baseline, err := spool.Next(rows)
		if err != nil {
			return err
		}
		return otherTally.Add(rows, baseline)
	})
	if err != nil {
		return q, fmt.Errorf("--against: %w", err)
	}
	against := &Comparison{otherTally.Perplexity(), otherTally.Divergence(), otherTally.Agreement()}
	return Quality{Tokens: tally.Tokens, Window: first.window, Perplexity: tally.Perplexity(), Against: against}, nil
}

// reading is one model's pass over a text. All that can be wrong with the text shows before any weight is loaded.
type reading struct {
	engine           *Engine
	window, drawable int
	windows          [][]int32
}

func prepareReading(ctx context.Context, o Options, evaluation Evaluation) (*reading, error) {
	// The number of sequences sizes the buffer for logits, and so how many rows share a pass.
	const passRows = 128
	if o.SkipTokenizerInit {
		return nil, errors.New("--skip-tokenizer-init leaves no way to read the text: leave it out")
	}
	o.Speculation, o.MaxNumSeqs = Speculation{}, passRows
	e, err := newEngine(o)
	if err != nil {
		return nil, err
	}
	c, err := readCheckpoints(ctx, e.options, true)
	if err != nil {
		return nil, err
	}
	e.options.MaxModelLen = cmp.Or(o.MaxModelLen, min(DefaultEvaluationWindow, c.config.Context))
	r := &reading{engine: e, window: e.options.MaxModelLen, drawable: c.drawable}

	tokens := c.text.tokenizer.Encode(evaluation.Text, false)
	if evaluation.MaxTokens > 0 {
		tokens = tokens[:min(len(tokens), evaluation.MaxTokens)]
	}
	if i := slices.IndexFunc(tokens, func(id int32) bool { return int(id) >= r.drawable }); i >= 0 {
		return nil, fmt.Errorf("--text has the token %q, which the model lacks: take it out",
			c.text.tokenizer.TokenBytes(tokens[i]))
	}
	var start []int32
	if bos, ok := c.text.tokenizer.BOS(); ok && slices.Contains(c.text.tokenizer.Encode("", true), bos) {
		start = []int32{bos}
	}
	for part := range slices.Chunk(tokens, r.window-len(start)) {
		if window := slices.Concat(start, part); len(window) > 1 {
			r.windows = append(r.windows, window)
		}
	}
	if len(r.windows) == 0 {
		return nil, errors.New("--text leaves no token to predict: give a longer one, or raise --max-tokens")
	}
	return r, nil
}

// run starts the engine as Open does, and then uses its scorer in place of its loop.
func (r *reading) run(ctx context.Context, take func(scorer.Rows) error) (err error) {
	e, on := r.engine, backend{open: kernels.Open}
	defer close(e.stopped)
	dev, err := e.openRanks(ctx, on)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, e.release(dev)) }()
	l, err := e.start(ctx, dev)
	if err != nil {
		return err
	}

	const logInterval = 5 * time.Second
	logged := time.Now()
	for i, window := range r.windows {
		if err := l.scorer.Read(ctx, window, take); err != nil {
			return err
		}
		if time.Since(logged) >= logInterval {
			logged = time.Now()
			l.log.Info().Msgf("scored %d of %d windows", i+1, len(r.windows))
		}
	}
	return nil
}

package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"hunch/internal/device"
	"hunch/internal/hub"
	"hunch/internal/model"
	"hunch/internal/tokenizer"
)

// checkpoint is a model whose configuration has been read, and whose weights need not be at hand yet.
type checkpoint struct {
	flag, name, revision string
	dir                  string
	config               model.Config
	// drawable is the number of ids that the model may draw. The rest of its logits are padding.
	drawable int
	// followers hold the rest of a target whose config is rank 0's share.
	followers *followers
}

// checkpoints are all that can be known before any weight is fetched.
type checkpoints struct {
	target *checkpoint
	// At most one of these is set.
	draft      *checkpoint
	speculator *speculatorCheckpoint
	text       text
}

func readCheckpoints(ctx context.Context, o Options) (c checkpoints, err error) {
	c.target = &checkpoint{flag: "--model", name: o.Model, revision: o.Revision}
	if err := c.target.readConfig(ctx, o); err != nil {
		return c, c.target.blame(err)
	}
	if err := c.target.divide(o); err != nil {
		return c, err
	}
	if o.IgnoreGenerationConfig {
		c.target.config.Sampling = model.Config{}.Sampling
	}
	if !o.SkipTokenizerInit {
		if c.text, err = c.target.readText(ctx, o); err != nil {
			return c, err
		}
		c.target.drawable = min(c.target.drawable, c.text.tokenizer.VocabSize())
	}
	if !o.Speculation.draftModel() {
		return c, nil
	}

	proposer := &checkpoint{flag: "--speculative-model", name: o.Speculation.Model}
	err = proposer.blame(c.readProposer(ctx, o, proposer))
	return c, err
}

// readProposer sets the draft or the speculator, whichever the checkpoint turns out to be.
func (c *checkpoints) readProposer(ctx context.Context, o Options, p *checkpoint) (err error) {
	if p.dir, err = p.resolve(ctx, o, true); err != nil {
		return err
	}
	int4 := o.Speculation.Quantization == "int4"
	quantize := model.Quantize{Layers: int4, Head: int4}
	if model.IsSpeculator(p.dir) {
		c.speculator, err = readSpeculator(p, c.target, quantize)
		return err
	}
	if p.config, err = model.ReadConfig(p.dir); err != nil {
		return err
	}
	p.config.Quantize, p.config.WideKeys = quantize, o.wideKeys()
	c.draft, p.drawable = p, min(p.config.Vocabulary, c.target.drawable)
	if o.SkipTokenizerInit {
		return nil
	}
	return p.checkTokenizer(c.text.tokenizer)
}

func (c *checkpoint) resolve(ctx context.Context, o Options, skipWeights bool) (string, error) {
	return hub.Resolve(ctx, c.name,
		hub.Options{Revision: c.revision, CacheDir: o.DownloadDir, SkipWeights: skipWeights, Progress: o.Progress})
}

func (c *checkpoint) readConfig(ctx context.Context, o Options) (err error) {
	if c.dir, err = c.resolve(ctx, o, true); err != nil {
		return err
	}
	c.config, err = model.ReadConfig(c.dir)
	c.drawable, c.config.WideKeys = c.config.Vocabulary, o.wideKeys()
	return err
}

// readText loads the checkpoint's tokenizer and chat template, or those that the options put in their place.
func (c *checkpoint) readText(ctx context.Context, o Options) (t text, err error) {
	if o.Tokenizer != "" && o.Tokenizer != c.name {
		c = &checkpoint{flag: "--tokenizer", name: o.Tokenizer}
		if c.dir, err = c.resolve(ctx, o, true); err != nil {
			return t, c.blame(err)
		}
	}
	if t, err = loadText(c.dir); err != nil || o.ChatTemplate == "" {
		return t, c.blame(err)
	}
	if err := t.template.Replace(o.ChatTemplate); err != nil {
		return t, fmt.Errorf("--chat-template: %w", err)
	}
	return t, nil
}

func (c *checkpoint) checkTokenizer(target *tokenizer.Tokenizer) error {
	own, err := tokenizer.Load(c.dir)
	if err != nil {
		return err
	}
	if err := tokenizer.Compare(target, own); err != nil {
		return fmt.Errorf("its tokenizer is not that of --model: %w; choose a draft of the same family, or ngram", err)
	}
	return nil
}

// load fetches the weights and puts them on the device.
func (c *checkpoint) load(ctx context.Context, dev device.Device, o Options) (*model.Model, error) {
	source, err := c.source(ctx, o)
	if err != nil {
		return nil, err
	}
	options := model.Options{MaxRows: o.MaxNumBatchedTokens, Progress: c.progress(o), Followers: c.followers.load()}
	m, err := model.Load(ctx, dev, c.config, source, options)
	return m, c.blame(err)
}

// source fetches the weights.
func (c *checkpoint) source(ctx context.Context, o Options) (model.Source, error) {
	if o.dummy() {
		return model.Dummy(uint64(valueOr(o.Seed, 0))), nil
	}
	dir, err := c.resolve(ctx, o, false)
	if err == nil && dir != c.dir {
		err = errors.New("the weights at hand are of another commit than the configuration: start again, " +
			"with HF_HUB_OFFLINE=1 to use the cached copy")
	}
	return model.Checkpoint(dir), c.blame(err)
}

func (c *checkpoint) progress(o Options) model.Progress {
	const logInterval = 5 * time.Second
	logged := time.Now()
	return func(done, total int64) {
		if time.Since(logged) >= logInterval {
			logged = time.Now()
			o.Logger.Info().Str("model", c.name).Msgf("loaded %v of %v", size(done), size(total))
		}
	}
}

func (c *checkpoint) allocateLogits(dev device.Device, width, rows int) (device.Logits, error) {
	buffer, err := dev.Alloc(logitBytes(width, rows))
	if err != nil {
		return device.Logits{}, fmt.Errorf("allocating %d rows of logits: %w", rows, err)
	}
	return device.Logits{Buffer: buffer, Width: width, Drawable: c.drawable}, nil
}

// blame says which of the two models an error is about.
func (c *checkpoint) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", c.flag, c.name, err)
}

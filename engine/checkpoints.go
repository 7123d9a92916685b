package engine

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"time"

	"hunch/engine/internal/memory"
	"hunch/internal/device"
	"hunch/internal/hub"
	"hunch/internal/model"
	"hunch/proposer"
)

// checkpoint is a model's folder, in which the weights need not be yet.
type checkpoint struct {
	flag, name, revision, dir string
	weightsFollow             bool
}

// checkpoints are all that can be known before any weight is fetched.
type checkpoints struct {
	target, draft checkpoint
	// config is rank 0's share of the target, and followers hold the rest.
	config    model.Config
	followers *followers
	// drawable is the number of ids that may be drawn. The rest of the logits are padding.
	drawable int
	text     text
	defaults defaults
	design   proposer.Design // nil without a drafter
}

func readCheckpoints(ctx context.Context, o Options, toLoad bool) (c checkpoints, err error) {
	c.target = checkpoint{flag: "--model", name: o.Model, revision: o.Revision, weightsFollow: toLoad && !o.dummy()}
	if c.target.dir, err = c.target.resolve(ctx, o, true); err == nil {
		c.config, err = readConfig(c.target.dir, o)
	}
	if err == nil {
		c.config, err = o.quantised(c.config)
	}
	if err != nil {
		return c, c.target.blame(err)
	}
	c.drawable, c.config.WideKeys = c.config.Vocabulary, o.wideKeys()
	if c.defaults, err = readDefaults(c.config, o); err != nil {
		return c, err
	}
	if c.config, err = c.config.Share(0, o.rankCount()); err != nil {
		return c, fmt.Errorf("--tensor-parallel-size %d: %w", o.rankCount(), err)
	}
	if !o.SkipTokenizerInit {
		if c.text, err = c.target.readText(ctx, o); err != nil {
			return c, err
		}
		c.drawable = min(c.drawable, c.text.tokenizer.VocabSize())
		if id, ok := c.text.tokenizer.EOS(); ok {
			c.defaults.endTokens = append(c.defaults.endTokens, id)
		}
	}
	if !o.Speculation.drafter() {
		return c, nil
	}
	target := proposer.Target{Config: c.config, Tokenizer: c.text.tokenizer}
	if o.Speculation.own() {
		c.draft = c.target
		c.draft.flag = "--speculative-model mtp of"
		c.design, err = proposer.Own(target)
		return c, c.draft.blame(err)
	}
	c.draft = checkpoint{flag: "--speculative-model", name: o.Speculation.Model, revision: o.Speculation.Revision}
	c.draft.weightsFollow = c.target.weightsFollow
	if c.draft.dir, err = c.draft.resolve(ctx, o, true); err == nil {
		c.design, err = proposer.Read(c.draft.dir, target)
	}
	return c, c.draft.blame(err)
}

// readConfig warns of overrides that change nothing, as a misspelt key does.
func readConfig(dir string, o Options) (model.Config, error) {
	config, err := o.overrides().ReadConfig(dir)
	if len(o.ConfigOverrides) == 0 {
		return config, err
	} else if err != nil {
		return config, fmt.Errorf("with --hf-overrides %s: %w", o.ConfigOverrides, err)
	}
	plain, err := model.Overrides{GenerationDir: o.GenerationConfig}.ReadConfig(dir)
	if err == nil && reflect.DeepEqual(plain, config) {
		o.Logger.Warn().Msg("--hf-overrides has no effect: it changes no setting that this model reads")
	}
	return config, nil
}

func (c checkpoint) resolve(ctx context.Context, o Options, skipWeights bool) (string, error) {
	return hub.Resolve(ctx, c.name, hub.Options{
		Revision: c.revision, CacheDir: o.DownloadDir, Progress: o.Progress,
		SkipWeights: skipWeights, WeightsFollow: c.weightsFollow,
	})
}

// readText loads the checkpoint's tokenizer and chat template, or those that the options put in their place.
func (c checkpoint) readText(ctx context.Context, o Options) (t text, err error) {
	if name := cmp.Or(o.Tokenizer, c.name); name != c.name || o.TokenizerRevision != "" {
		c = checkpoint{flag: "--tokenizer", name: name, revision: o.TokenizerRevision}
		if c.dir, err = c.resolve(ctx, o, true); err != nil {
			return t, c.blame(err)
		}
	}
	if t, err = loadText(c.dir); err != nil {
		return t, c.blame(err)
	}
	if o.ChatTemplate == "" {
		return t, c.blame(t.template.Err())
	}
	if err := t.template.Replace(o.ChatTemplate); err != nil {
		return t, fmt.Errorf("--chat-template: %w", err)
	}
	return t, nil
}

func (c checkpoints) loadTarget(ctx context.Context, dev device.Device, o Options) (*model.Model, error) {
	source, err := c.target.source(ctx, o)
	if err != nil {
		return nil, err
	}
	if !o.Speculation.own() && c.config.HasMTP(source) {
		o.Logger.Info().Msg("the checkpoint has its own drafter, which is not in use: give --speculative-model mtp")
	}
	m, err := model.Load(ctx, dev, c.config, source, model.Options{
		MaxRows: o.MaxNumBatchedTokens, Progress: c.target.progress(o), Followers: c.followers.load(c.target.dir, o),
	})
	return m, c.target.blame(err)
}

func (c checkpoints) loadDrafter(
	ctx context.Context, dev device.Device, o Options, settings proposer.Settings,
) (proposer.Drafter, error) {
	source, err := c.draft.source(ctx, o)
	if err != nil {
		return nil, err
	}
	drafter, err := c.design.Load(ctx, dev, settings, source, c.draft.progress(o))
	return drafter, c.draft.blame(err)
}

// source fetches the weights.
func (c checkpoint) source(ctx context.Context, o Options) (model.Source, error) {
	if o.dummy() {
		return model.Dummy(uint64(valueOr(o.Seed, 0))), nil
	}
	c.revision = hub.Commit(c.dir)
	dir, err := c.resolve(ctx, o, false)
	return model.Checkpoint(dir), c.blame(err)
}

func (c checkpoint) progress(o Options) model.Progress {
	const logInterval = 5 * time.Second
	logged := time.Now()
	return func(done, total int64) {
		if time.Since(logged) >= logInterval {
			logged = time.Now()
			o.Logger.Info().Str("model", c.name).Msgf("loaded %v of %v", memory.Size(done), memory.Size(total))
		}
	}
}

// blame says which of the two models an error is about.
func (c checkpoint) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", c.flag, c.name, err)
}

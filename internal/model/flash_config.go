package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// FlashConfig describes a DFlash head, or a DSpark one, which adds a bias from each draft to the next.
type FlashConfig struct {
	HeadConfig
	// A block is the last known token and masks, Block tokens at most. A row has the logits of the token after it if
	// Ahead is set, and else those of its own place.
	Block int
	Mask  int32
	Ahead bool
	// Rank is that of the bias, or 0.
	Rank int
	// ownHead is the layout's habit, until the files have been seen. Without one it uses the target's, which must then
	// be whole.
	ownHead, splitTarget bool
}

// flashFields are at the top of config.json, or in DFlash's own layout partly inside dflash_config.
type flashFields struct {
	Block    int    `json:"block_size"`
	Mask     *int32 `json:"mask_token_id"`
	Followed []int  `json:"target_layer_ids"`
}

type flashFile struct {
	flashFields
	Nested       *flashFields `json:"dflash_config"`
	Taps         []int        `json:"aux_hidden_state_layer_ids"`
	TargetLayers int          `json:"num_target_layers"`
	Ahead        bool         `json:"sample_from_anchor"`
	Rank         int          `json:"markov_rank"`
}

var foreignInFlash = foreign{"markov_head_type": "vanilla", "sliding_window_non_causal": false}

// ReadFlashConfig reads the config.json of a head, and refuses one that does not fit the target.
func ReadFlashConfig(dir string, target Config) (c FlashConfig, err error) {
	err = readHeadConfig(dir, func(common HeadConfig, file headFile, text []byte) error {
		c = FlashConfig{HeadConfig: common, splitTarget: target.split()}
		if err := c.read(text, file.Layer != nil, target.Layers); err != nil {
			return err
		}
		return cmp.Or(c.fit(target), c.checkHead())
	})
	return c, err
}

func (c *FlashConfig) read(text []byte, speculators bool, targetLayers int) error {
	spark := headKind(text) == "dspark"
	f := flashFile{Ahead: spark, TargetLayers: targetLayers}
	f.Nested = &f.flashFields
	if err := decode(text, &f); err != nil {
		return err
	}
	c.Block, c.Mask, c.Ahead, c.Rank = f.Block, *cmp.Or(f.Mask, new(int32(-1))), f.Ahead, f.Rank
	c.HeadNorm, c.ownTable = true, spark && !speculators
	if c.ownHead, c.Taps = c.ownTable || c.reduced(), entering(f.Followed); speculators {
		c.Taps = slices.Sorted(slices.Values(f.Taps))
	}
	switch setting, foreign := foreignInFlash.find(text); {
	case foreign:
		return unsupported(setting)
	case f.TargetLayers != targetLayers:
		return fmt.Errorf("the head is for %d layers, and --model has %d: %s",
			f.TargetLayers, targetLayers, misfitRemedy)
	case !speculators && slices.Contains(c.Taps, targetLayers):
		return unsupported("the last layer among target_layer_ids") // Its makers' code would get a normed state.
	case c.Window > 0 && !speculators:
		return unsupported("sliding_attention outside the speculators layout")
	case c.Hidden != c.TargetHidden:
		return unsupported("a target_hidden_size other than the hidden_size")
	case c.Mask < 0 || int(c.Mask) >= c.Vocabulary:
		return fmt.Errorf("mask_token_id must be an id below the vocab_size of %d", c.Vocabulary)
	case c.Longest() < 1 || c.Block > mostParts:
		return fmt.Errorf("block_size is %d: it must leave room for a draft, and be at most %d", c.Block, mostParts)
	case c.Rank != 0:
		return checkWidth("markov_rank", c.Rank)
	}
	return nil
}

func (c FlashConfig) checkHead() error {
	if c.splitTarget && !c.ownHead {
		return errors.New("the head has no lm_head, and --tensor-parallel-size divides that of --model among the " +
			"ranks: use one rank, or a head with a reduced vocabulary")
	}
	return nil
}

// Longest is the most drafts of a block.
func (c FlashConfig) Longest() int { return c.Block - c.FirstDraft() }

// FirstDraft is the row of a block that has the logits of its first draft.
func (c FlashConfig) FirstDraft() int {
	if c.Ahead {
		return 0
	}
	return 1
}

// Causal reports whether a row sees only those before it in its block, as it does in layers that have a window.
func (c FlashConfig) Causal() bool { return c.Window > 0 }

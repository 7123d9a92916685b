package model

import (
	"cmp"
	"slices"
)

// Qwen3-MoE is Qwen3 with narrow experts, in all layers or in some.

var qwenNames = expertNames{
	router: "mlp.gate",
	gate:   "mlp.experts.%d.gate_proj",
	up:     "mlp.experts.%d.up_proj",
	down:   "mlp.experts.%d.down_proj",
}

type qwenExpertsFile struct {
	expertFields
	defaultCount int
	Width        int  `json:"moe_intermediate_size"`
	Normalised   bool `json:"norm_topk_prob"`
	// The last of every Step layers has experts, unless it is one of Dense.
	Step  int   `json:"decoder_sparse_step"`
	Dense []int `json:"mlp_only_layers"`
}

func readQwen3MoE(text []byte) (Config, error) {
	c, err := llamaVariant{context: 32768, kvHeads: 4, headNorm: true}.read(text)
	if err != nil {
		return c, err
	}
	return qwenExpertsFile{defaultCount: 128, expertFields: expertFields{Active: 8}, Width: 768, Step: 1}.read(c, text)
}

// read gives c its experts. f has the defaults.
func (f qwenExpertsFile) read(c Config, text []byte) (_ Config, err error) {
	if err := decode(text, &f); err != nil {
		return c, err
	}
	c.Experts, err = f.experts(f.defaultCount, f.Width, qwenNames)
	if err := cmp.Or(err, checkWidth("moe_intermediate_size", f.Width),
		checkCount("decoder_sparse_step", f.Step, mostParts)); err != nil {
		return c, err
	}
	c.Experts.Normalised = f.Normalised
	for i := range c.Layers {
		if (i+1)%f.Step != 0 || slices.Contains(f.Dense, i) {
			c.Experts.denseLayers = append(c.Experts.denseLayers, i)
		}
	}
	switch len(c.Experts.denseLayers) {
	case 0:
		c.Intermediate = 0
	case c.Layers:
		c.Experts = Experts{}
	}
	return c, nil
}

package model

import (
	"cmp"
	"errors"
	"fmt"
)

// qwen35Variant is what a model_type of that family implies.
type qwen35Variant struct {
	kvHeads int
	// By default a token takes active of so many experts.
	experts, active int
	// interleaved is as in Recurrent.
	interleaved bool
}

var (
	qwen35Dense = qwen35Variant{kvHeads: 4}
	qwen35MoE   = qwen35Variant{kvHeads: 2, experts: 256, active: 8}
	qwen3Next   = qwen35Variant{kvHeads: 2, experts: 512, active: 10, interleaved: true}
)

type qwen35File struct {
	LayerTypes []string `json:"layer_types"`
	// Without LayerTypes, the last of every Period layers attends.
	Period      int `json:"full_attention_interval"`
	KeyHeads    int `json:"linear_num_key_heads"`
	ValueHeads  int `json:"linear_num_value_heads"`
	KeySize     int `json:"linear_key_head_dim"`
	ValueSize   int `json:"linear_value_head_dim"`
	Taps        int `json:"linear_conv_kernel_dim"`
	SharedWidth int `json:"shared_expert_intermediate_size"`

	MTPLayers int  `json:"mtp_num_hidden_layers"`
	MTPTable  bool `json:"mtp_use_dedicated_embeddings"`
}

var (
	foreignInQwen35 = foreign{"attn_output_gate": true, "output_gate_type": "swish", "layer_scale": false}
	// Only Qwen3-Next reads these.
	foreignInQwen35MoE = foreign{"norm_topk_prob": true, "decoder_sparse_step": 1.0}
)

func (v qwen35Variant) read(text []byte) (Config, error) {
	f := qwen35File{
		Period: 4, KeyHeads: 16, ValueHeads: 32, KeySize: 128, ValueSize: 128, Taps: 4, SharedWidth: 512, MTPLayers: 1,
	}
	base := llamaVariant{context: 32768, kvHeads: v.kvHeads, headNorm: true, headSize: 256, rotated: 0.25, hybrid: true}
	if v.experts > 0 {
		base.intermediate = 5632
	}
	c, err := base.read(text)
	if err := cmp.Or(err, decode(text, &f)); err != nil {
		return c, err
	} else if setting, found := foreignInQwen35.find(text); found {
		return c, unsupported(setting)
	}
	c.mtp = mtpSettings{layers: f.MTPLayers, ownTable: f.MTPTable}
	if c.Recurrent, err = f.recurrent(c.Layers, v.interleaved); err != nil || v.experts == 0 {
		return c, err
	}
	return v.withExperts(c, text, f.SharedWidth)
}

func (v qwen35Variant) withExperts(c Config, text []byte, sharedWidth int) (Config, error) {
	f := qwenExpertsFile{defaultCount: v.experts, Width: 512, Normalised: true, Step: 1}
	f.Active = v.active
	c, err := f.read(c, text)
	if setting, found := foreignInQwen35MoE.find(text); !v.interleaved && (found || c.Intermediate != 0) {
		err = cmp.Or(err, unsupported(cmp.Or(setting, "mlp_only_layers")))
	}
	if e := &c.Experts; e.Count > 0 {
		e.SharedWidth, e.names.eitherWay = sharedWidth, true
		e.names.allUp, e.names.allDown = "mlp.experts.gate_up_proj", "mlp.experts.down_proj"
	}
	return c, cmp.Or(err, checkWidth("shared_expert_intermediate_size", sharedWidth))
}

func (f qwen35File) recurrent(layers int, interleaved bool) (Recurrent, error) {
	r := Recurrent{
		KeyHeads: f.KeyHeads, ValueHeads: f.ValueHeads, HeadSize: f.KeySize, Taps: f.Taps, interleaved: interleaved,
	}
	if err := cmp.Or(checkCount("full_attention_interval", f.Period, mostParts),
		checkCount("linear_num_key_heads", f.KeyHeads, mostParts), checkLayerTypes(f.LayerTypes, layers)); err != nil {
		return r, err
	}
	for i := range layers {
		switch {
		case f.LayerTypes == nil && (i+1)%f.Period != 0, f.LayerTypes != nil && f.LayerTypes[i] == "linear_attention":
			r.Layers = append(r.Layers, i)
		case f.LayerTypes != nil && f.LayerTypes[i] != "full_attention":
			return r, unsupported(fmt.Sprintf("%q in layer_types", f.LayerTypes[i]))
		}
	}
	switch {
	case len(r.Layers) == 0:
		return Recurrent{}, nil
	case len(r.Layers) == layers:
		return r, errors.New("layer_types or full_attention_interval leaves no layer of full_attention: use a " +
			"checkpoint with one")
	case f.KeySize != f.ValueSize:
		return r, unsupported("a linear_value_head_dim other than linear_key_head_dim")
	}
	if err := r.shape().Check(); err != nil {
		return r, fmt.Errorf("the settings linear_num_key_heads, linear_num_value_heads, linear_key_head_dim and "+
			"linear_conv_kernel_dim give %w", err)
	}
	return r, nil
}

package model

import (
	"cmp"

	"hunch/internal/device"
)

// gpt-oss is a [llama] with experts in every layer and a bias after every product.
//
//	─┬─ norm ─ attention, with sinks ─ + ─┬─ norm ─ experts: clamped SiLU(gate) × (up + 1) ─ down ─ + ─
//	 └─────────────────────────────────┘  └─────────────────────────────────────────────────────────┘
//
// Every other layer attends within a short window. Both kinds rotate alike, by YaRN.

var gptOSSNames = expertNames{
	router: "mlp.router",
	gate:   "mlp.experts.%d.gate",
	up:     "mlp.experts.%d.up",
	down:   "mlp.experts.%d.down",
	allUp:  "mlp.experts.gate_up_proj", allDown: "mlp.experts.down_proj", woven: true,
}

type gptOSSFile struct {
	mixedFile
	ropeFields
	expertFields
	Slope float64 `json:"swiglu_alpha"`
	Limit float64 `json:"swiglu_limit"`
}

var foreignInGPTOSS = foreign{"attention_bias": true, "hidden_act": "silu"}

func readGPTOSS(text []byte) (Config, error) {
	f := gptOSSFile{expertFields: expertFields{Active: 4}, Slope: 1.702, Limit: 7, mixedFile: mixedFile{
		sizeFields:   sizeFields{Layers: 36, Hidden: 2880, QueryHeads: 64, Vocabulary: 201088, Context: 131072},
		Intermediate: 2880, KVHeads: 8, HeadSize: 64, Window: new(128), NormEpsilon: 1e-5,
	}}
	if err := decode(text, &f); err != nil {
		return Config{}, err
	} else if setting, found := foreignInGPTOSS.find(text); found {
		return Config{}, unsupported(setting)
	}
	c, err := f.config(2)
	if err != nil {
		return c, err
	}
	if cmp.Or(f.Scaling, f.Parameters) == (ropeFile{}) {
		f.Scaling = ropeFile{Type: "yarn", Factor: 32, OriginalContext: 4096, Truncate: new(false)}
	}
	if c.Rope, err = f.rope(f.Context, 150000); err != nil {
		return c, err
	}
	c.Sliding.Rope, c.Context = c.Rope, c.Rope.context(f.Context)
	c.QKVBias, c.OutputBias, c.Sinks = true, true, true
	c.Gate = device.Gate{Curve: device.ClampedSiLU, Slope: float32(f.Slope), Limit: float32(f.Limit)}
	c.Experts, err = f.experts(128, f.Intermediate, gptOSSNames)
	c.Experts.Biased, c.Intermediate = true, 0
	return c, cmp.Or(err, checkFactor("swiglu_alpha", f.Slope), checkFactor("swiglu_limit", f.Limit))
}

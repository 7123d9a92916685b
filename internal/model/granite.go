package model

import (
	"cmp"
	"math"

	"hunch/internal/device"
)

// Granite is Llama with constant factors, and Granite MoE has experts in every layer.
//
//	table × e ─┬─ norm ─ attention, scores × a ─ × r ─ + ─┬─ norm ─ MLP ─ × r ─ + ─ … ─ norm ─ head ÷ s
//	           └───────────────────────────────────────┘  └─────────────────────┘

var graniteNames = expertNames{
	router: "block_sparse_moe.router.layer",
	gate:   "block_sparse_moe.input_linear.%d.gate",
	up:     "block_sparse_moe.input_linear.%d.up",
	down:   "block_sparse_moe.output_linear.%d",
	allUp:  "block_sparse_moe.input_linear.weight", allDown: "block_sparse_moe.output_linear.weight",
}

type graniteFile struct {
	Embedding float64 `json:"embedding_multiplier"`
	Scores    float64 `json:"attention_multiplier"`
	Block     float64 `json:"residual_multiplier"`
	Divisor   float64 `json:"logits_scaling"`
}

func readGranite(text []byte) (Config, error) {
	f := graniteFile{1, 1, 1, 1}
	c, err := llamaVariant{context: 2048}.read(text)
	err = cmp.Or(err, decode(text, &f))
	c.Multipliers = Multipliers{
		Embedding: device.Scale(f.Embedding), Scores: device.Scale(f.Scores * math.Sqrt(float64(c.HeadSize))),
		Block: device.Scale(f.Block), Logits: device.Scale(1 / f.Divisor),
	}
	return c, cmp.Or(err,
		checkFactor("embedding_multiplier", f.Embedding), checkFactor("attention_multiplier", f.Scores),
		checkFactor("residual_multiplier", f.Block), checkFactor("logits_scaling", f.Divisor))
}

func readGraniteMoE(text []byte) (Config, error) {
	c, err := readGranite(text)
	if err != nil {
		return c, err
	}
	return c.withOnlyExperts(text, graniteNames)
}

package model

import (
	"cmp"
	"math"

	"hunch/internal/device"
)

// Gemma 3 is a dense [gemma] whose two kinds of layer have the same heads.

type gemma3File struct {
	gemmaFile
	Period int `json:"sliding_window_pattern"`
	// Scores are divided by the root of this, in place of the head's size.
	ScoreDivisor  float64 `json:"query_pre_attn_scalar"`
	Bidirectional bool    `json:"use_bidirectional_attention"`
}

func readGemma3(text []byte) (Config, error) {
	f := gemma3File{gemmaFile: newGemmaFile(26, 262208, 4096), Period: 6, ScoreDivisor: 256}
	if err := decode(text, &f); err != nil {
		return Config{}, err
	} else if f.Bidirectional {
		return Config{}, unsupported("use_bidirectional_attention")
	}
	c, err := f.gemma(text, f.Period, ropeFile{Theta: 1e6})
	c.Multipliers.Scores = device.Scale(math.Sqrt(float64(c.HeadSize) / f.ScoreDivisor))
	c.Sliding.Scores = c.Multipliers.Scores
	return c, cmp.Or(err, checkFactor("query_pre_attn_scalar", f.ScoreDivisor))
}

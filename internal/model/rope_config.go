package model

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"hunch/internal/device"
)

// ropeFields are the parts of config.json that describe the rotation. Newer files have only rope_parameters.
type ropeFields struct {
	Theta      float64  `json:"rope_theta"`
	Fraction   float64  `json:"partial_rotary_factor"`
	Scaling    ropeFile `json:"rope_scaling"`
	Parameters ropeFile `json:"rope_parameters"`
	// OriginalContext wins over the one inside those, as in transformers.
	OriginalContext int `json:"original_max_position_embeddings"`
}

type ropeFile struct {
	Type            string  `json:"rope_type"`
	OldType         string  `json:"type"`
	Theta           float64 `json:"rope_theta"`
	Fraction        float64 `json:"partial_rotary_factor"`
	Factor          float64 `json:"factor"`
	LowTurns        float64 `json:"low_freq_factor"`
	HighTurns       float64 `json:"high_freq_factor"`
	OriginalContext int     `json:"original_max_position_embeddings"`

	FastTurns   float64  `json:"beta_fast"`
	SlowTurns   float64  `json:"beta_slow"`
	Truncate    *bool    `json:"truncate"`
	Amplitude   *float64 `json:"attention_factor"`
	Growth      float64  `json:"mscale"`
	GrowthOfAll float64  `json:"mscale_all_dim"`
	// These two are YaRN's own, which transformers does not read. Checkpoints that have them were made with them.
	Multiplier *float64 `json:"attn_factor"`
	Grows      *bool    `json:"apply_yarn_scaling"`

	foreign string // a setting that is not supported
}

func (f *ropeFile) UnmarshalJSON(text []byte) error {
	f.foreign, _ = foreignInRope.find(text)
	type plain ropeFile
	return json.Unmarshal(text, (*plain)(f))
}

// takeRotated returns the number of a head's elements that turn, and leaves the rotation of a head of only those.
func (f *ropeFields) takeRotated(defaultFraction float64, headSize int) (int, error) {
	file := cmp.Or(f.Scaling, f.Parameters)
	fraction := cmp.Or(file.Fraction, f.Parameters.Fraction, f.Fraction, defaultFraction)
	f.Scaling.Fraction, f.Parameters.Fraction, f.Fraction = 0, 0, 0
	rotated := int(min(max(fraction, 0), 2) * float64(headSize))
	if rotated < 2 || rotated > headSize || rotated%2 != 0 || cmp.Or(file.Type, file.OldType) == "proportional" {
		return 0, fmt.Errorf("partial_rotary_factor is %g: it must give whole pairs of a head_dim of %d, under a "+
			"rope_type other than proportional", fraction, headSize)
	}
	return rotated, nil
}

func (f ropeFields) rope(context int, defaultTheta float64) (Rope, error) {
	file, parameters := cmp.Or(f.Scaling, f.Parameters), f.Parameters
	if setting := cmp.Or(file.foreign, parameters.foreign); setting != "" {
		return Rope{}, unsupported("the rotary embedding's " + setting)
	}
	kind := cmp.Or(file.Type, file.OldType, "default")
	fraction := cmp.Or(file.Fraction, parameters.Fraction, f.Fraction, 1)
	if fraction != 1 && (kind != "proportional" || fraction < 0 || fraction > 1) {
		return Rope{}, unsupported(fmt.Sprintf("partial_rotary_factor %g", fraction))
	}
	r := Rope{Theta: cmp.Or(file.Theta, f.Theta, parameters.Theta, defaultTheta)}
	if r.Theta < 1 {
		return Rope{}, fmt.Errorf("rope_theta is %g: it must be at least 1", r.Theta)
	}
	if kind == "default" {
		return r, nil
	}
	r.Scaling, r.Factor, r.OriginalContext = kind, file.Factor, cmp.Or(f.OriginalContext, file.OriginalContext, context)
	switch kind {
	case "linear":
	case "proportional":
		r.Factor, r.Fraction = cmp.Or(r.Factor, 1), fraction
	case "llama3":
		r.LowTurns, r.HighTurns = file.LowTurns, file.HighTurns
		if r.LowTurns <= 0 || r.HighTurns <= r.LowTurns {
			return Rope{}, errors.New("rope_type llama3 needs a positive low_freq_factor, below its high_freq_factor")
		}
	case "yarn":
		r.Factor = cmp.Or(r.Factor, float64(context)/float64(r.OriginalContext))
		r.LowTurns, r.HighTurns = cmp.Or(file.SlowTurns, 1), cmp.Or(file.FastTurns, 32)
		r.ExactBlend, r.Amplitude = file.Truncate != nil && !*file.Truncate, file.yarnAmplitude(r.Factor)
		if r.LowTurns <= 0 || r.HighTurns < r.LowTurns || r.Theta == 1 || r.Amplitude <= 0 {
			return Rope{}, errors.New("rope_type yarn needs a rope_theta above 1, a positive attention_factor " +
				"and attn_factor, and a positive beta_slow that is at most beta_fast")
		}
	default:
		return Rope{}, fmt.Errorf("rope_type %q is not supported: use a checkpoint with llama3, yarn, linear or "+
			"proportional scaling, or none", kind)
	}
	if r.Factor < 1 || r.OriginalContext <= 0 {
		return Rope{}, fmt.Errorf("rope_type %s needs a factor of at least 1 and a positive "+
			"original_max_position_embeddings", kind)
	}
	return r, nil
}

func (f ropeFile) yarnAmplitude(factor float64) device.Scale {
	grown := func(growth float64) float64 { return 1 + 0.1*growth*math.Log(max(factor, 1)) }
	amplitude := grown(1)
	switch {
	case f.Amplitude != nil:
		return device.Scale(*f.Amplitude)
	case f.Grows != nil && !*f.Grows:
		amplitude = 1
	case f.Growth != 0 && f.GrowthOfAll != 0:
		amplitude = grown(f.Growth) / grown(f.GrowthOfAll)
	}
	return device.Scale(amplitude * *cmp.Or(f.Multiplier, new(1.0)))
}

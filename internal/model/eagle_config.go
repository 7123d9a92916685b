package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
)

// EagleConfig describes an EAGLE-3 head.
type EagleConfig struct {
	HeadConfig
	// These say which states are normed: each tap, the one that the residual stream starts from, and the one that is
	// passed to the next draft.
	NormsTaps, NormsResidual, NormsOutput bool
	// layerPrefix is the layout's habit, until the files have been seen.
	layerPrefix string
}

type eagleTaps struct {
	Taps []int `json:"eagle_aux_hidden_state_layer_ids"`
}

type eagleFile struct {
	eagleTaps
	NormsResidual *bool `json:"norm_before_residual"`
	NormsTaps     bool  `json:"fc_norm"`
	NormsOutput   bool  `json:"norm_output"`
	// Nested is SpecForge's, where a tap is named by the layer that it follows.
	Nested json.RawMessage `json:"eagle_config"`
}

var (
	foreignInEagle       = foreign{"norm_before_fc": false}
	foreignInNestedEagle = foreign{
		"use_aux_hidden_state": true, "use_input_layernorm_in_first_layer": true, "use_last_layernorm": true,
		"use_mtp_layernorm": false,
	}
)

// ReadEagleConfig reads the config.json of a head, and refuses one that does not fit the target.
func ReadEagleConfig(dir string, target Config) (c EagleConfig, err error) {
	err = readHeadConfig(dir, func(common HeadConfig, file headFile, text []byte) error {
		c = EagleConfig{HeadConfig: common}
		if err := c.read(text, file.Layer != nil, target.Layers); err != nil {
			return err
		}
		return c.fit(target)
	})
	return c, err
}

func (c *EagleConfig) read(text []byte, speculators bool, targetLayers int) error {
	var nested eagleTaps
	f := eagleFile{Nested: json.RawMessage("null")}
	if err := decode(text, &f); err != nil {
		return err
	} else if err := decode(f.Nested, &nested); err != nil {
		return err
	} else if setting, found := foreignInEagle.find(text); found {
		return unsupported(setting)
	} else if setting, found := foreignInNestedEagle.find(f.Nested); found {
		return unsupported("eagle_config's " + setting)
	} else if c.Layers != 1 {
		return fmt.Errorf("num_hidden_layers is %d: use a head with one layer", c.Layers)
	}
	c.NormsTaps, c.NormsResidual, c.NormsOutput = f.NormsTaps, *cmp.Or(f.NormsResidual, &speculators), f.NormsOutput
	if c.layerPrefix, c.ownTable = "midlayer.", c.TargetHidden != c.Hidden; speculators {
		c.layerPrefix, c.ownTable = "layers.0.", true
	}
	switch {
	case len(f.Taps) > 0:
		c.Taps = f.Taps
	case len(nested.Taps) > 0:
		c.Taps = entering(nested.Taps)
	default:
		c.Taps = []int{2, targetLayers / 2, targetLayers - 3}
	}
	// They are joined in the order of the layers, however they are listed.
	slices.Sort(c.Taps)
	return nil
}

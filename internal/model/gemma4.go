package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"hunch/internal/device"
)

// Gemma 4 is a [gemma] that norms its values and does not scale its scores. Its full layers have wider heads, of which
// a quarter turns, and may make keys and values with one projection.

var gemmaNames = expertNames{
	router: "router.proj",
	gate:   "experts.%d.gate_proj",
	up:     "experts.%d.up_proj",
	down:   "experts.%d.down_proj",
	allUp:  "experts.gate_up_proj", allDown: "experts.down_proj",
}

type gemma4File struct {
	gemmaFile
	KeysAsValues bool `json:"attention_k_eq_v"`
	// The heads of full layers are in these two, or in newer files in PerLayer.
	FullHeadSize int                        `json:"global_head_dim"`
	FullKVHeads  int                        `json:"num_global_key_value_heads"`
	PerLayer     map[string]json.RawMessage `json:"per_layer_config"`

	HasExperts  bool `json:"enable_moe_block"`
	Experts     int  `json:"num_experts"`
	Active      int  `json:"top_k_experts"`
	ExpertWidth int  `json:"moe_intermediate_size"`

	// The first two are what E2B and E4B have more. "vision" changes nothing without images.
	LayerInputs   int    `json:"hidden_size_per_layer_input"`
	SharedLayers  int    `json:"num_kv_shared_layers"`
	Bidirectional string `json:"use_bidirectional_attention"`
}

func readGemma4(text []byte) (Config, error) {
	f := gemma4File{gemmaFile: newGemmaFile(30, 262144, 512), FullHeadSize: 512, LayerInputs: 256}
	switch err := decode(text, &f); {
	case err != nil:
		return Config{}, err
	case f.LayerInputs != 0:
		return Config{}, unsupported(fmt.Sprint("hidden_size_per_layer_input ", f.LayerInputs))
	case f.SharedLayers != 0:
		return Config{}, unsupported(fmt.Sprint("num_kv_shared_layers ", f.SharedLayers))
	case f.Bidirectional != "" && f.Bidirectional != "vision":
		return Config{}, unsupported(fmt.Sprintf("use_bidirectional_attention %q", f.Bidirectional))
	}
	c, err := f.gemma(text, 6, ropeFile{Type: "proportional", Fraction: 0.25, Theta: 1e6})
	if err != nil {
		return c, err
	}
	// As in transformers, the last layer is full whatever the file says.
	c.Sliding.Layers = slices.DeleteFunc(c.Sliding.Layers, func(i int) bool { return i == c.Layers-1 })
	full, err := f.fullHeads(c)
	c.KVHeads, c.HeadSize, c.ValueNorm, c.KeysAsValues = full.Count, full.Size, true, f.KeysAsValues
	c.Multipliers.Scores = device.Scale(math.Sqrt(float64(c.HeadSize)))
	c.Sliding.Scores = device.Scale(math.Sqrt(float64(c.Sliding.HeadSize)))
	if err = cmp.Or(err, checkCount("num_global_key_value_heads", c.KVHeads, mostParts)); !f.HasExperts {
		return c, err
	}
	c.Experts = Experts{
		Count: f.Experts, Active: f.Active, Width: f.ExpertWidth, Normalised: true, Beside: true, names: gemmaNames,
	}
	return c, cmp.Or(err, checkCount("num_experts", f.Experts, mostExperts),
		checkCount("top_k_experts", f.Active, f.Experts), checkWidth("moe_intermediate_size", f.ExpertWidth))
}

// keyHeads is all that per_layer_config may say of a layer.
type keyHeads struct {
	Count int `json:"num_key_value_heads"`
	Size  int `json:"head_dim"`
}

func (f gemma4File) fullHeads(c Config) (keyHeads, error) {
	common := keyHeads{f.KVHeads, f.HeadSize}
	if f.PerLayer == nil && f.KeysAsValues {
		return keyHeads{cmp.Or(f.FullKVHeads, f.KVHeads), f.FullHeadSize}, nil
	} else if f.PerLayer == nil {
		return keyHeads{f.KVHeads, f.FullHeadSize}, nil
	}
	layers := slices.Repeat([]keyHeads{common}, c.Layers)
	for _, key := range slices.Sorted(maps.Keys(f.PerLayer)) {
		settings := json.NewDecoder(bytes.NewReader(f.PerLayer[key]))
		settings.DisallowUnknownFields()
		if i, err := strconv.Atoi(key); err != nil || i < 0 || i >= c.Layers {
			return common, fmt.Errorf("per_layer_config has the key %q: it must be one of the %d layers", key, c.Layers)
		} else if err := settings.Decode(&layers[i]); err != nil {
			return common, unsupported(fmt.Sprintf("the per_layer_config of layer %d (%v)", i, err))
		}
	}
	full := layers[c.Layers-1]
	for i, own := range layers {
		if sliding, _ := c.place(i); sliding && own != common || !sliding && own != full {
			return common, errors.New("per_layer_config is not supported unless it gives all full layers the same " +
				"heads, and leaves the others as they are")
		}
	}
	return full, nil
}

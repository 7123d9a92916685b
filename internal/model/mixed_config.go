package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// mixedFile is the config.json of the families that have both sliding and full layers.
type mixedFile struct {
	sizeFields
	Intermediate int      `json:"intermediate_size"`
	KVHeads      int      `json:"num_key_value_heads"`
	HeadSize     int      `json:"head_dim"`
	Window       *int     `json:"sliding_window"`
	LayerTypes   []string `json:"layer_types"`
	NormEpsilon  float32  `json:"rms_norm_eps"`
	Tied         bool     `json:"tie_word_embeddings"`
}

// config gives both kinds the same heads, and no rotation. Without layer_types, the last of every period layers is
// full.
func (f mixedFile) config(period int) (Config, error) {
	err := cmp.Or(f.check(), checkWidth("intermediate_size", f.Intermediate),
		checkCount("num_key_value_heads", f.KVHeads, mostParts),
		checkCount("sliding_window_pattern", period, mostParts), checkLayerTypes(f.LayerTypes, f.Layers))
	switch {
	case err != nil:
		return Config{}, err
	case f.NormEpsilon < 0:
		return Config{}, fmt.Errorf("rms_norm_eps is %g: it must not be negative", f.NormEpsilon)
	}
	sliding := Sliding{KVHeads: f.KVHeads, HeadSize: f.HeadSize, Window: *cmp.Or(f.Window, new(0))}
	for i := range f.Layers {
		switch {
		case f.LayerTypes == nil && (i+1)%period != 0, f.LayerTypes != nil && f.LayerTypes[i] == "sliding_attention":
			sliding.Layers, err = append(sliding.Layers, i), checkCount("sliding_window", sliding.Window, mostPositions)
		case f.LayerTypes != nil && f.LayerTypes[i] != "full_attention":
			return Config{}, unsupported(fmt.Sprintf("%q in layer_types", f.LayerTypes[i]))
		}
	}
	return Config{
		Layers: f.Layers, Hidden: f.Hidden, Intermediate: f.Intermediate, Vocabulary: f.Vocabulary, Context: f.Context,
		QueryHeads: f.QueryHeads, KVHeads: f.KVHeads, HeadSize: f.HeadSize, Sliding: sliding,
		NormEpsilon: f.NormEpsilon, Tied: f.Tied,
	}, err
}

func checkLayerTypes(types []string, layers int) error {
	if types != nil && len(types) != layers {
		return fmt.Errorf("layer_types has %d entries: it must have one for each of num_hidden_layers, %d",
			len(types), layers)
	}
	return nil
}

// ropesByKind is a rope_parameters with a rotation for each kind of layer.
type ropesByKind struct {
	Full    ropeFile `json:"full_attention"`
	Sliding ropeFile `json:"sliding_attention"`
}

// mixedRopeFields are ropeFields for two kinds. The older keys win, so that they can override.
type mixedRopeFields struct {
	ropeFields           // of the full layers
	SlidingTheta float64 `json:"rope_local_base_freq"`
	// ByKind hides the other rope_parameters.
	ByKind jsonObject `json:"rope_parameters"`
}

// rotate gives c its rotations. A kind that the file says nothing of has the default one.
func (f mixedRopeFields) rotate(c *Config, defaults ropesByKind) (err error) {
	full, sliding := f.ropeFields, ropeFields{Parameters: defaults.Sliding}
	full.Parameters = defaults.Full
	kinds := map[string]*ropeFile{"full_attention": &full.Parameters, "sliding_attention": &sliding.Parameters}
	for _, kind := range slices.Sorted(maps.Keys(f.ByKind)) {
		if kinds[kind] == nil {
			return fmt.Errorf("rope_parameters has the key %s: give it only full_attention and sliding_attention", kind)
		}
		*kinds[kind] = ropeFile{}
		if err := decode(f.ByKind[kind], kinds[kind]); err != nil {
			return err
		}
	}
	full.Parameters.Theta = cmp.Or(f.Theta, full.Parameters.Theta)
	sliding.Parameters.Theta = cmp.Or(f.SlidingTheta, sliding.Parameters.Theta)
	if c.Rope, err = full.rope(c.Context, defaults.Full.Theta); err != nil {
		return err
	}
	c.Sliding.Rope, err = sliding.rope(c.Context, defaults.Sliding.Theta)
	if c.Rope.Scaling != "linear" { // These families declare their positions with that.
		c.Context = c.Rope.context(c.Context)
	}
	return err
}

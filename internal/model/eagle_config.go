package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"hunch/internal/device"
)

// EagleConfig describes an EAGLE-3 head for one target.
type EagleConfig struct {
	// Config is that of its one layer. Vocabulary is the target's.
	Config
	// It reads the target's residual stream, of TargetHidden, as that enters the layers Taps.
	Taps         []int
	TargetHidden int
	// Drafted is the number of the target's ids that it has logits for.
	Drafted int
	// These say which states are normed: each tap, the one that the residual stream starts from, and the one that is
	// passed to the next draft.
	NormsTaps, NormsResidual, NormsOutput bool

	// These are the layout's habits, until the files have been seen. Without a table, a head uses the target's.
	layerPrefix string
	ownTable    bool
}

// eagleFile is the config.json of either layout. The original has the layer's settings among these.
type eagleFile struct {
	Kind          string          `json:"speculators_model_type"`
	Architectures []string        `json:"architectures"`
	Layer         json.RawMessage `json:"transformer_layer_config"`
	Drafted       *int            `json:"draft_vocab_size"`
	TargetHidden  int             `json:"target_hidden_size"`
	Taps          []int           `json:"eagle_aux_hidden_state_layer_ids"`
	NormsResidual *bool           `json:"norm_before_residual"`
	NormsTaps     bool            `json:"fc_norm"`
	NormsOutput   bool            `json:"norm_output"`
	// Nested is SpecForge's, where a tap is named by the layer that it follows.
	Nested struct {
		Taps []int `json:"eagle_aux_hidden_state_layer_ids"`
	} `json:"eagle_config"`
}

var (
	foreignInEagle       = foreign{"norm_before_fc": false, "quantization_config": false, "compression_config": false}
	foreignInNestedEagle = foreign{
		"use_aux_hidden_state": true, "use_input_layernorm_in_first_layer": true, "use_last_layernorm": true,
		"use_mtp_layernorm": false,
	}
)

// headKind names what a config.json describes, if that is a head that drafts for another model.
func headKind(text []byte) string {
	var f eagleFile
	_ = json.Unmarshal(text, &f) // The file's own reader reports what is not valid.
	classes := strings.ToLower(strings.Join(f.Architectures, " "))
	kinds := []string{"dspark", "dflash", "eagle3"}
	switch i := slices.IndexFunc(kinds, func(kind string) bool { return strings.Contains(classes, kind) }); {
	case f.Kind != "":
		return f.Kind
	case i >= 0:
		return kinds[i]
	case f.Drafted != nil:
		return "eagle3"
	}
	return ""
}

// HeadKind is "eagle3" for a folder that is for [ReadEagleConfig], another name for another kind of head, and else
// empty.
func HeadKind(dir string) string {
	_, text, _ := Overrides{}.readCommonFields(filepath.Join(dir, "config.json"))
	return headKind(text)
}

// ReadEagleConfig reads the config.json of a head, and refuses one that does not fit the target.
func ReadEagleConfig(dir string, target Config) (EagleConfig, error) {
	path := filepath.Join(dir, "config.json")
	common, text, err := Overrides{}.readCommonFields(path)
	if err != nil {
		return EagleConfig{}, err
	}
	c, err := readEagle(common, text, target.Layers)
	if err = cmp.Or(err, c.fit(target)); err != nil {
		return c, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

func readEagle(common commonFields, text []byte, targetLayers int) (c EagleConfig, err error) {
	var f eagleFile
	var fields jsonObject
	if err := cmp.Or(decode(text, &f), decode(text, &fields)); err != nil {
		return c, err
	}
	if setting, found := foreignInEagle.find(text); found {
		return c, unsupported(setting)
	} else if setting, found := foreignInNestedEagle.find(fields["eagle_config"]); found {
		return c, unsupported("eagle_config's " + setting)
	}
	nested, layer := f.Layer != nil, common
	if c.layerPrefix = "midlayer."; nested {
		c.layerPrefix, text = "layers.0.", f.Layer
		if err := decode(text, &layer); err != nil {
			return c, err
		}
	}
	if layer.ModelType != "llama" && layer.ModelType != "qwen3" {
		return c, fmt.Errorf("a head of model_type %q is not supported: use a llama or qwen3 one", layer.ModelType)
	}
	layer.Architectures = nil
	if c.Config, err = layer.config(text); err != nil {
		return c, err
	}
	c.Drafted, c.TargetHidden = *cmp.Or(f.Drafted, &c.Vocabulary), cmp.Or(f.TargetHidden, c.Hidden)
	c.NormsTaps, c.NormsResidual, c.NormsOutput = f.NormsTaps, *cmp.Or(f.NormsResidual, &nested), f.NormsOutput
	c.Taps, c.ownTable = f.taps(targetLayers), nested || c.TargetHidden != c.Hidden
	if c.Layers != 1 {
		return c, fmt.Errorf("num_hidden_layers is %d: use a head with one layer", c.Layers)
	}
	return c, checkCount("draft_vocab_size", c.Drafted, c.Vocabulary)
}

// taps are joined in the order of the layers, however they are listed.
func (f eagleFile) taps(targetLayers int) []int {
	taps := f.Taps
	if len(taps) == 0 {
		for _, layer := range f.Nested.Taps {
			taps = append(taps, layer+1)
		}
	}
	if len(taps) == 0 {
		taps = []int{2, targetLayers / 2, targetLayers - 3}
	}
	return slices.Sorted(slices.Values(taps))
}

func (c EagleConfig) fit(target Config) error {
	const remedy = "choose the head that was trained for this model"
	switch distinct := slices.Compact(slices.Clone(c.Taps)); {
	case c.TargetHidden != target.Hidden:
		return fmt.Errorf("the head is for a hidden_size of %d, and that of --model is %d: %s",
			c.TargetHidden, target.Hidden, remedy)
	case c.Vocabulary != target.Vocabulary:
		return fmt.Errorf("the head is for a vocab_size of %d, and that of --model is %d: %s",
			c.Vocabulary, target.Vocabulary, remedy)
	case len(distinct) == 0 || len(distinct) < len(c.Taps) || distinct[0] < 0 || slices.Max(distinct) > target.Layers:
		return fmt.Errorf("the head reads the layers %v, which are not distinct ones of the %d of --model: %s",
			c.Taps, target.Layers, remedy)
	}
	return nil
}

// Footprint is for passes of the target of up to maxRows live rows, and drafts for up to so many sequences.
func (c EagleConfig) Footprint(dev device.Device, maxRows, sequences int) Footprint {
	const observeCalls, draftCalls = 5, 8
	info, v := dev.Info(), c.inventory(new(eagleWeights))
	f := Footprint{
		Limits: v.limits(), Weights: v.bytes(dev) + 4*int64(c.HeadSize/2),
		GraphCalls: len(Buckets(info, maxRows))*(len(c.Taps)+observeCalls) + len(Buckets(info, sequences))*draftCalls,
	}
	f.Limits.Rows, f.Limits.QueryWidth = Bucket(maxRows, info.GraphRows), c.QueryHeads*c.HeadSize
	if c.reduced() {
		f.Weights += 4 * int64(c.Vocabulary)
	}
	for _, b := range new(eagleActivations).buffers(c, info, maxRows, sequences) {
		f.Activations += b.bytes
	}
	return f
}

func (c EagleConfig) reduced() bool { return c.Drafted < c.Vocabulary }

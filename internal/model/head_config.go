package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// HeadConfig is what all heads have: a few layers that draft for one target, from its residual stream.
type HeadConfig struct {
	// Config is that of its layers. Vocabulary is the target's.
	Config
	// It reads the stream, of TargetHidden, as that enters the layers Taps.
	Taps         []int
	TargetHidden int
	// Drafted is the number of the target's ids that it has logits for.
	Drafted int
	// ownTable is the layout's habit, until the files have been seen. Without one, a head uses the target's.
	ownTable bool
}

// headFile is the config.json of any head. In the speculators layout it has a Kind and a Layer. Others have the layers'
// settings among their own.
type headFile struct {
	Kind          string          `json:"speculators_model_type"`
	Architectures []string        `json:"architectures"`
	Layer         json.RawMessage `json:"transformer_layer_config"`
	Drafted       *int            `json:"draft_vocab_size"`
	TargetHidden  int             `json:"target_hidden_size"`
}

var foreignInHead = foreign{"quantization_config": false, "compression_config": false}

// headKind names what a config.json describes, if that is a head.
func headKind(text []byte) string {
	var f headFile
	_ = json.Unmarshal(text, &f) // The file's own reader reports what is not valid.
	classes := strings.ToLower(strings.Join(f.Architectures, " "))
	kinds := []string{"dspark", "dflash2", "dflash", "eagle3"}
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

// HeadKind is "eagle3" for a folder that is for [ReadEagleConfig], "dflash" or "dspark" for [ReadFlashConfig], another
// name for another kind of head, and else empty.
func HeadKind(dir string) string {
	_, text, _ := Overrides{}.readCommonFields(filepath.Join(dir, "config.json"))
	return headKind(text)
}

// readHeadConfig gives finish what all heads have in a folder's config.json, and its text.
func readHeadConfig(dir string, finish func(c HeadConfig, f headFile, text []byte) error) error {
	path := filepath.Join(dir, "config.json")
	common, text, err := Overrides{}.readCommonFields(path)
	if err != nil {
		return err
	}
	var f headFile
	var c HeadConfig
	if err = decode(text, &f); err == nil {
		c, err = f.config(common, text)
	}
	if err == nil {
		err = finish(c, f, text)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (f headFile) config(layer commonFields, text []byte) (c HeadConfig, err error) {
	if setting, found := foreignInHead.find(text); found {
		return c, unsupported(setting)
	}
	if f.Layer != nil {
		text = f.Layer
		if err := decode(text, &layer); err != nil {
			return c, err
		}
	}
	if layer.ModelType != "llama" && layer.ModelType != "qwen3" {
		return c, fmt.Errorf("a head of model_type %q is not supported: use a llama or qwen3 one", layer.ModelType)
	}
	text, window, err := takeWindow(text)
	if layer.Architectures = nil; err == nil {
		c.Config, err = layer.config(text)
	}
	c.Window, c.Drafted, c.TargetHidden = window, *cmp.Or(f.Drafted, &c.Vocabulary), cmp.Or(f.TargetHidden, c.Hidden)
	return c, cmp.Or(err, checkCount("draft_vocab_size", c.Drafted, c.Vocabulary))
}

// takeWindow returns the window of layers that all have one, which is the habit of the speculators package, and their
// settings without it.
func takeWindow(text []byte) (_ []byte, window int, err error) {
	var f llamaFile
	var fields jsonObject
	if err := cmp.Or(decode(text, &f), decode(text, &fields)); err != nil {
		return nil, 0, err
	}
	if !slices.Equal(slices.Compact(f.LayerTypes), []string{"sliding_attention"}) || f.Window == nil {
		return text, 0, nil
	}
	delete(fields, "layer_types")
	delete(fields, "use_sliding_window")
	text, _ = json.Marshal(fields) // They were just read.
	return text, *f.Window, checkCount("sliding_window", *f.Window, mostPositions)
}

const misfitRemedy = "choose the head that was trained for this model"

func (c HeadConfig) fit(target Config) error {
	switch distinct := slices.Compact(slices.Sorted(slices.Values(c.Taps))); {
	case c.TargetHidden != target.Hidden:
		return fmt.Errorf("the head is for a hidden_size of %d, and that of --model is %d: %s",
			c.TargetHidden, target.Hidden, misfitRemedy)
	case c.Vocabulary != target.Vocabulary:
		return fmt.Errorf("the head is for a vocab_size of %d, and that of --model is %d: %s",
			c.Vocabulary, target.Vocabulary, misfitRemedy)
	case len(distinct) == 0 || len(distinct) < len(c.Taps) || distinct[0] < 0 || slices.Max(distinct) > target.Layers:
		return fmt.Errorf("the head reads the layers %v, which are not distinct ones of the %d of --model: %s",
			c.Taps, target.Layers, misfitRemedy)
	}
	return nil
}

// entering turns the names of taps by the layers that they follow into those by the layers that they enter.
func entering(followed []int) (taps []int) {
	for _, layer := range followed {
		taps = append(taps, layer+1)
	}
	return taps
}

func (c HeadConfig) reduced() bool { return c.Drafted < c.Vocabulary }

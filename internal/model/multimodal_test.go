package model

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

// wrapped is what scripts/multimodal_reference.py saved around a tiny model.
type wrapped struct {
	expected
	Config  object
	Tensors []string
}

// write gives the tiny model's tensors the names that transformers did, and fills those for images with anything.
func (w wrapped) write(t *testing.T) string {
	dir := modeltest.Write(t, w.Checkpoint, modeltest.Options{Edit: func(all tensors) {
		plain := maps.Clone(all)
		clear(all)
		for _, name := range w.Tensors {
			_, rest, isText := strings.Cut(name, "language_model.")
			if rest = strings.TrimPrefix(rest, "model."); strings.HasSuffix(name, "lm_head.weight") {
				all[name] = plain["lm_head.weight"]
			} else if isText {
				all[name] = plain["model."+rest]
			} else {
				all[name] = plain["model.norm.weight"]
			}
		}
	}})
	modeltest.WriteJSON(t, dir, "config.json", w.Config)
	return dir
}

func readWrapped(t *testing.T, family string) wrapped {
	return readExpected[wrapped](t, testdata+"multimodal/"+family+".json")
}

func TestTextOfMultimodalModelsEqualsTransformers(t *testing.T) {
	try := func(name string, w wrapped) {
		t.Run(name, func(t *testing.T) {
			length := len(w.Cases[0].Tokens)
			check := openRig(t, w.write(t), rigOptions{rows: 67, tokens: length}).compare(w.Kind, w.Cases[0])
			check.stepTo(length, 67, check.prefilled(0))
			check.report("67 rows a pass")
		})
	}
	for family := range textTypes {
		try(family, readWrapped(t, family))
	}
	// Files may also have the names of transformers' own modules.
	w := readWrapped(t, "mistral3")
	names := strings.NewReplacer("language_model.lm_head", "lm_head", "language_model.model.", "model.language_model.",
		"vision_tower", "model.vision_tower", "multi_modal", "model.multi_modal")
	for i, name := range w.Tensors {
		w.Tensors[i] = names.Replace(name)
	}
	try("mistral3 renamed", w)
}

func TestOnlyTensorsForImagesArePassedOver(t *testing.T) {
	dev, w := reservedDevice(t), readWrapped(t, "qwen3_vl")
	w.Tensors = append(w.Tensors, "model.audio_tower.weight")
	plain := modeltest.Write(t, "qwen3", modeltest.Options{Edit: func(all tensors) {
		all["model.visual.weight"] = all["model.norm.weight"]
	}})
	for name, dir := range map[string]string{"model.audio_tower": w.write(t), "model.visual": plain} {
		_, err := Load(t.Context(), dev, must(ReadConfig(dir))(t), Checkpoint(dir), Options{MaxRows: 1})
		wantError(t, err, "unexpected tensor "+name)
	}
}

// changed returns a folder with the family's config.json after changes to it and to its text_config.
func changed(t *testing.T, family string, outer, inner object) string {
	config, dir := readWrapped(t, family).Config, t.TempDir()
	maps.Copy(config["text_config"].(object), inner)
	maps.Copy(config, outer)
	modeltest.WriteJSON(t, dir, "config.json", config)
	return dir
}

func TestMultimodalSettingsAreRefusedByName(t *testing.T) {
	for want, dir := range map[string]string{
		"needs an object text_config": changed(t, "mistral3", object{"text_config": nil}, nil),
		`model_type "ministral3"`:     changed(t, "mistral3", nil, object{"model_type": "ministral3"}),
		"attention_bias":              changed(t, "qwen3_vl", nil, object{"attention_bias": true}),
		"logit_scale":                 changed(t, "qwen3_vl", nil, object{"logit_scale": 2}),
		"quantization {":              changed(t, "qwen3_vl", object{"quantization": object{"bits": 4}}, nil),
		"qwen3_next, qwen3_vl":        changed(t, "qwen3_vl", object{"model_type": "qwen3_vl_moe"}, nil),
	} {
		_, err := ReadConfig(dir)
		wantError(t, err, "config.json", want)
	}
}

func TestOverridesReachTheLanguageModel(t *testing.T) {
	dir := changed(t, "qwen3_vl", nil, nil)
	const change = `{"max_position_embeddings": 77}`
	for _, text := range []string{change, `{"text_config": ` + change + `}`} {
		if c := must(Overrides{Config: []byte(text)}.ReadConfig(dir))(t); c.Context != 77 || c.Rope.Theta != 5e6 {
			t.Errorf("%s gives %+v", text, c)
		}
	}
}

func TestAQuantiserNamesModulesAsTheCheckpointDoes(t *testing.T) {
	settings := readExpected[object](t, "modeltest/configs/mixtral-fp8-channels.json")["quantization_config"].(object)
	settings["ignore"] = []string{"language_model.lm_head", "language_model.model.layers.1.mlp.down_proj"}
	var dense []string
	c := must(ReadConfig(changed(t, "mistral3", object{"quantization_config": settings}, nil)))(t)
	for _, m := range c.inventory().matrices {
		if m.shape().Type != device.FP8 {
			dense = append(dense, m.parts[0].module)
		}
	}
	if want := []string{"model.embed_tokens", "lm_head", "model.layers.1.mlp.down_proj"}; !slices.Equal(dense, want) {
		t.Errorf("%q are dense, want %q", dense, want)
	}
}

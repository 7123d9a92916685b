package model

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hunch/internal/device"
)

// Config is what a model's folder says about it, apart from its weights and its tokenizer.
type Config struct {
	// Family is config.json's model_type: "llama", "qwen2" or "qwen3".
	Family string

	Layers       int
	Hidden       int
	Intermediate int
	QueryHeads   int
	KVHeads      int
	HeadSize     int
	// Vocabulary is the width of the logits, which may pad the tokenizer's vocabulary.
	Vocabulary int
	// Context is the number of positions that the model was trained for.
	Context int

	NormEpsilon float32
	Rope        Rope
	QKVBias     bool // the query, key and value projections have biases
	HeadNorm    bool // each query and key head is normed before it is rotated
	Tied        bool // the embedding table is also the head

	// Type is the declared type of dense weights and int4 scales. A stored tensor's own type overrides it.
	Type device.DType
	// AWQ is nil unless the layers' matrices are int4.
	AWQ *AWQ
	// Quantize is not in the folder: the caller may set it, before it asks for sizes.
	Quantize Quantize

	// EndIDs are the end tokens of config.json and generation_config.json together, ascending.
	EndIDs []int32
	// Sampling holds the defaults of generation_config.json.
	Sampling Sampling
}

// Sampling is the settings that a checkpoint recommends. Those that it leaves out are nil.
type Sampling struct {
	Temperature       *float64 `json:"temperature"`
	TopK              *int     `json:"top_k"`
	TopP              *float64 `json:"top_p"`
	MinP              *float64 `json:"min_p"`
	RepetitionPenalty *float64 `json:"repetition_penalty"`
	MaxNewTokens      *int     `json:"max_new_tokens"`
}

// family is what a model_type implies, including transformers' defaults for fields that a file leaves out.
type family struct {
	architecture      string
	qkvBias, headNorm bool
	headSize          int // 0: hidden size / heads
	context           int
}

var families = map[string]family{
	"llama": {architecture: "LlamaForCausalLM", context: 2048},
	"qwen2": {architecture: "Qwen2ForCausalLM", context: 32768, qkvBias: true},
	"qwen3": {architecture: "Qwen3ForCausalLM", context: 32768, headNorm: true, headSize: 128},
}

// configFile is config.json, in its older and newer spellings.
type configFile struct {
	ropeFields
	ModelType     string   `json:"model_type"`
	Architectures []string `json:"architectures"`

	Layers       int      `json:"num_hidden_layers"`
	Hidden       int      `json:"hidden_size"`
	Intermediate int      `json:"intermediate_size"`
	QueryHeads   int      `json:"num_attention_heads"`
	KVHeads      int      `json:"num_key_value_heads"`
	HeadSize     int      `json:"head_dim"`
	Vocabulary   int      `json:"vocab_size"`
	Context      int      `json:"max_position_embeddings"`
	NormEpsilon  float32  `json:"rms_norm_eps"`
	Tied         bool     `json:"tie_word_embeddings"`
	Type         string   `json:"dtype"`
	TorchType    string   `json:"torch_dtype"`
	EndIDs       tokenIDs `json:"eos_token_id"`
	Quantization *awqFile `json:"quantization_config"`

	Activation    string   `json:"hidden_act"`
	AttentionBias bool     `json:"attention_bias"`
	MLPBias       bool     `json:"mlp_bias"`
	SlidingWindow bool     `json:"use_sliding_window"`
	LayerTypes    []string `json:"layer_types"`
}

var declaredTypes = map[string]device.DType{"float32": device.F32, "float16": device.F16, "bfloat16": device.BF16}

// ReadConfig reads config.json and, where they exist, generation_config.json and quant_config.json. It refuses, by
// name, any setting that would change the answer and is not supported.
func ReadConfig(dir string) (Config, error) {
	path := filepath.Join(dir, "config.json")
	file := configFile{NormEpsilon: 1e-6, Activation: "silu"}
	if found, err := readJSON(path, &file); err != nil {
		return Config{}, err
	} else if !found {
		return Config{}, fmt.Errorf("%s is missing: name a folder that holds a Hugging Face checkpoint", path)
	}
	c, err := file.config()
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	if c.AWQ, err = readAWQ(dir, file.Quantization); err != nil {
		return Config{}, err
	}
	if err := c.checkMatrices(); err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}

	var generation struct {
		Sampling
		EndIDs tokenIDs `json:"eos_token_id"`
	}
	if _, err := readJSON(filepath.Join(dir, "generation_config.json"), &generation); err != nil {
		return Config{}, err
	}
	c.Sampling = generation.Sampling
	// An id outside the vocabulary is never drawn, so it ends nothing.
	c.EndIDs = slices.DeleteFunc(slices.Concat(file.EndIDs, generation.EndIDs), func(id int32) bool {
		return id < 0 || int(id) >= c.Vocabulary
	})
	slices.Sort(c.EndIDs)
	c.EndIDs = slices.Compact(c.EndIDs)
	return c, nil
}

func (f configFile) config() (Config, error) {
	family, ok := families[f.ModelType]
	if !ok {
		return Config{}, fmt.Errorf("model_type %q is not supported: use a llama, qwen2 or qwen3 model", f.ModelType)
	}
	f.Context = cmp.Or(f.Context, family.context)
	f.KVHeads = cmp.Or(f.KVHeads, f.QueryHeads)
	if err := cmp.Or(f.checkFeatures(family), f.checkSizes()); err != nil {
		return Config{}, err
	}
	declared := cmp.Or(f.Type, f.TorchType, "float32")
	weightType, ok := declaredTypes[declared]
	if !ok {
		return Config{}, fmt.Errorf("dtype %q is not supported: use float32, float16 or bfloat16 weights", declared)
	}
	rope, err := f.rope(f.Context)
	if err != nil {
		return Config{}, err
	}
	c := Config{
		Family: f.ModelType, Layers: f.Layers, Hidden: f.Hidden, Intermediate: f.Intermediate,
		QueryHeads: f.QueryHeads, KVHeads: f.KVHeads,
		HeadSize:   cmp.Or(f.HeadSize, family.headSize, f.Hidden/f.QueryHeads),
		Vocabulary: f.Vocabulary, Context: f.Context, NormEpsilon: f.NormEpsilon, Rope: rope,
		QKVBias: family.qkvBias, HeadNorm: family.headNorm, Tied: f.Tied, Type: weightType,
	}
	if err := c.CacheShape(device.F16).Check(); err != nil {
		return Config{}, fmt.Errorf("head_dim, num_attention_heads and num_key_value_heads give %w", err)
	}
	return c, nil
}

func (f configFile) checkFeatures(family family) error {
	var setting string
	switch {
	case len(f.Architectures) > 0 && !slices.ContainsFunc(f.Architectures, func(name string) bool {
		return strings.EqualFold(name, family.architecture)
	}):
		return fmt.Errorf("architectures %q are not supported: use a %s", f.Architectures, family.architecture)
	case f.Activation != "silu" && f.Activation != "swish":
		setting = fmt.Sprintf("hidden_act %q", f.Activation)
	case f.AttentionBias && !family.qkvBias: // it would put a bias on the output projection too
		setting = "attention_bias"
	case f.MLPBias:
		setting = "mlp_bias"
	case f.SlidingWindow:
		setting = "use_sliding_window"
	case slices.ContainsFunc(f.LayerTypes, func(kind string) bool { return kind != "full_attention" }):
		setting = "layer_types other than full_attention"
	default:
		return nil
	}
	return fmt.Errorf("%s is not supported: use a checkpoint without it", setting)
}

func (f configFile) checkSizes() error {
	// The limits are far above any real model, and keep products of sizes from overflowing.
	for _, size := range []struct {
		field              string
		value, step, limit int
	}{
		{"num_hidden_layers", f.Layers, 1, 1 << 12},
		{"hidden_size", f.Hidden, 32, 1 << 20},
		{"intermediate_size", f.Intermediate, 32, 1 << 20},
		{"num_attention_heads", f.QueryHeads, 1, 1 << 12},
		{"num_key_value_heads", f.KVHeads, 1, 1 << 12},
		{"vocab_size", f.Vocabulary, 1, 1 << 24},
		{"max_position_embeddings", f.Context, 1, 1 << 30},
	} {
		if size.value <= 0 || size.value > size.limit {
			return fmt.Errorf("%s is %d: it must be from 1 to %d", size.field, size.value, size.limit)
		}
		if size.value%size.step != 0 {
			return fmt.Errorf("%s is %d: it must be a multiple of %d", size.field, size.value, size.step)
		}
	}
	if f.NormEpsilon < 0 {
		return fmt.Errorf("rms_norm_eps is %g: it must not be negative", f.NormEpsilon)
	}
	return nil
}

// tokenIDs is one id, a list of ids, or null.
type tokenIDs []int32

func (ids *tokenIDs) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, (*[]int32)(ids)) == nil {
		return nil
	}
	*ids = make(tokenIDs, 1)
	return json.Unmarshal(text, &(*ids)[0])
}

// readJSON decodes a file over the defaults in v. A missing file is not an error.
func readJSON(path string, v any) (found bool, err error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if err := json.Unmarshal(text, v); err != nil {
		return false, fmt.Errorf("%s is not valid (%w): correct it or download it again", path, err)
	}
	return true, nil
}

package model

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hunch/internal/checkpoint"
	"hunch/internal/device"
)

// Config is what a model's folder says about it, apart from its weights and its tokenizer.
type Config struct {
	// Family is config.json's model_type, one of families.
	Family string

	Layers       int
	Hidden       int
	Intermediate int // of the dense MLPs; 0 if every layer has experts
	QueryHeads   int
	KVHeads      int
	HeadSize     int
	// Vocabulary is the width of the logits, which may pad the tokenizer's vocabulary.
	Vocabulary int
	// Context is the number of positions that the model is meant for, with its rope scaling.
	Context int
	// Window, if not 0, is how many of them a token attends to.
	Window int
	// Sliding is set if there are layers with a window and layers without. The other fields are then the latter's.
	Sliding Sliding
	// Recurrent is set if some layers do not attend.
	Recurrent Recurrent

	Experts     Experts
	Multipliers Multipliers
	Gate        device.Gate
	// LogitCap, if not 0, is where tanh flattens the logits.
	LogitCap float32

	NormEpsilon  float32
	Rope         Rope
	Rotated      int  // if not 0, only so many first elements of a head turn
	QKVBias      bool // the query, key and value projections have biases
	OutputBias   bool // so has attention's output projection
	Sinks        bool // each query head has a learnt score that takes attention from the keys
	ValueNorm    bool // each value head is normed, without weights
	KeysAsValues bool // the key projection also makes the values
	HeadNorm     bool // each query and key head is normed before it is rotated
	Tied         bool // the embedding table is also the head, unless the files turn out to have another
	NormsAfter   bool // norms follow their blocks, as in opt-350m
	// TableWidth, if not 0, is the width of a stored table and head that projections connect to Hidden.
	TableWidth int

	// Type is the declared type of dense weights and int4 scales. A stored tensor's own type overrides it.
	Type device.DType
	// Int4 or FP8 is set if the layers' matrices are stored so.
	Int4 *Int4
	FP8  *FP8
	// MXFP4 is set if the experts are.
	MXFP4 bool
	// These are not in the folder: the caller may set them, before it asks for sizes. WideKeys keeps the keys of an FP8
	// cache in F16, and FP8Inputs asks for FP8 arithmetic in the layers' quantised matrices.
	Quantize  Quantize
	WideKeys  bool
	FP8Inputs bool
	// share is set by Share.
	share share
	mtp   mtpSettings

	// EndIDs are the end tokens of config.json and generation_config.json together, ascending.
	EndIDs []int32
	// Sampling holds the defaults of generation_config.json.
	Sampling Sampling
}

// Multipliers are constant factors.
type Multipliers struct {
	// Block is of all that a block adds to the residual stream, and Scores of attention's, beside 1/√HeadSize.
	Embedding, Scores, Block, Logits device.Scale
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

// family reads the config.json of one model_type.
type family struct {
	class string // transformers' name of the model
	read  func(text []byte) (Config, error)
}

var families = map[string]family{
	"llama":   {"LlamaForCausalLM", llamaVariant{context: 2048}.read},
	"mistral": {"MistralForCausalLM", mistral.read},
	"qwen2":   {"Qwen2ForCausalLM", llamaVariant{context: 32768, qkvBias: true}.read},
	"qwen3":   {"Qwen3ForCausalLM", llamaVariant{context: 32768, headNorm: true, headSize: 128}.read},
	"opt":     {"OPTForCausalLM", readOPT},

	"granite":    {"GraniteForCausalLM", readGranite},
	"granitemoe": {"GraniteMoeForCausalLM", readGraniteMoE},
	"mixtral":    {"MixtralForCausalLM", readMixtral},
	"qwen3_moe":  {"Qwen3MoeForCausalLM", readQwen3MoE},

	"gemma3_text": {"Gemma3ForCausalLM", readGemma3},
	"gemma4_text": {"Gemma4ForCausalLM", readGemma4},
	"gpt_oss":     {"GptOssForCausalLM", readGPTOSS},

	"qwen3_5_text":     {"Qwen3_5ForCausalLM", qwen35Dense.read},
	"qwen3_5_moe_text": {"Qwen3_5MoeForCausalLM", qwen35MoE.read},
	"qwen3_next":       {"Qwen3NextForCausalLM", qwen3Next.read},

	"qwen3_5":     {"Qwen3_5ForConditionalGeneration", qwen35Dense.read},
	"qwen3_5_moe": {"Qwen3_5MoeForConditionalGeneration", qwen35MoE.read},
	"gemma3":      {"Gemma3ForConditionalGeneration", readGemma3},
	"gemma4":      {"Gemma4ForConditionalGeneration", readGemma4},
	"mistral3":    {"Mistral3ForConditionalGeneration", mistral.read},
	"qwen3_vl": {
		"Qwen3VLForConditionalGeneration",
		llamaVariant{context: 128000, kvHeads: 32, headNorm: true, headSize: 128, theta: 5e5}.read,
	},
}

var mistral = llamaVariant{context: 131072, kvHeads: 8, window: 4096}

// architecture is a model's diagram: what its parameters are called, and how a pass uses them.
type architecture interface {
	inventory(c Config) inventory
	pass(m *Model, rows int)
}

func (c Config) architecture() architecture {
	switch c.Family {
	case "opt":
		return opt{}
	case "gemma3", "gemma3_text":
		return gemma{normOffset: 1}
	case "gemma4", "gemma4_text":
		return gemma{scalesStream: true}
	case "qwen3_5", "qwen3_5_text", "qwen3_5_moe", "qwen3_5_moe_text", "qwen3_next":
		return qwen35{}
	}
	return llama{}
}

func (c Config) inventory() inventory {
	if c.split() {
		return c.sharedInventory()
	}
	v := c.architecture().inventory(c)
	v.addKinds(c)
	v.multimodal = textTypes[c.Family] != ""
	for i := range v.matrices {
		if m := &v.matrices[i]; !m.parts[0].vocabulary && !m.exact {
			m.toFP8, m.fp8Inputs = c.Quantize.FP8, c.FP8Inputs
		}
	}
	return v
}

// commonFields are what every config.json has, in older and newer spellings.
type commonFields struct {
	ModelType     string          `json:"model_type"`
	Architectures []string        `json:"architectures"`
	Type          string          `json:"dtype"`
	TorchType     string          `json:"torch_dtype"`
	EndIDs        tokenIDs        `json:"eos_token_id"`
	Quantization  json.RawMessage `json:"quantization_config"`
	Compression   json.RawMessage `json:"compression_config"`
}

var declaredTypes = map[string]device.DType{"float32": device.F32, "float16": device.F16, "bfloat16": device.BF16}

// ReadConfig reads config.json and, where they exist, generation_config.json and a quantiser's own file. It refuses,
// by name, any setting that would change the answer and is not supported.
func ReadConfig(dir string) (Config, error) { return Overrides{}.ReadConfig(dir) }

// ReadConfig is [ReadConfig] of the folder as the overrides change it.
func (o Overrides) ReadConfig(dir string) (Config, error) {
	path := filepath.Join(dir, "config.json")
	file, text, err := o.readCommonFields(path)
	if err != nil {
		return Config{}, err
	}
	if kind := headKind(text); kind != "" {
		return Config{}, fmt.Errorf("%s: %s heads can only draft: give this as --speculative-model, beside the model "+
			"that it was trained for", path, kind)
	}
	c, err := file.config(text)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	stored, err := readQuantisation(dir, file)
	if err != nil {
		return Config{}, err
	}
	if c.Int4, c.FP8, c.MXFP4 = stored.int4, stored.fp8, stored.mxfp4; c.MXFP4 && !c.Experts.names.woven {
		return Config{}, fmt.Errorf("%s: %w", path, refuseQuantisation(`outside gpt-oss, quant_method "mxfp4"`))
	}
	if err := c.inventory().check(); err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}

	var generation struct {
		Sampling
		EndIDs tokenIDs `json:"eos_token_id"`
	}
	generationPath := filepath.Join(cmp.Or(o.GenerationDir, dir), "generation_config.json")
	if _, err := readJSON(generationPath, &generation); err != nil {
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

func (o Overrides) readCommonFields(path string) (file commonFields, text json.RawMessage, err error) {
	if found, err := readJSON(path, &text); err != nil {
		return file, nil, err
	} else if !found {
		return file, nil, cmp.Or(checkpoint.RefuseGGUF(filepath.Dir(path)),
			fmt.Errorf("%s is missing: name a folder that holds a Hugging Face checkpoint", path))
	}
	if text, err = o.apply(text); err == nil {
		err = decode(text, &file)
	}
	if err != nil {
		return file, nil, fmt.Errorf("%s: %w", path, err)
	}
	return file, text, nil
}

func (f commonFields) config(text []byte) (Config, error) {
	family, ok := families[f.ModelType]
	if f.ModelType == speculatorType {
		return Config{}, fmt.Errorf("a model of model_type %q can only draft: give it as --speculative-model, "+
			"beside the model that it was trained for", f.ModelType)
	} else if !ok {
		return Config{}, fmt.Errorf("model_type %q is not supported: use one of %s",
			f.ModelType, strings.Join(slices.Sorted(maps.Keys(families)), ", "))
	}
	isClass := func(name string) bool { return strings.EqualFold(name, family.class) }
	if len(f.Architectures) > 0 && !slices.ContainsFunc(f.Architectures, isClass) {
		return Config{}, fmt.Errorf("architectures %q are not supported: use a %s", f.Architectures, family.class)
	}
	if setting, found := foreignFor(f.ModelType).find(text); found {
		return Config{}, unsupported(setting)
	}
	c, err := family.read(text)
	if err != nil {
		return Config{}, err
	}
	c = c.withDistinctKinds()
	c.Family = f.ModelType
	if err := c.CacheShape(device.F16).Check(); err != nil {
		return Config{}, fmt.Errorf("head_dim, num_attention_heads and num_key_value_heads give %w", err)
	}
	c.Type, err = f.weightType()
	return c, err
}

func (f commonFields) weightType() (device.DType, error) {
	declared := cmp.Or(f.Type, f.TorchType, "float32")
	if t, ok := declaredTypes[declared]; ok {
		return t, nil
	}
	return 0, fmt.Errorf("dtype %q is not supported: use float32, float16 or bfloat16 weights", declared)
}

func unsupported(setting string) error {
	return fmt.Errorf("%s is not supported: use a checkpoint without it", setting)
}

// The limits are far above any real model, and keep products of sizes from overflowing.
const (
	mostParts     = 1 << 12
	mostWidth     = 1 << 20
	mostIDs       = 1 << 24
	mostPositions = 1 << 30
)

func checkWidth(field string, value int) error {
	const step = 32
	if value%step != 0 {
		return fmt.Errorf("%s is %d: it must be a multiple of %d", field, value, step)
	}
	return checkCount(field, value, mostWidth)
}

func checkCount(field string, value, limit int) error {
	if value <= 0 || value > limit {
		return fmt.Errorf("%s is %d: it must be from 1 to %d", field, value, limit)
	}
	return nil
}

func checkFactor(field string, value float64) error {
	const most = 1e6
	if value < 1/most || value > most {
		return fmt.Errorf("%s is %g: it must be from %g to %g", field, value, 1/most, most)
	}
	return nil
}

// sizeFields are the sizes that all families spell alike.
type sizeFields struct {
	Layers     int `json:"num_hidden_layers"`
	Hidden     int `json:"hidden_size"`
	QueryHeads int `json:"num_attention_heads"`
	Vocabulary int `json:"vocab_size"`
	Context    int `json:"max_position_embeddings"`
}

func (f sizeFields) check() error {
	return cmp.Or(
		checkCount("num_hidden_layers", f.Layers, mostParts),
		checkWidth("hidden_size", f.Hidden),
		checkCount("num_attention_heads", f.QueryHeads, mostParts),
		checkCount("vocab_size", f.Vocabulary, mostIDs),
		checkCount("max_position_embeddings", f.Context, mostPositions),
	)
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

// decode reads a part of a file over the defaults in v.
func decode(text []byte, v any) error {
	if err := json.Unmarshal(text, v); err != nil {
		return fmt.Errorf("a field is not valid (%w): correct it or download the file again", err)
	}
	return nil
}

package modeltest

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"math/bits"
	"slices"

	"github.com/x448/float16"

	"hunch/internal/device"
)

// shape is the part of config.json that decides the tensors. It is read apart from the code under test.
type shape struct {
	Family       string  `json:"model_type"`
	Layers       int     `json:"num_hidden_layers"`
	Hidden       int     `json:"hidden_size"`
	Intermediate int     `json:"intermediate_size"`
	QueryHeads   int     `json:"num_attention_heads"`
	KVHeads      int     `json:"num_key_value_heads"`
	HeadSize     int     `json:"head_dim"`
	Vocabulary   int     `json:"vocab_size"`
	Tied         bool    `json:"tie_word_embeddings"`
	Type         string  `json:"dtype"`
	TorchType    string  `json:"torch_dtype"`
	Packing      packing `json:"quantization_config"`

	Experts      int   `json:"num_experts"`
	LocalExperts int   `json:"num_local_experts"`
	ExpertWidth  int   `json:"moe_intermediate_size"`
	DenseLayers  []int `json:"mlp_only_layers"`

	// Gemma 4's
	FullHeadSize int  `json:"global_head_dim"`
	FullKVHeads  int  `json:"num_global_key_value_heads"`
	KeysAsValues bool `json:"attention_k_eq_v"`

	// Qwen3.5's
	Period      int `json:"full_attention_interval"`
	KeyHeads    int `json:"linear_num_key_heads"`
	ValueHeads  int `json:"linear_num_value_heads"`
	StateHead   int `json:"linear_key_head_dim"`
	Taps        int `json:"linear_conv_kernel_dim"`
	SharedWidth int `json:"shared_expert_intermediate_size"`

	// OPT's
	Context     int  `json:"max_position_embeddings"`
	Inner       int  `json:"ffn_dim"`
	TableWidth  int  `json:"word_embed_proj_dim"`
	NormsBefore bool `json:"do_layer_norm_before"`
}

// generator makes every value a small integer times a power of two, so no language rounds it.
type generator struct {
	shape
	seed uint64
	made map[string]Tensor
}

func (g generator) tensors() map[string]Tensor {
	g.made = map[string]Tensor{}
	g.Type = map[string]string{"float32": "F32", "float16": "F16", "bfloat16": "BF16"}[cmp.Or(g.Type, g.TorchType)]
	g.HeadSize = cmp.Or(g.HeadSize, g.Hidden/g.QueryHeads)
	switch g.Family {
	case "opt":
		g.opt()
		return g.made
	case "gemma3_text", "gemma4_text":
		g.gemma()
		return g.made
	case "qwen3_5_text", "qwen3_5_moe_text", "qwen3_next":
		g.qwen35()
		return g.made
	}

	g.uniform("model.embed_tokens.weight", 0, g.Vocabulary, g.Hidden)
	for i := range g.Layers {
		g.layer(i)
	}
	// Mixed signs keep a tied head from always predicting the token that it was given.
	g.uniform("model.norm.weight", -1, g.Hidden)
	if g.Packing.packsHead() {
		g.linear("lm_head", g.Hidden, g.Vocabulary, 0)
	} else if !g.Tied {
		g.uniform("lm_head.weight", 0, g.Vocabulary, g.Hidden)
	}
	return g.made
}

func (g generator) opt() {
	const decoder = "model.decoder."
	g.uniform(decoder+"embed_tokens.weight", 0, g.Vocabulary, g.TableWidth)
	g.uniform(decoder+"embed_positions.weight", 0, g.Context+2, g.Hidden)
	if g.TableWidth != g.Hidden {
		g.uniform(decoder+"project_in.weight", exponentFor(g.TableWidth), g.Hidden, g.TableWidth)
		g.uniform(decoder+"project_out.weight", exponentFor(g.Hidden), g.TableWidth, g.Hidden)
	}
	if g.NormsBefore {
		g.uniform(decoder+"final_layer_norm.weight", -1, g.Hidden)
		g.uniform(decoder+"final_layer_norm.bias", -2, g.Hidden)
	}
	for i := range g.Layers {
		prefix, fading := fmt.Sprintf(decoder+"layers.%d.", i), -min(i, 2)
		linear := func(module string, in, out, gain int) {
			g.linear(prefix+module, in, out, gain)
			g.uniform(prefix+module+".bias", -2, out)
		}
		linear("self_attn.q_proj", g.Hidden, g.Hidden, 1)
		linear("self_attn.k_proj", g.Hidden, g.Hidden, 1)
		linear("self_attn.v_proj", g.Hidden, g.Hidden, 0)
		linear("self_attn.out_proj", g.Hidden, g.Hidden, 1+fading)
		linear("fc1", g.Hidden, g.Inner, 1)
		linear("fc2", g.Inner, g.Hidden, fading)
		g.uniform(prefix+"self_attn.q_proj.bias", 0, g.Hidden)
		g.keyBias(prefix+"self_attn.k_proj.bias", g.Hidden)
		for _, norm := range []string{"self_attn_layer_norm", "final_layer_norm"} {
			g.norm(prefix+norm+".weight", g.Hidden)
			g.uniform(prefix+norm+".bias", -2, g.Hidden)
		}
	}
}

func (g generator) layer(i int) {
	prefix := fmt.Sprintf("model.layers.%d.", i)
	attention := prefix + "self_attn."
	queries, keys := g.QueryHeads*g.HeadSize, g.KVHeads*g.HeadSize
	fading := -min(i, 2) // later layers add less, so that a shallower model is a fair draft

	g.norm(prefix+"input_layernorm.weight", g.Hidden)
	g.linear(attention+"q_proj", g.Hidden, queries, 1) // doubled, for attention that is far from uniform
	g.linear(attention+"k_proj", g.Hidden, keys, 1)
	g.linear(attention+"v_proj", g.Hidden, keys, 0)
	g.linear(attention+"o_proj", queries, g.Hidden, 1+fading)
	g.norm(prefix+"post_attention_layernorm.weight", g.Hidden)
	if g.Experts+g.LocalExperts > 0 && !slices.Contains(g.DenseLayers, i) {
		g.experts(prefix, fading)
	} else {
		g.mlp(prefix+"mlp.", g.Intermediate, fading)
	}
	if g.Packing.Cache != nil {
		g.cacheScale(attention, "k")
		g.cacheScale(attention, "v")
	}
	switch g.Family {
	case "gpt_oss":
		g.uniform(attention+"sinks", 3, g.QueryHeads)
		for module, size := range map[string]int{"q": queries, "k": keys, "v": keys, "o": g.Hidden} {
			g.uniform(attention+module+"_proj.bias", -2, size)
		}
	case "qwen2":
		g.uniform(attention+"q_proj.bias", 0, queries)
		g.keyBias(attention+"k_proj.bias", keys)
		g.uniform(attention+"v_proj.bias", -2, keys)
	case "qwen3", "qwen3_moe":
		g.norm(attention+"q_norm.weight", g.HeadSize)
		g.norm(attention+"k_norm.weight", g.HeadSize)
	}
}

func (g generator) mlp(prefix string, width, fading int) {
	g.linear(prefix+"gate_proj", g.Hidden, width, 1)
	g.linear(prefix+"up_proj", g.Hidden, width, 0)
	g.linear(prefix+"down_proj", width, g.Hidden, fading)
}

func (g generator) cacheScale(attention, kind string) {
	name := attention + kind + "_scale"
	value := func(int) float64 { return math.Ldexp(float64(64+g.stream(name)(0, 6)), -14) }
	if g.Packing.Method == "modelopt" {
		g.inSingles().floats(attention+kind+"_proj."+kind+"_scale", []int{}, value)
	} else {
		g.floats(name, []int{1}, value)
	}
}

// stream returns a tensor's random numbers: draw(i, n) is element i, below 2ⁿ.
func (g generator) stream(name string) (draw func(i, n int) int) {
	noise := device.Noise(g.seed<<32 | uint64(crc32.ChecksumIEEE([]byte(name))))
	return func(i, n int) int { return int(noise.With(uint64(i)) >> (64 - n)) }
}

// signed returns a tensor's values in [-1, 1), with nearly as many bits as its type holds.
func (g generator) signed(name string) func(i int) float64 {
	draw, precision := g.stream(name), map[string]int{"F32": 20, "F16": 10, "BF16": 7}[g.Type]
	return func(i int) float64 { return math.Ldexp(float64(draw(i, precision+1)), -precision) - 1 }
}

func (g generator) uniform(name string, exponent int, dims ...int) {
	value := g.signed(name)
	g.floats(name, dims, func(i int) float64 { return math.Ldexp(value(i), exponent) })
}

func (g generator) norm(name string, size int) { g.scaledNorm(name, size, 0, 0) }

// scaledNorm has values near 2^exponent, less an offset.
func (g generator) scaledNorm(name string, size, exponent int, offset float64) {
	draw := g.stream(name)
	g.floats(name, []int{size}, func(i int) float64 {
		return math.Ldexp(0.5+float64(draw(i, 6))/64, exponent) - offset
	})
}

// keyBias reaches 256 on the four pairs of each head that rotate slowest, which e4m3 keys would not survive.
func (g generator) keyBias(name string, size int) {
	value, pairs := g.signed(name), g.HeadSize/2
	g.floats(name, []int{size}, func(i int) float64 {
		if i%pairs >= pairs-4 {
			return 256 * value(i)
		}
		return value(i)
	})
}

// exponentFor keeps the outputs of a module about as large as its inputs.
func exponentFor(inputs int) int { return -(bits.Len(uint(inputs)) - 1) / 2 }

// linear makes a module whose outputs are about 2^gain times the size of its inputs.
func (g generator) linear(module string, in, out, gain int) {
	switch exponent := gain + exponentFor(in); {
	case !g.Packing.packs(module):
		g.uniform(module+".weight", exponent, out, in)
	case g.Packing.isFP8():
		g.packFP8(module, in, out, exponent)
	default:
		g.pack(g.quantised(module, in, out, exponent))
	}
}

func (g generator) floats(name string, dims []int, value func(i int) float64) {
	count := 1
	for _, n := range dims {
		count *= n
	}
	data := make([]byte, 0, 4*count)
	for i := range count {
		switch x := float32(value(i)); g.Type {
		case "F32":
			data = binary.LittleEndian.AppendUint32(data, math.Float32bits(x))
		case "F16":
			data = binary.LittleEndian.AppendUint16(data, float16.Fromfloat32(x).Bits())
		default:
			data = binary.LittleEndian.AppendUint16(data, uint16(math.Float32bits(x)>>16))
		}
	}
	g.made[name] = Tensor{Type: g.Type, Shape: dims, Data: data}
}

package modeltest

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/x448/float16"

	"hunch/internal/device"
)

// shape is the part of config.json that decides the tensors. It is read apart from the code under test.
type shape struct {
	Family       string `json:"model_type"`
	Layers       int    `json:"num_hidden_layers"`
	Hidden       int    `json:"hidden_size"`
	Intermediate int    `json:"intermediate_size"`
	QueryHeads   int    `json:"num_attention_heads"`
	KVHeads      int    `json:"num_key_value_heads"`
	HeadSize     int    `json:"head_dim"`
	Vocabulary   int    `json:"vocab_size"`
	Tied         bool   `json:"tie_word_embeddings"`
	Type         string `json:"dtype"`
	TorchType    string `json:"torch_dtype"`
	AWQ          struct {
		Group int      `json:"group_size"`
		Dense []string `json:"modules_to_not_convert"`
	} `json:"quantization_config"`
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

	g.uniform("model.embed_tokens.weight", 0, g.Vocabulary, g.Hidden)
	for i := range g.Layers {
		g.layer(i)
	}
	// Mixed signs keep a tied head from always predicting the token that it was given.
	g.uniform("model.norm.weight", -1, g.Hidden)
	if !g.Tied {
		g.uniform("lm_head.weight", 0, g.Vocabulary, g.Hidden)
	}
	return g.made
}

func (g generator) layer(i int) {
	prefix := fmt.Sprintf("model.layers.%d.", i)
	attention, mlp := prefix+"self_attn.", prefix+"mlp."
	queries, keys := g.QueryHeads*g.HeadSize, g.KVHeads*g.HeadSize
	fading := -min(i, 2) // later layers add less, so that a shallower model is a fair draft

	g.norm(prefix+"input_layernorm.weight", g.Hidden)
	g.linear(attention+"q_proj", g.Hidden, queries, 1) // doubled, for attention that is far from uniform
	g.linear(attention+"k_proj", g.Hidden, keys, 1)
	g.linear(attention+"v_proj", g.Hidden, keys, 0)
	g.linear(attention+"o_proj", queries, g.Hidden, 1+fading)
	g.norm(prefix+"post_attention_layernorm.weight", g.Hidden)
	g.linear(mlp+"gate_proj", g.Hidden, g.Intermediate, 1)
	g.linear(mlp+"up_proj", g.Hidden, g.Intermediate, 0)
	g.linear(mlp+"down_proj", g.Intermediate, g.Hidden, fading)
	switch g.Family {
	case "qwen2":
		g.uniform(attention+"q_proj.bias", 0, queries)
		g.keyBias(attention+"k_proj.bias", keys)
		g.uniform(attention+"v_proj.bias", -2, keys)
	case "qwen3":
		g.norm(attention+"q_norm.weight", g.HeadSize)
		g.norm(attention+"k_norm.weight", g.HeadSize)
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

func (g generator) norm(name string, size int) {
	draw := g.stream(name)
	g.floats(name, []int{size}, func(i int) float64 { return 0.5 + float64(draw(i, 6))/64 })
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

// linear makes a module whose outputs are about 2^gain times the size of its inputs.
func (g generator) linear(module string, in, out, gain int) {
	exponent := gain - (bits.Len(uint(in))-1)/2
	dense := slices.ContainsFunc(g.AWQ.Dense, func(part string) bool { return strings.Contains(module, part) })
	if g.AWQ.Group == 0 || dense {
		g.uniform(module+".weight", exponent, out, in)
		return
	}
	groups := 1
	if g.AWQ.Group > 0 {
		groups = in / g.AWQ.Group
	}
	weight, zero, scale := g.stream(module+".qweight"), g.stream(module+".qzeros"), g.stream(module+".scales")
	g.nibbles(module+".qweight", in, out, func(i int) int { return weight(i, 4) })
	g.nibbles(module+".qzeros", groups, out, func(i int) int { return 4 + zero(i, 3) })
	g.floats(module+".scales", []int{groups, out}, func(i int) float64 {
		return math.Ldexp(float64(64+scale(i, 6)), exponent-10)
	})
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

func (g generator) nibbles(name string, rows, columns int, value func(i int) int) {
	var data []byte
	for first := 0; first < rows*columns; first += 8 {
		var word uint32
		for nibble, column := range [8]int{0, 2, 4, 6, 1, 3, 5, 7} {
			word |= uint32(value(first+column)) << (4 * nibble)
		}
		data = binary.LittleEndian.AppendUint32(data, word)
	}
	g.made[name] = Tensor{Type: "I32", Shape: []int{rows, columns / 8}, Data: data}
}

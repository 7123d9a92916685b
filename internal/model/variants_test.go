package model

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/x448/float16"

	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

// Each variant is one that transformers or its quantiser reads as it does the plain checkpoint, but for the scales.
func TestVariantsGiveTheSameLogits(t *testing.T) {
	tied, untied := object{"tie_word_embeddings": true}, object{"tie_word_embeddings": false}
	wideHead := func(all tensors) { all["lm_head.weight"] = widened(all["lm_head.weight"], device.BF16) }
	eights := func(all tensors) {
		for name, tensor := range all {
			if strings.HasSuffix(name, ".qzeros") {
				copy(tensor.Data, slices.Repeat([]byte{0x88}, len(tensor.Data)))
			}
		}
	}
	twoKeyHeads := object{"num_key_value_heads": 2}
	for name, c := range map[string]struct {
		model          string
		plain, variant modeltest.Options
	}{
		"tied, with a head of its own":        {model: "llama", variant: modeltest.Options{Config: tied}},
		"tied, with a packed head of its own": {model: "llama-gptq-ordered", variant: modeltest.Options{Config: tied}},
		"tied, with a head of its own in another type": {
			model: "llama-tied", plain: modeltest.Options{Shape: untied, Edit: wideHead},
			variant: modeltest.Options{Shape: untied, Edit: wideHead, Config: tied},
		},
		"GPTQModel's symmetric AWQ": {
			model: "llama-awq32", plain: modeltest.Options{Edit: eights},
			variant: modeltest.Options{Edit: eights, Config: object{"quantization_config": object{
				"method": "awq", "quant_method": "awq", "bits": 4, "group_size": 32, "zero_point": false,
				"format": "gemm", "checkpoint_format": "gemm", "version": "gemm", "desc_act": false, "lm_head": false,
				"pack_dtype": "int32", "meta": object{"quantizer": []string{"gptqmodel:5.0.0"}},
			}}},
		},
		"scales for each head, of which the largest counts": {
			model: "llama-compressed-scales", plain: modeltest.Options{Shape: twoKeyHeads},
			variant: modeltest.Options{Shape: twoKeyHeads, Edit: scalesForTwoHeads},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var logits [2][][]float32
			for i, opts := range []modeltest.Options{c.plain, c.variant} {
				t.Run("", func(t *testing.T) {
					r := openRig(t, modeltest.Write(t, c.model, opts), rigOptions{rows: 8})
					logits[i] = r.allLogits(device.FP8, sampleText(8))
				})
			}
			if !reflect.DeepEqual(logits[0], logits[1]) {
				t.Error("the logits differ from the plain checkpoint's")
			}
		})
	}
}

// scalesForTwoHeads gives the tensors of compressed-tensors' strategy attn_head.
func scalesForTwoHeads(all tensors) {
	for layer := range modeltest.Layers {
		prefix, shape := fmt.Sprintf("model.layers.%d.self_attn.", layer), []int{2, 1, 1}
		all[prefix+"q_scale"] = all[prefix+"k_scale"]
		for _, name := range []string{prefix + "q", prefix + "k", prefix + "v"} {
			largest := all[name+"_scale"].Data
			half := float16.Fromfloat32(floatAt(largest, device.F16, 0) / 2)
			data := append(binary.LittleEndian.AppendUint16(nil, half.Bits()), largest...)
			all[name+"_scale"] = modeltest.Tensor{Type: "F16", Shape: shape, Data: data}
			all[name+"_zero_point"] = modeltest.Tensor{Type: "F16", Shape: shape, Data: make([]byte, len(data))}
		}
	}
}

func TestEqualHeadOfAnotherTypeStaysTied(t *testing.T) {
	dir := modeltest.Write(t, "llama-tied", modeltest.Options{Edit: func(all tensors) {
		all["lm_head.weight"] = widened(all["model.embed_tokens.weight"], device.BF16)
	}})
	if !openRig(t, dir, rigOptions{rows: 1}).Config().Tied {
		t.Error("the table was loaded twice")
	}
}

func widened(stored modeltest.Tensor, from device.DType) modeltest.Tensor {
	wide := modeltest.Tensor{Type: "F32", Shape: stored.Shape}
	for i := range len(stored.Data) / from.Size() {
		wide.Data = binary.LittleEndian.AppendUint32(wide.Data, math.Float32bits(floatAt(stored.Data, from, i)))
	}
	return wide
}

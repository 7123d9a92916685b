package model

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"hunch/internal/checkpoint"
	"hunch/internal/device"
	"hunch/internal/model/modeltest"
)

type tensors = map[string]modeltest.Tensor

// countingDevice adds up what is allocated through it.
type countingDevice struct {
	device.Device
	bytes int64
}

func (d *countingDevice) Alloc(bytes int64) (device.Buffer, error) {
	d.bytes += bytes
	return d.Device.Alloc(bytes)
}

func (d *countingDevice) NewMatrix(parts ...device.HostMatrix) (device.Matrix, error) {
	return d.count(d.Device.NewMatrix(parts...))
}

func (d *countingDevice) NewGatedMatrix(gate, up device.HostMatrix) (device.Matrix, error) {
	return d.count(d.Device.NewGatedMatrix(gate, up))
}

func (d *countingDevice) NewStack(s device.StackShape) (device.Stack, error) {
	d.bytes += d.StackBytes(s)
	return d.Device.NewStack(s)
}

func (d *countingDevice) count(m device.Matrix, err error) (device.Matrix, error) {
	if err == nil {
		d.bytes += d.MatrixBytes(m.Shape())
	}
	return m, err
}

// reservedDevice has room for any tiny model.
func reservedDevice(t *testing.T) device.Device {
	t.Helper()
	dev := modeltest.OpenDevice(t)
	limits := device.Limits{Rows: 64, Blocks: 1, LogitRows: 1, Width: 1024, Vocabulary: 320, QueryWidth: 512}
	limits.ReorderedWidth = limits.Width
	if err := dev.Reserve(limits); err != nil {
		t.Fatal(err)
	}
	return dev
}

func TestLoadTakesWhatThePlanSays(t *testing.T) {
	const rows = 21
	opened := reservedDevice(t)
	for _, name := range modeltest.Names() {
		dir := modeltest.Write(t, name, modeltest.Options{})
		c := must(ReadConfig(dir))(t)
		for i, source := range []Source{Checkpoint(dir), Dummy(1), Checkpoint(dir), Dummy(1)} {
			c.Quantize = Quantize{Layers: i >= 2, Head: i >= 2}
			dev, left := &countingDevice{Device: opened}, int64(1<<62)
			must(Load(t.Context(), dev, c, source, Options{MaxRows: rows, Progress: func(done, total int64) {
				if total-done >= left {
					t.Errorf("%s: progress stalls at %d of %d", name, done, total)
				}
				left = total - done
			}}))(t)
			plan := c.WeightBytes(dev) + c.ActivationBytes(dev.Info(), rows)
			// Only these files say that their routers are packed, so the plan has room for dense ones.
			if name == "qwen3-moe-gptq-ordered" && source == Checkpoint(dir) {
				dense := device.MatrixShape{In: c.Hidden, Out: c.Experts.Count, Type: c.Type}
				packed := dense
				packed.Group, packed.Reordered = c.Int4.Group, true
				plan -= int64(c.Layers) * (dev.MatrixBytes(dense) - dev.MatrixBytes(packed))
			}
			if dev.bytes != plan || left != 0 {
				t.Errorf("%s: took %d bytes of a planned %d, and progress ends %d short", name, dev.bytes, plan, left)
			}
		}
	}
}

func TestLoadNamesWhatDoesNotMatch(t *testing.T) {
	const layer, ordered, scaled = "model.layers.2.", "llama-gptq-ordered", "llama-compressed-scales"
	unordered := object{"quant_method": "gptq", "group_size": 32, "lm_head": true}
	remove := func(name string) func(tensors) { return func(all tensors) { delete(all, name) } }
	alias := func(name, other string) func(tensors) { return func(all tensors) { all[name] = all[other] } }
	retype := func(name, to string) func(tensors) {
		return func(all tensors) {
			all[name] = modeltest.Tensor{Type: to, Shape: all[name].Shape, Data: all[name].Data}
		}
	}
	opened := reservedDevice(t)
	for _, c := range []struct {
		model, want string
		edit        func(tensors)
		config      object
	}{
		{"llama", "lacks tensor " + layer + "mlp.up_proj.weight", remove(layer + "mlp.up_proj.weight"), nil},
		{"llama", "lacks tensor lm_head.weight", remove("lm_head.weight"), nil},
		{"qwen2", "lacks tensor " + layer + "self_attn.k_proj.bias", remove(layer + "self_attn.k_proj.bias"), nil},
		{"llama-awq32", "lacks tensor " + layer + "mlp.up_proj.qzeros", remove(layer + "mlp.up_proj.qzeros"), nil},
		{"llama", "unexpected tensor lm_head.bias", alias("lm_head.bias", "model.norm.weight"), nil},
		{"llama", "unexpected tensor " + layer, nil, object{"num_hidden_layers": 2}},
		{"llama", "model.embed_tokens.weight has shape [320 128], not [300 128]", nil, object{"vocab_size": 300}},
		{"llama", "model.norm.weight has shape", alias("model.norm.weight", "lm_head.weight"), nil},
		{"llama", "model.norm.weight has type I32", retype("model.norm.weight", "I32"), nil},
		{"llama-awq32", "up_proj.qweight has type F32", retype(layer+"mlp.up_proj.qweight", "F32"), nil},
		{"qwen2", layer + "self_attn.v_proj is bf16", retype(layer+"self_attn.v_proj.weight", "BF16"), nil},
		{"llama-awq32", "q_proj.qzeros has shape", nil, object{"quantization_config": object{"group_size": -1}}},
		{"llama-awq32", "lacks tensor model.layers.0.self_attn.q_proj.weight", nil, object{"quantization_config": nil}},
		{"llama-awq128", "lacks tensor model.layers.1.", nil, object{"quantization_config": object{"bits": 4}}},
		{ordered, "lacks tensor " + layer + "mlp.down_proj.g_idx", remove(layer + "mlp.down_proj.g_idx"), nil},
		{ordered, "set desc_act", nil, object{"quantization_config": unordered}},
		{ordered, "group their inputs differently", alias(layer+"mlp.up_proj.g_idx", "lm_head.g_idx"), nil},
		{ordered, "does not make groups of 32", func(all tensors) { clear(all["lm_head.g_idx"].Data) }, nil},
		{ordered, "unexpected tensor lm_head.bias", alias("lm_head.bias", "model.norm.weight"), nil},
		{scaled, "k_scale is not one positive", func(all tensors) { clear(all[layer+"self_attn.k_scale"].Data) }, nil},
		{scaled, "v_scale is not one positive", alias(layer+"self_attn.v_scale", "model.norm.weight"), nil},
		{"opt", "embed_positions.weight has shape [2050 160]", nil, object{"max_position_embeddings": 1024}},
	} {
		dir := modeltest.Write(t, c.model, modeltest.Options{Edit: c.edit, Config: c.config})
		dev := &countingDevice{Device: opened}
		_, err := Load(t.Context(), dev, must(ReadConfig(dir))(t), Checkpoint(dir), Options{MaxRows: 1})
		wantError(t, err, dir, c.want)
		if dev.bytes != 0 {
			t.Errorf("%q was found only after %d bytes were loaded", c.want, dev.bytes)
		}
	}
}

func TestLoadTakesOtherSpellingsOfACheckpoint(t *testing.T) {
	const table, head = "model.embed_tokens.weight", "lm_head.weight"
	text := sampleText(8)
	for name, c := range map[string]struct {
		model string
		opts  modeltest.Options
	}{
		"tied head stored too": {"llama-tied", modeltest.Options{Edit: func(all tensors) { all[head] = all[table] }}},
		"tied head stored alone": {"llama-tied", modeltest.Options{Edit: func(all tensors) {
			all[head] = all[table]
			delete(all, table)
		}}},
		"stored frequencies": {"llama", modeltest.Options{Edit: func(all tensors) {
			all["model.layers.0.self_attn.rotary_emb.inv_freq"] = all["model.norm.weight"]
		}}},
		"saved without a head": {"opt", modeltest.Options{Edit: func(all tensors) {
			for _, name := range slices.Collect(maps.Keys(all)) {
				all[strings.TrimPrefix(name, "model.")] = all[name]
				delete(all, name)
			}
		}}},
		"a bias of zeros": {"llama-gptq-ordered", modeltest.Options{Edit: func(all tensors) {
			all["lm_head.bias"] = modeltest.Tensor{Type: "F16", Shape: []int{320}, Data: make([]byte, 640)}
		}}},
		"activation order that changed nothing": {"qwen2-gptq-v2", modeltest.Options{Config: object{
			"quantization_config": object{"quant_method": "gptq", "format": "gptq_v2", "desc_act": true},
		}}},
		"wrong declared type": {"qwen2", modeltest.Options{Config: object{"torch_dtype": "float32"}}},
		"exempt but quantised": {"llama-awq128", modeltest.Options{Config: object{
			"quantization_config": object{"modules_to_not_convert": []string{"layers"}},
		}}},
	} {
		var logits [][][]float32
		for _, opts := range []modeltest.Options{{}, c.opts} {
			t.Run(name, func(t *testing.T) {
				r := openRig(t, modeltest.Write(t, c.model, opts), rigOptions{rows: len(text)})
				logits = append(logits, r.allLogits(device.F16, text))
			})
		}
		if len(logits) != 2 || !reflect.DeepEqual(logits[0], logits[1]) {
			t.Errorf("%s: the logits differ from the plain checkpoint's", name)
		}
	}
}

func TestLoadStopsWhenCancelled(t *testing.T) {
	c := must(ReadConfig(configFolder(t, nil)))(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	matrices := 0
	_, err := Load(ctx, reservedDevice(t), c, Dummy(1), Options{MaxRows: 1, Progress: func(_, _ int64) {
		matrices++
		cancel()
	}})
	if !errors.Is(err, context.Canceled) || matrices != 1 {
		t.Errorf("got error %v after %d matrices, want cancellation after 1", err, matrices)
	}
}

// weightAt decodes the weight from one input to one output, as the seam describes it.
func weightAt(m device.HostMatrix, in, out int) float32 {
	if m.Type == device.FP8 {
		return fp8At(m.Weights[out*m.In+in]) * floatAt(m.Scales, device.F32, in/m.Group*m.Out+out)
	}
	if !m.Int4() {
		return floatAt(m.Weights, m.Type, out*m.In+in)
	}
	nibble := func(data []byte, row int) float32 {
		i := row*m.Out + out/8*8 + out%8/2 + out%2*4
		return float32(data[i/2] >> (i % 2 * 4) & 15)
	}
	group := in / m.Group
	return (nibble(m.Weights, in) - nibble(m.Zeros, group)) * floatAt(m.Scales, m.Type, group*m.Out+out)
}

func TestRanksReadTheirShares(t *testing.T) {
	widening := regexp.MustCompile(`([qkv]_proj|fc1)\.bias`)
	// Each model's modules are those that can be halved without cutting a group.
	for name, modules := range map[string]string{
		"llama": "", "qwen2": "self_attn", "llama-awq128": "self_attn", "qwen3-awq-ungrouped": "self_attn",
		"qwen2-gptq-v2": "", "llama-gptq-ordered": "q_proj", "llama-compressed-scales": "mlp",
		"opt-projected-awq": "fc", "qwen3-fp8-blocks": "", "qwen2-compressed-fp8-channels": "", "llama-modelopt": "",
	} {
		dir := modeltest.Write(t, name, modeltest.Options{})
		v := must(ReadConfig(dir))(t).inventory()
		r := must(Checkpoint(dir).open(v))(t)
		defer r.close()
		for _, shard := range []checkpoint.Shard{{Rank: 0, Size: 2}, {Rank: 1, Size: 2}} {
			for _, m := range v.matrices {
				for _, part := range m.parts {
					if strings.Contains(part.module, modules) {
						checkMatrixShare(t, r, part, shard)
					}
				}
			}
			for _, vector := range v.vectors {
				for _, part := range vector.parts {
					want := must(r.vector(part, checkpoint.Shard{Size: 1}))(t)
					if widening.MatchString(part.tensor) {
						want = want[shard.Rank*len(want)/2:][:len(want)/2]
					}
					if got := must(r.vector(part, shard))(t); !reflect.DeepEqual(got, want) {
						t.Errorf("%s: rank %d has the wrong part of %s", name, shard.Rank, part.tensor)
					}
				}
			}
		}
	}
}

func checkMatrixShare(t *testing.T, r reader, part matrixPart, shard checkpoint.Shard) {
	t.Helper()
	whole, share := must(r.matrix(part, checkpoint.Shard{Size: 1}))(t)[0], must(r.matrix(part, shard))(t)[0]
	ins, outs := whole.In, whole.Out
	switch part.module[strings.LastIndex(part.module, ".")+1:] {
	case "embed_tokens":
	case "o_proj", "down_proj", "fc2":
		ins /= shard.Size
	default:
		outs /= shard.Size
	}
	if err := share.Check(); err != nil || share.In != ins || share.Out != outs {
		t.Fatalf("%s: the share has shape %+v (%v), want %d by %d", part.module, share.MatrixShape, err, ins, outs)
	}
	firstIn, firstOut := shard.Rank*ins%whole.In, shard.Rank*outs%whole.Out
	for in := range ins {
		for out := range outs {
			if weightAt(share, in, out) != weightAt(whole, firstIn+in, firstOut+out) {
				t.Fatalf("%s: rank %d is wrong from input %d to output %d", part.module, shard.Rank, in, out)
			}
		}
	}
}

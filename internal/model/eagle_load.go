package model

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"hunch/internal/checkpoint"
	"hunch/internal/device"
)

type eagleWeights struct {
	layer
	// keys is the key and value outputs of layer.qkv again, which is all that most tokens need of it.
	table, fuse, keys, head       device.Matrix
	tapNorms                      []device.Norm
	tokenNorm, stateNorm, endNorm device.Norm
	frequencies                   device.Buffer
	// columns is the head's output for each of the target's ids, or -1. It is nil if they are the same.
	columns device.Buffer
}

const eagleTable = "embed_tokens"

func (c EagleConfig) inventory(w *eagleWeights) inventory {
	v := inventory{spare: []string{"d2t", "t2d"}}
	attention, mlp, quantize := c.layerPrefix+"self_attn.", c.layerPrefix+"mlp.", c.Quantize.Layers
	linear := func(module string, in, out int) matrixPart { return c.linear(module, in, out, replicated) }
	vocabulary := func(module string, ids int) matrixPart {
		part := linear(module, c.Hidden, ids)
		part.vocabulary = true
		return part
	}
	if c.ownTable {
		v.addMatrix(&w.table, false, vocabulary(eagleTable, c.Vocabulary))
	}
	w.tapNorms = make([]device.Norm, len(c.Taps))
	for i := 0; c.NormsTaps && i < len(c.Taps); i++ {
		v.addNorm(&w.tapNorms[i], fmt.Sprint("fc_norm.", i), c.TargetHidden, c.NormEpsilon)
	}
	v.addMatrix(&w.fuse, quantize, linear("fc", len(c.Taps)*c.TargetHidden, c.Hidden))

	v.addNorm(&w.tokenNorm, c.layerPrefix+"input_layernorm", c.Hidden, c.NormEpsilon)
	v.addNorm(&w.stateNorm, c.layerPrefix+"hidden_norm", c.Hidden, c.NormEpsilon)
	queries := linear(attention+"q_proj", 2*c.Hidden, c.QueryHeads*c.HeadSize)
	keys := linear(attention+"k_proj", 2*c.Hidden, c.KVHeads*c.HeadSize)
	values := linear(attention+"v_proj", 2*c.Hidden, c.KVHeads*c.HeadSize)
	v.addMatrix(&w.qkv, quantize, queries, keys, values)
	v.addMatrix(&w.keys, quantize, keys, values)
	if c.HeadNorm {
		v.addNorm(&w.queryNorm, attention+"q_norm", c.HeadSize, c.NormEpsilon)
		v.addNorm(&w.keyNorm, attention+"k_norm", c.HeadSize, c.NormEpsilon)
	}
	v.addMatrix(&w.output, quantize, linear(attention+"o_proj", queries.Out, c.Hidden))

	v.addNorm(&w.mlpNorm, c.layerPrefix+"post_attention_layernorm", c.Hidden, c.NormEpsilon)
	v.addMatrix(&w.up, quantize,
		linear(mlp+"gate_proj", c.Hidden, c.Intermediate), linear(mlp+"up_proj", c.Hidden, c.Intermediate))
	v.matrices[len(v.matrices)-1].gated = true
	v.addMatrix(&w.down, quantize, linear(mlp+"down_proj", c.Intermediate, c.Hidden))
	v.addNorm(&w.endNorm, "norm", c.Hidden, c.NormEpsilon)
	v.addMatrix(&w.head, c.Quantize.Head, vocabulary(headModule, c.Drafted))
	return v
}

// eagleActivations are the buffers of both kinds of pass.
type eagleActivations struct {
	// These have a row for each of the target's.
	ids      device.Buffer // int32
	tapped   device.Buffer // Taps.Out
	fused    device.Buffer // F32 [rows, hidden]
	embedded device.Buffer // F32 [rows, hidden]
	joined   device.Buffer // [rows, 2, hidden]
	// These have one for each sequence.
	activations
	logits device.Buffer // F32 [sequences, drafted], if the vocabulary is reduced
}

func (a *eagleActivations) buffers(c EagleConfig, info device.Info, maxRows, sequences int) []sizedBuffer {
	rows := int64(Bucket(maxRows, info.GraphRows))
	size := func(width int, t device.DType) int64 { return rows * int64(width*t.Size()) }
	all := append(a.activations.buffers(c.Config, info, sequences),
		sizedBuffer{&a.ids, 4 * rows},
		sizedBuffer{&a.tapped, size(len(c.Taps)*c.TargetHidden, info.Activation)},
		sizedBuffer{&a.fused, size(c.Hidden, device.F32)},
		sizedBuffer{&a.embedded, size(c.Hidden, device.F32)},
		sizedBuffer{&a.joined, size(2*c.Hidden, info.Activation)})
	if c.reduced() {
		all = append(all, sizedBuffer{&a.logits, device.LogitBytes(c.Drafted, sequences)})
	}
	return all
}

// LoadEagle is [Load] for a head that drafts for up to so many sequences. Options.MaxRows is the target's. It allocates
// the footprint, give or take an embedding table where the files depart from their layout's habit.
func LoadEagle(
	ctx context.Context, dev device.Device, c EagleConfig, source Source, opts Options, sequences int,
) (_ *Eagle, err error) {
	// Dummy weights draft ids from all over the vocabulary.
	targets := make([]int64, c.Drafted)
	for i := range targets {
		targets[i] = int64(i) * int64(c.Vocabulary) / int64(c.Drafted)
	}
	if dir, stored := source.(storedSource); stored {
		if err := c.survey(string(dir), targets); err != nil {
			return nil, err
		}
	}
	e := &Eagle{config: c, dev: dev, maxRows: opts.MaxRows, ascending: device.FirstBlocks(sequences)}
	if err := c.inventory(&e.eagleWeights).load(ctx, dev, source, opts.Progress); err != nil {
		return nil, err
	}
	if e.frequencies, err = upload(dev, c.Rope.Frequencies(c.HeadSize)); err != nil {
		return nil, fmt.Errorf("allocating the rope's frequencies: %w", err)
	}
	if c.reduced() {
		if e.columns, err = c.uploadColumns(dev, targets); err != nil {
			return nil, err
		}
	}
	for _, b := range e.buffers(c, dev.Info(), opts.MaxRows, sequences) {
		if *b.into, err = dev.Alloc(b.bytes); err != nil {
			return nil, fmt.Errorf("allocating activations for %d rows: %w", opts.MaxRows, err)
		}
	}
	return e, dev.Sync()
}

// survey finds in the files what config.json does not say: the layer's name, whether there is a table, and the
// target's id for each output of a reduced vocabulary.
func (c *EagleConfig) survey(dir string, targets []int64) (err error) {
	files, err := checkpoint.Open(dir)
	if err != nil {
		return err
	}
	r := &storedReader{dir: dir, files: files, expected: map[string]bool{}}
	defer func() { err = errors.Join(err, r.close()) }()
	for _, prefix := range []string{"midlayer.", "layers.0."} {
		if _, found := r.find(prefix + "hidden_norm.weight"); found {
			c.layerPrefix = prefix
		}
	}
	_, hasTable := r.find(eagleTable + ".weight")
	if c.ownTable = hasTable || c.Hidden != c.TargetHidden; !c.reduced() {
		return nil
	}
	offsets, err := r.expect(storedTensor{"d2t", "I64", []int{c.Drafted}})
	for i := 0; err == nil && i < len(targets); i++ {
		targets[i] = int64(i) + int64(binary.LittleEndian.Uint64(offsets.Data[8*i:]))
	}
	return err
}

func (c EagleConfig) uploadColumns(dev device.Device, targets []int64) (device.Buffer, error) {
	columns := slices.Repeat([]int32{-1}, c.Vocabulary)
	for column, id := range targets {
		if id < 0 || id >= int64(len(columns)) || columns[id] >= 0 {
			return nil, fmt.Errorf("tensor d2t gives output %d the id %d, which is taken or outside the vocab_size of "+
				"%d: %s", column, id, c.Vocabulary, mismatchRemedy)
		}
		columns[id] = int32(column)
	}
	buffer, err := dev.Alloc(4 * int64(len(columns)))
	if err == nil {
		dev.Write(buffer, 0, device.Bytes(columns))
	}
	return buffer, err
}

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

const headTable = "embed_tokens"

// drafting is what all heads have on a device. Like the device, a head belongs to one goroutine.
type drafting struct {
	dev  device.Device
	size HeadConfig
	// maxRows is the target's.
	maxRows int

	table, fuse, head device.Matrix
	tapNorms          []device.Norm
	frequencies       device.Buffer
	// columns is the head's output for each of the target's ids, or -1. It is nil if they are the same.
	columns device.Buffer

	// These have a row for each of the target's.
	tapped device.Buffer // Taps.Out
	fused  device.Buffer // F32 [rows, hidden]
	// outputs is F32 [len(ascending), drafted], for logits that are yet to be spread or added.
	outputs device.Buffer
	// ascending is 0, 1, 2, … for at least each sequence.
	ascending []int32

	cache     device.Cache
	observing passes
}

// Taps are what the target must leave for Observe.
func (d *drafting) Taps() Taps { return Taps{Layers: d.size.Taps, Norms: d.tapNorms, Out: d.tapped} }

func (c HeadConfig) linear(module string, in, out int) matrixPart {
	return c.Config.linear(module, in, out, replicated)
}

func (c HeadConfig) vocabulary(module string, width, ids int) matrixPart {
	part := c.linear(module, width, ids)
	part.vocabulary = true
	return part
}

// inventory begins a head's.
func (c HeadConfig) inventory(d *drafting) inventory {
	v := inventory{spare: []string{"d2t", "t2d"}}
	if d.tapNorms = make([]device.Norm, len(c.Taps)); c.ownTable {
		v.addMatrix(&d.table, false, c.vocabulary(headTable, c.Hidden, c.Vocabulary))
	}
	v.addMatrix(&d.fuse, c.Quantize.Layers, c.linear("fc", len(c.Taps)*c.TargetHidden, c.Hidden))
	return v
}

// headLayer is a layer with the key and value outputs of qkv again, which is all that an observed token needs of it.
type headLayer struct {
	layer
	keys device.Matrix
}

// addLayer leaves out the norms of the attention's inputs, which are so wide.
func (c HeadConfig) addLayer(v *inventory, l *headLayer, prefix string, inputs int) {
	attention, mlp, quantize := prefix+"self_attn.", prefix+"mlp.", c.Quantize.Layers
	queries := c.linear(attention+"q_proj", inputs, c.QueryHeads*c.HeadSize)
	keys := c.linear(attention+"k_proj", inputs, c.KVHeads*c.HeadSize)
	values := c.linear(attention+"v_proj", inputs, c.KVHeads*c.HeadSize)
	v.addMatrix(&l.qkv, quantize, queries, keys, values)
	v.addMatrix(&l.keys, quantize, keys, values)
	if c.HeadNorm {
		v.addNorm(&l.queryNorm, attention+"q_norm", c.HeadSize, c.NormEpsilon)
		v.addNorm(&l.keyNorm, attention+"k_norm", c.HeadSize, c.NormEpsilon)
	}
	v.addMatrix(&l.output, quantize, c.linear(attention+"o_proj", queries.Out, c.Hidden))
	v.addNorm(&l.mlpNorm, prefix+"post_attention_layernorm", c.Hidden, c.NormEpsilon)
	v.addMatrix(&l.up, quantize,
		c.linear(mlp+"gate_proj", c.Hidden, c.Intermediate), c.linear(mlp+"up_proj", c.Hidden, c.Intermediate))
	v.matrices[len(v.matrices)-1].gated = true
	v.addMatrix(&l.down, quantize, c.linear(mlp+"down_proj", c.Intermediate, c.Hidden))
}

// buffers has outputs for so many rows, which may be 0.
func (c HeadConfig) buffers(d *drafting, info device.Info, maxRows, outputs int) []sizedBuffer {
	all := []sizedBuffer{
		{&d.tapped, rowBytes(info, maxRows, len(c.Taps)*c.TargetHidden, info.Activation)},
		{&d.fused, rowBytes(info, maxRows, c.Hidden, device.F32)},
	}
	if outputs > 0 {
		all = append(all, sizedBuffer{&d.outputs, device.LogitBytes(c.Drafted, outputs)})
	}
	return all
}

// rowBytes is the size of a buffer for passes of up to maxRows live rows.
func rowBytes(info device.Info, maxRows, width int, t device.DType) int64 {
	return int64(Bucket(maxRows, info.GraphRows)) * int64(width*t.Size())
}

// footprint lacks only the graphs' calls.
func (c HeadConfig) footprint(dev device.Device, v inventory, buffers []sizedBuffer, maxRows int) Footprint {
	f := Footprint{Limits: v.limits(), Weights: v.bytes(dev) + 4*int64(c.HeadSize/2)}
	f.Limits.Rows, f.Limits.QueryWidth = Bucket(maxRows, dev.Info().GraphRows), c.QueryHeads*c.HeadSize
	f.Limits.WideHead = c.HeadSize
	if c.reduced() {
		f.Weights += 4 * int64(c.Vocabulary)
	}
	for _, b := range buffers {
		f.Activations += b.bytes
	}
	return f
}

// survey finds in the files what config.json does not say: whether there is a table, what else look wants to know, and
// the columns of a reduced vocabulary. Dummy weights draft ids from all over the target's.
func (c *HeadConfig) survey(source Source, look func(has func(tensor string) bool)) (columns []int32, err error) {
	dir, stored := source.(storedSource)
	if !stored {
		return c.columns(func(i int) int64 { return int64(i) * int64(c.Vocabulary) / int64(c.Drafted) })
	}
	files, err := checkpoint.Open(string(dir))
	if err != nil {
		return nil, err
	}
	r := &storedReader{dir: string(dir), files: files, expected: map[string]bool{}}
	defer func() { err = errors.Join(err, r.close()) }()
	has := func(tensor string) bool { _, found := r.find(tensor); return found }
	look(has)
	if c.ownTable = has(headTable+".weight") || c.Hidden != c.TargetHidden; !c.reduced() {
		return nil, nil
	}
	offsets, err := r.expect(storedTensor{"d2t", "I64", []int{c.Drafted}})
	if err != nil {
		return nil, err
	}
	return c.columns(func(i int) int64 { return int64(i) + int64(binary.LittleEndian.Uint64(offsets.Data[8*i:])) })
}

func (c HeadConfig) columns(idOf func(output int) int64) ([]int32, error) {
	columns := slices.Repeat([]int32{-1}, c.Vocabulary)
	for output := range c.Drafted {
		id := idOf(output)
		if id < 0 || id >= int64(len(columns)) || columns[id] >= 0 {
			return nil, fmt.Errorf("tensor d2t gives output %d the id %d, which is taken or outside the vocab_size of "+
				"%d: %s", output, id, c.Vocabulary, mismatchRemedy)
		}
		columns[id] = int32(output)
	}
	return columns, nil
}

// load allocates all of a head.
func (d *drafting) load(
	ctx context.Context, v inventory, source Source, columns []int32, buffers []sizedBuffer, progress Progress,
) (err error) {
	if err := v.load(ctx, d.dev, source, progress); err != nil {
		return err
	}
	if d.frequencies, err = upload(d.dev, d.size.Rope.Frequencies(d.size.HeadSize)); err != nil {
		return fmt.Errorf("allocating the rope's frequencies: %w", err)
	}
	if d.size.reduced() {
		buffers = append(buffers, sizedBuffer{&d.columns, 4 * int64(len(columns))})
	}
	if err := allocate(d.dev, buffers, d.maxRows); err != nil {
		return err
	}
	if d.size.reduced() {
		d.dev.Write(d.columns, 0, device.Bytes(columns))
	}
	return d.dev.Sync()
}

// Lent is what a head may use of its target.
type Lent struct{ Table, Head device.Matrix }

// bind overwrites the first blocks of the cache, of which it may use so many.
func (d *drafting) bind(cache device.Cache, blocks int, lent Lent, observe func(rows int)) (err error) {
	if err := cache.Check(); err != nil {
		return err
	}
	if d.cache = cache; d.table == nil {
		d.table = lent.Table
	}
	if d.head == nil {
		d.head = lent.Head
	}
	if d.observing, err = record(d.dev, cache, d.maxRows, observe); err == nil {
		d.observing.rehearse(blocks, d.observing.run)
	}
	return err
}

// store puts rows in the cache of layer i. With queries it makes those too.
func (d *drafting) store(rows, i int, l *headLayer, in, queries device.Buffer) {
	op := device.ProjectQKV{
		Rows: rows, In: in, Weight: l.qkv, QueryNorm: l.queryNorm, KeyNorm: l.keyNorm, Frequencies: d.frequencies,
		QueryScale: d.size.Rope.Amplitude, KeyScale: d.size.Rope.Amplitude, Cache: d.cache, Layer: i, Queries: queries,
	}
	if queries == nil {
		op.Weight = l.keys
	}
	d.dev.ProjectQKV(op)
}

// finish is the rest of layer i, and the norm that follows it.
func (d *drafting) finish(rows, i int, l *headLayer, a *activations, next device.Norm, normsResidual bool) {
	d.dev.Attend(device.Attend{Rows: rows, Queries: a.queries, Cache: d.cache, Layer: i, Out: a.attended})
	d.dev.ProjectResidual(device.ProjectResidual{
		Rows: rows, In: a.attended, Weight: l.output, Residual: a.residual, Norm: l.mlpNorm, Out: a.normed,
	})
	d.dev.ProjectGated(device.ProjectGated{Rows: rows, In: a.normed, Weight: l.up, Out: a.inner})
	d.dev.ProjectResidual(device.ProjectResidual{
		Rows: rows, In: a.inner, Weight: l.down, Residual: a.residual, Norm: next, NormsResidual: normsResidual,
		Out: a.normed,
	})
}

// logits is a Head whose Out has all the target's ids, and that may add to what is there.
func (d *drafting) logits(op device.Head, adds bool) {
	if d.columns == nil && !adds {
		d.dev.Head(op)
		return
	}
	for rows := range slices.Chunk(op.Rows, len(d.ascending)) {
		d.dev.Head(device.Head{In: op.In, Rows: rows, Weight: op.Weight, Out: d.outputs})
		d.dev.Select(device.Select{
			In: d.outputs, Width: d.size.Drafted, Rows: d.ascending[:len(rows)], Columns: d.columns,
			Out: op.Out, First: op.First, Adds: adds,
		})
		op.First += len(rows)
	}
}

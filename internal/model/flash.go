package model

import (
	"cmp"
	"context"
	"fmt"

	"hunch/internal/device"
)

// Flash is a DFlash or DSpark head on a device: a few layers that fill a block of masks in one pass. The keys and
// values of known tokens come straight from the target's states, in every layer.
//
//	taps ─ fuse ─ norm ─────────┐ keys, values
//	block ─ table ─ layer ─ … ─ layer ─ norm ─ head ─ + ─ logits
//	the draft before ─ table ─ head ──────────────────┘ DSpark
type Flash struct {
	config FlashConfig
	drafting
	layers []headLayer
	// norms[i] comes before layer i, and the last one before the head.
	norms               []device.Norm
	stateNorm           device.Norm
	biasTable, biasHead device.Matrix

	ids device.Buffer // int32
	activations
	// These have the embedding of the draft before, for each sequence: F32, and activation, [rows, rank].
	wideBefore, before device.Buffer
	// lasts has a sequence for each row of a pass.
	lasts []device.Sequence
}

func (c FlashConfig) inventory(f *Flash) inventory {
	v := c.HeadConfig.inventory(&f.drafting)
	// The governor learns acceptance for itself.
	v.spare = append(v.spare, "confidence_head.proj.weight", "confidence_head.proj.bias")
	v.addNorm(&f.stateNorm, "hidden_norm", c.Hidden, c.NormEpsilon)
	f.layers, f.norms = make([]headLayer, c.Layers), make([]device.Norm, c.Layers+1)
	for i := range f.layers {
		prefix := fmt.Sprintf("layers.%d.", i)
		v.addNorm(&f.norms[i], prefix+"input_layernorm", c.Hidden, c.NormEpsilon)
		c.addLayer(&v, &f.layers[i], prefix, c.Hidden)
	}
	v.addNorm(&f.norms[c.Layers], "norm", c.Hidden, c.NormEpsilon)
	if c.ownHead {
		v.addMatrix(&f.head, c.Quantize.Head, c.vocabulary(headModule, c.Hidden, c.Drafted))
	}
	if c.Rank > 0 {
		v.addMatrix(&f.biasTable, false, c.vocabulary("markov_head.markov_w1", c.Rank, c.Vocabulary))
		v.addMatrix(&f.biasHead, false, c.vocabulary("markov_head.markov_w2", c.Rank, c.Drafted))
	}
	return v
}

// blockRows bounds a pass. A step's blocks have no more rows than the target's pass, but timing gives one to every
// sequence.
func blockRows(maxRows, sequences int) int { return max(maxRows, 2*sequences) }

// outputRows lets a few sequences' blocks share one read of the head.
func outputRows(sequences int) int { return max(sequences, 128) }

func (c FlashConfig) buffers(f *Flash, info device.Info, maxRows, sequences int) []sizedBuffer {
	rows, outputs := blockRows(maxRows, sequences), 0
	if c.reduced() || c.Rank > 0 {
		outputs = outputRows(sequences)
	}
	all := append(c.HeadConfig.buffers(&f.drafting, info, maxRows, outputs), sizedBuffer{&f.ids, 4 * int64(rows)})
	if c.Rank > 0 {
		all = append(all, sizedBuffer{&f.wideBefore, rowBytes(info, sequences, c.Rank, device.F32)},
			sizedBuffer{&f.before, rowBytes(info, sequences, c.Rank, info.Activation)})
	}
	return append(all, f.buffers(c.Config, info, rows)...)
}

// Footprint is for passes of the target of up to maxRows live rows, and drafts for up to so many sequences.
func (c FlashConfig) Footprint(dev device.Device, maxRows, sequences int) Footprint {
	info, f := dev.Info(), new(Flash)
	size := c.footprint(dev, c.inventory(f), c.buffers(f, info, maxRows, sequences), blockRows(maxRows, sequences))
	size.GraphCalls = len(Buckets(info, maxRows)) * (len(c.Taps) + 2 + c.Layers)
	return size
}

// LoadFlash is [LoadEagle] for this kind of head, whose files may also depart from their habit by an lm_head.
func LoadFlash(
	ctx context.Context, dev device.Device, c FlashConfig, source Source, opts Options, sequences int,
) (*Flash, error) {
	columns, err := c.survey(source, func(has func(string) bool) {
		c.ownHead = c.reduced() || has(headModule+".weight")
	})
	if err := cmp.Or(err, c.checkHead()); err != nil {
		return nil, err
	}
	f := &Flash{config: c, drafting: drafting{dev: dev, size: c.HeadConfig, maxRows: opts.MaxRows}}
	f.ascending = device.FirstBlocks(outputRows(sequences))
	buffers := c.buffers(f, dev.Info(), opts.MaxRows, sequences)
	return f, f.load(ctx, c.inventory(f), source, columns, buffers, opts.Progress)
}

// Bind gives the head its cache. It overwrites the first blocks of that, of which it may use so many.
func (f *Flash) Bind(cache device.Cache, blocks int, lent Lent) error {
	return f.bind(cache, blocks, lent, func(rows int) {
		width := f.config.Hidden
		f.fuseTaps(rows, f.normed)
		f.dev.Place(device.Place{
			Rows: rows, Residual: f.fused, Norm: f.stateNorm, Out: f.normed, Width: width, OutWidth: width,
		})
		for i := range f.layers {
			f.store(rows, i, &f.layers[i], f.normed, nil)
		}
	})
}

// Observe enqueues the keys and values of the rows of the target's latest pass, given the same sequences.
func (f *Flash) Observe(sequences []device.Sequence) { f.observing.run(sequences) }

// Fill enqueues a pass over blocks, whose slots index ids. Row i of out, which is F32 [any, vocabulary], gets the
// logits of row rows[i]. The blocks' keys and values lie past the known tokens, where Observe overwrites them.
//
// The seam's attention is causal. To see its whole block, each row attends as if it were the block's last, in a batch
// of its own. So the pass is no graph, and a batch's tables name a sequence's cache once for each row.
func (f *Flash) Fill(blocks []device.Sequence, ids, rows []int32, out device.Buffer) {
	f.lasts = f.lasts[:0]
	for _, b := range blocks {
		for range b.Count {
			f.lasts = append(f.lasts, device.Sequence{Start: b.Start + b.Count - 1, Count: 1, Blocks: b.Blocks})
		}
	}
	f.dev.Write(f.ids, 0, device.Bytes(ids))
	padded := f.setBatch(blocks)
	f.dev.Embed(device.Embed{
		Rows: padded, Tokens: f.ids, Table: f.table, Residual: f.residual, Norm: f.norms[0], Out: f.normed,
	})
	for i := range f.layers {
		if i > 0 && !f.config.Causal() {
			f.setBatch(blocks)
		}
		if f.store(padded, i, &f.layers[i], f.normed, f.queries); !f.config.Causal() {
			f.setBatch(f.lasts)
		}
		f.finish(padded, i, &f.layers[i], &f.activations, f.norms[i+1], false)
	}
	f.logits(device.Head{In: f.normed, Rows: rows, Weight: f.head, Out: out}, false)
}

// Bias adds to row first + i of out the bias from the one token of sequence i, whose slot indexes tokens.
func (f *Flash) Bias(sequences []device.Sequence, tokens, out device.Buffer, first int) {
	f.dev.Embed(device.Embed{
		Rows: f.setBatch(sequences), Tokens: tokens, Table: f.biasTable, Residual: f.wideBefore, Out: f.before,
	})
	rows := f.ascending[:len(sequences)]
	f.logits(device.Head{In: f.before, Rows: rows, Weight: f.biasHead, Out: out, First: first}, true)
}

func (f *Flash) setBatch(sequences []device.Sequence) (rows int) {
	batch := f.observing.batch(sequences)
	f.dev.SetBatch(batch)
	return batch.Rows
}

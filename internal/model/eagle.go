package model

import (
	"context"
	"fmt"

	"hunch/internal/device"
)

// Eagle is an EAGLE-3 head on a device: one layer, whose row at position i pairs a state of token i with token i + 1,
// and predicts token i + 2.
//
//	taps ─ fuse ─ state ─┬─ norm ─┬─ attention ─ + ─ MLP ─ + ─┬─ norm ─ head
//	token ─ table ───────│─ norm ─┘              │            └─ the next draft's state
//	                     └───────────────────────┘
//
// With one layer, keys and values do not depend on attention. So known tokens are only observed, which stops there,
// and the whole layer runs just for the rows that draft.
type Eagle struct {
	config EagleConfig
	drafting
	layer                         headLayer
	tokenNorm, stateNorm, endNorm device.Norm

	// These have a row for each of the target's, and activations one for each sequence.
	ids      device.Buffer // int32
	embedded device.Buffer // F32 [rows, hidden]
	joined   device.Buffer // [rows, 2, hidden]
	activations

	drafts passes
}

func (c EagleConfig) inventory(e *Eagle) inventory {
	v := c.HeadConfig.inventory(&e.drafting)
	for i := 0; c.NormsTaps && i < len(c.Taps); i++ {
		v.addNorm(&e.tapNorms[i], fmt.Sprint("fc_norm.", i), c.TargetHidden, c.NormEpsilon)
	}
	v.addNorm(&e.tokenNorm, c.layerPrefix+"input_layernorm", c.Hidden, c.NormEpsilon)
	v.addNorm(&e.stateNorm, c.layerPrefix+"hidden_norm", c.Hidden, c.NormEpsilon)
	c.addLayer(&v, &e.layer, c.layerPrefix, 2*c.Hidden)
	v.addNorm(&e.endNorm, "norm", c.Hidden, c.NormEpsilon)
	v.addMatrix(&e.head, c.Quantize.Head, c.vocabulary(headModule, c.Hidden, c.Drafted))
	return v
}

func (c EagleConfig) buffers(e *Eagle, info device.Info, maxRows, sequences int) []sizedBuffer {
	outputs := 0
	if c.reduced() {
		outputs = sequences
	}
	all := c.HeadConfig.buffers(&e.drafting, info, maxRows, outputs)
	return append(append(all, e.buffers(c.Config, info, sequences)...),
		sizedBuffer{&e.ids, 4 * int64(maxRows)},
		sizedBuffer{&e.embedded, rowBytes(info, maxRows, c.Hidden, device.F32)},
		sizedBuffer{&e.joined, rowBytes(info, maxRows, 2*c.Hidden, info.Activation)})
}

// Footprint is for passes of the target of up to maxRows live rows, and drafts for up to so many sequences.
func (c EagleConfig) Footprint(dev device.Device, maxRows, sequences int) Footprint {
	const observeCalls, draftCalls = 5, 8
	info, e := dev.Info(), new(Eagle)
	f := c.footprint(dev, c.inventory(e), c.buffers(e, info, maxRows, sequences), maxRows)
	f.GraphCalls = len(Buckets(info, maxRows))*(len(c.Taps)+observeCalls) + len(Buckets(info, sequences))*draftCalls
	return f
}

// LoadEagle is [Load] for a head that drafts for up to so many sequences. Options.MaxRows is the target's. It allocates
// the footprint, give or take an embedding table where the files depart from their layout's habit.
func LoadEagle(
	ctx context.Context, dev device.Device, c EagleConfig, source Source, opts Options, sequences int,
) (*Eagle, error) {
	columns, err := c.survey(source, func(has func(string) bool) {
		for _, prefix := range []string{"midlayer.", "layers.0."} {
			if has(prefix + "hidden_norm.weight") {
				c.layerPrefix = prefix
			}
		}
	})
	if err != nil {
		return nil, err
	}
	e := &Eagle{config: c}
	e.drafting = drafting{dev: dev, size: c.HeadConfig, maxRows: opts.MaxRows, ascending: device.FirstBlocks(sequences)}
	buffers := c.buffers(e, dev.Info(), opts.MaxRows, sequences)
	return e, e.load(ctx, c.inventory(e), source, columns, buffers, opts.Progress)
}

// Bind gives the head its cache, and the int32 buffer that the slots of Draft index. It overwrites the first blocks of
// the cache, of which it may use so many.
func (e *Eagle) Bind(cache device.Cache, blocks int, tokens device.Buffer, lent Lent) (err error) {
	if err := e.bind(cache, blocks, lent, e.observe); err != nil {
		return err
	}
	if e.drafts, err = record(e.dev, cache, len(e.ascending), func(rows int) { e.draft(rows, tokens) }); err == nil {
		e.drafts.rehearse(blocks, e.drafts.run)
	}
	return err
}

// Observe enqueues the keys and values of the rows of the target's latest pass, given the same sequences. Their slots
// index next, which has the token that follows each row.
func (e *Eagle) Observe(sequences []device.Sequence, next []int32) {
	e.dev.Write(e.ids, 0, device.Bytes(next))
	e.observing.run(sequences)
}

// Resume starts drafts: sequence i of the next Draft has the state of row rows[i] of the latest Observe.
func (e *Eagle) Resume(rows []int32) {
	e.dev.Select(device.Select{In: e.fused, Width: e.config.Hidden, Rows: rows, Out: e.residual})
}

// Draft enqueues one token of each sequence, and leaves their states for the next Draft, whose sequences are these or
// the first of them. Row first + i of out, which is F32 [any, vocabulary], gets the logits of sequence i.
func (e *Eagle) Draft(sequences []device.Sequence, out device.Buffer, first int) {
	e.drafts.run(sequences)
	rows := e.ascending[:len(sequences)]
	e.logits(device.Head{In: e.normed, Rows: rows, Weight: e.head, Out: out, First: first}, false)
}

func (e *Eagle) observe(rows int) {
	e.fuseTaps(rows, e.joined)
	e.join(rows, e.ids, e.fused, false)
	e.store(rows, 0, &e.layer, e.joined, nil)
}

func (e *Eagle) draft(rows int, tokens device.Buffer) {
	e.join(rows, tokens, e.residual, e.config.NormsResidual)
	e.store(rows, 0, &e.layer, e.joined, e.queries)
	e.finish(rows, 0, &e.layer, &e.activations, e.endNorm, e.config.NormsOutput)
}

// join sets the normed embeddings and the normed states side by side.
func (e *Eagle) join(rows int, tokens, states device.Buffer, normsStates bool) {
	// Embed's own Out has rows of the wrong length, and is overwritten.
	e.dev.Embed(device.Embed{Rows: rows, Tokens: tokens, Table: e.table, Residual: e.embedded, Out: e.joined})
	width := e.config.Hidden
	op := device.Place{
		Rows: rows, Residual: e.embedded, Norm: e.tokenNorm, Out: e.joined, Width: width, OutWidth: 2 * width,
	}
	e.dev.Place(op)
	op.Residual, op.Norm, op.NormsResidual, op.Column = states, e.stateNorm, normsStates, width
	e.dev.Place(op)
}

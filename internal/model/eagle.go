package model

import "hunch/internal/device"

// Eagle is an EAGLE-3 head on a device: one layer, whose row at position i pairs a state of token i with token i + 1,
// and predicts token i + 2. Like the device, it belongs to one goroutine.
//
//	taps ─ fuse ─ state ─┬─ norm ─┬─ attention ─ + ─ MLP ─ + ─┬─ norm ─ head
//	token ─ table ───────│─ norm ─┘              │            └─ the next draft's state
//	                     └───────────────────────┘
//
// With one layer, keys and values do not depend on attention. So known tokens are only observed, which stops there,
// and the whole layer runs just for the rows that draft.
type Eagle struct {
	config  EagleConfig
	dev     device.Device
	maxRows int
	eagleWeights
	eagleActivations

	cache               device.Cache
	observing, drafting passes
	// ascending is 0, 1, 2, … for each sequence.
	ascending []int32
}

// Taps are what the target must leave for Observe.
func (e *Eagle) Taps() Taps { return Taps{Layers: e.config.Taps, Norms: e.tapNorms, Out: e.tapped} }

// Bind gives the head its cache, the int32 buffer that the slots of Draft index, and the target's embedding table. It
// overwrites the first blocks of the cache, of which it may use so many.
func (e *Eagle) Bind(cache device.Cache, blocks int, tokens device.Buffer, table device.Matrix) (err error) {
	if err := cache.Check(); err != nil {
		return err
	}
	if e.cache = cache; e.table == nil {
		e.table = table
	}
	if e.observing, err = record(e.dev, cache, e.maxRows, e.observe); err != nil {
		return err
	}
	if e.drafting, err = record(e.dev, cache, len(e.ascending), func(rows int) { e.draft(rows, tokens) }); err != nil {
		return err
	}
	e.observing.rehearse(blocks, e.observing.run)
	e.drafting.rehearse(blocks, e.drafting.run)
	return nil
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
	e.drafting.run(sequences)
	rows := e.ascending[:len(sequences)]
	if e.columns == nil {
		e.dev.Head(device.Head{In: e.normed, Rows: rows, Weight: e.head, Out: out, First: first})
		return
	}
	e.dev.Head(device.Head{In: e.normed, Rows: rows, Weight: e.head, Out: e.logits})
	e.dev.Select(device.Select{
		In: e.logits, Width: e.config.Drafted, Rows: rows, Columns: e.columns, Out: out, First: first,
	})
}

func (e *Eagle) observe(rows int) {
	e.dev.Project(device.Project{Rows: rows, In: e.tapped, Weight: e.fuse, Out: e.fused})
	e.join(rows, e.ids, e.fused, false)
	e.store(rows, e.keys, nil)
}

func (e *Eagle) draft(rows int, tokens device.Buffer) {
	e.join(rows, tokens, e.residual, e.config.NormsResidual)
	e.store(rows, e.qkv, e.queries)
	e.dev.Attend(device.Attend{Rows: rows, Queries: e.queries, Cache: e.cache, Out: e.attended})
	e.dev.ProjectResidual(device.ProjectResidual{
		Rows: rows, In: e.attended, Weight: e.output, Residual: e.residual, Norm: e.mlpNorm, Out: e.normed,
	})
	e.dev.ProjectGated(device.ProjectGated{Rows: rows, In: e.normed, Weight: e.up, Out: e.inner})
	e.dev.ProjectResidual(device.ProjectResidual{
		Rows: rows, In: e.inner, Weight: e.down, Residual: e.residual, Norm: e.endNorm,
		NormsResidual: e.config.NormsOutput, Out: e.normed,
	})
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

func (e *Eagle) store(rows int, weight device.Matrix, queries device.Buffer) {
	e.dev.ProjectQKV(device.ProjectQKV{
		Rows: rows, In: e.joined, Weight: weight, QueryNorm: e.queryNorm, KeyNorm: e.keyNorm,
		Frequencies: e.frequencies, QueryScale: e.config.Rope.Amplitude, KeyScale: e.config.Rope.Amplitude,
		Cache: e.cache, Queries: queries,
	})
}

package model

import (
	"context"
	"slices"

	"hunch/internal/device"
)

// MTP is a model's own layer for multi-token prediction, on a device. As in [Eagle], its row at position i pairs a
// state of token i with token i + 1, and predicts token i + 2; and known tokens are observed only as far as the cache.
//
//	token ─ table ─ norm ─┬─ fuse ─ a layer that attends ─ norm ─┬─ head
//	state ───────── norm ─┘                                      └─ the next draft's state
//
// A known token's state is the target's, after its last norm.
type MTP struct {
	// layer is a model of that one, with a row for each sequence. It has the target's table, and mostly its head.
	layer                Model
	fuse, keys           device.Matrix // keys has the key and value outputs of the layer's qkv again
	tokenNorm, stateNorm device.Norm

	// These have a row for each of the target's.
	maxRows         int
	ids             device.Buffer // int32
	joined          device.Buffer // [rows, 2, hidden]
	normed          device.Buffer // [rows, hidden]
	embedded, fused device.Buffer // F32 [rows, hidden]

	ascending []int32
	// A draft's first pass starts from what was fused for the observation.
	observing, first, further passes
	resumed                   bool
}

func (c MTPConfig) inventory(p *MTP) inventory {
	v, q := newInventory(1), qwen35{}
	v.multimodal, v.passesOver = textTypes[c.Family] != "", func(tensor string) bool { return !forMTP(tensor) }
	fuse := c.linear(mtpBody+"fc", 2*c.Hidden, c.Hidden, replicated)
	v.addMatrix(&p.fuse, c.Quantize.Layers, fuse.likelyDense(c.Config))
	q.addNorm(&v, c.Config, &p.tokenNorm, mtpBody+"pre_fc_norm_embedding")
	q.addNorm(&v, c.Config, &p.stateNorm, mtpBody+"pre_fc_norm_hidden")
	qkv := len(v.matrices)
	q.addLayers(&v, c.Config, mtpBody)
	v.addMatrix(&p.keys, c.Quantize.Layers, slices.Clone(v.matrices[qkv].parts[1:])...)
	for i, m := range v.matrices {
		// Quantisers that load a model through transformers never see the layer. Qwen's own FP8 has it rounded.
		for j := 0; (c.Int4 != nil || c.stored) && j < len(m.parts); j++ {
			m.parts[j] = m.parts[j].likelyDense(c.Config)
		}
		v.matrices[i].fp8Inputs = c.FP8Inputs && !m.exact
	}
	if c.Quantize.Head || c.targetIsSplit && !c.Tied {
		table := len(v.matrices)
		v.addVocabulary(c.Config, "model.embed_tokens", nil, nil)
		v.matrices = slices.Delete(v.matrices, table, table+1)
	}
	v.addKinds(c.Config)
	return v
}

func (c MTPConfig) buffers(p *MTP, info device.Info, maxRows, sequences int) []sizedBuffer {
	return append(p.layer.buffers(c.Config, info, sequences),
		sizedBuffer{&p.ids, 4 * int64(maxRows)},
		sizedBuffer{&p.joined, rowBytes(info, maxRows, 2*c.Hidden, info.Activation)},
		sizedBuffer{&p.normed, rowBytes(info, maxRows, c.Hidden, info.Activation)},
		sizedBuffer{&p.embedded, rowBytes(info, maxRows, c.Hidden, device.F32)},
		sizedBuffer{&p.fused, rowBytes(info, maxRows, c.Hidden, device.F32)})
}

// Footprint is for passes of the target of up to maxRows live rows, and drafts for up to so many sequences.
func (c MTPConfig) Footprint(dev device.Device, maxRows, sequences int) Footprint {
	const observeCalls, draftCalls = 7, 2*10 + 4
	info, p := dev.Info(), new(MTP)
	v := c.inventory(p)
	f := Footprint{Limits: c.limitsOf(v, info, maxRows), Weights: v.bytes(dev)}
	for _, b := range c.buffers(p, info, maxRows, sequences) {
		f.Activations += b.bytes
	}
	f.GraphCalls = len(Buckets(info, maxRows))*observeCalls + len(Buckets(info, sequences))*draftCalls
	return f
}

// LoadMTP is [Load] for a layer that drafts for up to so many sequences. Options.MaxRows is the target's.
func LoadMTP(
	ctx context.Context, dev device.Device, c MTPConfig, source Source, opts Options, sequences int,
) (*MTP, error) {
	if err := requireMTP(source); err != nil {
		return nil, err
	}
	_, c.stored = source.(storedSource)
	p := &MTP{maxRows: opts.MaxRows, ascending: device.FirstBlocks(sequences)}
	v := c.inventory(p)
	if err := v.load(ctx, dev, source, opts.Progress); err != nil {
		return nil, err
	}
	p.layer = Model{config: c.Config, dev: dev, weights: *v.weights}
	if err := allocate(dev, c.buffers(p, dev.Info(), opts.MaxRows, sequences), opts.MaxRows); err != nil {
		return nil, err
	}
	return p, dev.Sync()
}

// Taps are what the target must leave for Observe.
func (p *MTP) Taps() Taps { return Taps{Result: p.stateColumns()} }

// Bind is as for [Eagle], and so are Observe, Resume and Draft.
func (p *MTP) Bind(cache device.Cache, blocks int, tokens device.Buffer, lent Lent) (err error) {
	if err := cache.Check(); err != nil {
		return err
	}
	m := &p.layer
	if m.cache, m.tokens, m.table = cache, tokens, lent.Table; m.head == nil {
		if m.head = lent.Head; m.head.Shape().Out < m.config.Vocabulary {
			m.head = lent.Table // of a tied target whose ranks have a slice each
		}
	}
	for _, r := range []struct {
		into *passes
		rows int
		body func(rows int)
	}{
		{&p.observing, p.maxRows, p.observe},
		{&p.first, len(p.ascending), p.attend},
		{&p.further, len(p.ascending), p.extend},
	} {
		if *r.into, err = record(m.dev, cache, r.rows, r.body); err != nil {
			return err
		}
		r.into.rehearse(blocks, r.into.run)
	}
	return nil
}

func (p *MTP) Observe(sequences []device.Sequence, next []int32) {
	p.layer.dev.Write(p.ids, 0, device.Bytes(next))
	p.observing.run(sequences)
}

func (p *MTP) Resume(rows []int32) {
	m := &p.layer
	m.dev.Select(device.Select{In: p.fused, Width: m.config.Hidden, Rows: rows, Out: m.residual})
	p.resumed = true
}

func (p *MTP) Draft(sequences []device.Sequence, out device.Buffer, first int) {
	if p.resumed {
		p.first.run(sequences)
	} else {
		p.further.run(sequences)
	}
	p.resumed = false
	p.layer.Logits(p.ascending[:len(sequences)], out, first)
}

func (p *MTP) observe(rows int) {
	p.join(rows, p.ids, p.fused)
	p.norm(rows, p.fused, p.normed)
	p.layer.store(rows, 0, p.normed, p.keys, nil)
}

// extend takes a draft, and the state that it was drawn from.
func (p *MTP) extend(rows int) {
	m := &p.layer
	m.placeResult(rows, p.stateColumns())
	p.join(rows, m.tokens, m.residual)
	p.attend(rows)
}

func (p *MTP) attend(rows int) {
	p.norm(rows, p.layer.residual, p.layer.normed)
	qwen35{}.layer(&p.layer, rows, 0)
}

// join sets the normed embeddings beside the states, and fuses the two.
func (p *MTP) join(rows int, tokens, fused device.Buffer) {
	m, width := &p.layer, p.layer.config.Hidden
	m.dev.Embed(device.Embed{Rows: rows, Tokens: tokens, Table: m.table, Residual: p.embedded, Out: p.normed})
	m.dev.Place(device.Place{
		Rows: rows, Residual: p.embedded, Norm: p.tokenNorm, Out: p.joined, Width: width, OutWidth: 2 * width,
	})
	m.dev.Project(device.Project{Rows: rows, In: p.joined, Weight: p.fuse, Out: fused})
}

// stateColumns is where a pass's result goes.
func (p *MTP) stateColumns() device.Place {
	width := p.layer.config.Hidden
	return device.Place{Norm: p.stateNorm, Out: p.joined, Width: width, Column: width, OutWidth: 2 * width}
}

// norm is the layer's first.
func (p *MTP) norm(rows int, stream, out device.Buffer) {
	m, width := &p.layer, p.layer.config.Hidden
	m.dev.Place(device.Place{Rows: rows, Residual: stream, Norm: m.norms[0], Out: out, Width: width, OutWidth: width})
}

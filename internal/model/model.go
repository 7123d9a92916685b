// Package model runs decoder-only transformers of several families on any device.
//
// A model comes to life in an order that lets its user refuse what does not fit before any weight is read:
// [ReadConfig], the sizes and limits of the [Config], the device's Reserve, [Load], and [Model.Bind] once the cache
// has been given the memory that is left.
package model

import (
	"fmt"

	"hunch/internal/device"
)

// Model is a transformer on a device. Like the device, it belongs to one goroutine.
type Model struct {
	config  Config
	dev     device.Device
	maxRows int
	group   group

	weights
	activations

	cache     device.Cache
	tokens    device.Buffer
	graphRows int
	passes    passes
	taps      Taps
}

// Config returns the configuration that the model was loaded with.
func (m *Model) Config() Config { return m.config }

// Cache returns the cache that the model is bound to.
func (m *Model) Cache() device.Cache { return m.cache }

// Bind gives the model its cache and the int32 buffer that Sequence.Slot indexes, and records a graph for each
// bucket of rows. It comes before the first Forward. The cache's shape is one of Config.CacheShape.
func (m *Model) Bind(cache device.Cache, tokens device.Buffer) (err error) {
	if err := cache.Check(); err != nil {
		return err
	}
	if want := m.config.CacheShape(cache.Values); cache.CacheShape != want {
		return fmt.Errorf("a cache of shape %+v does not fit a model that needs %+v", cache.CacheShape, want)
	}
	m.cache, m.tokens = cache, tokens
	m.passes, err = record(m.dev, cache, m.maxRows, func(rows int) {
		m.config.architecture().pass(m, rows)
		if m.tap(rows, m.config.Layers); m.taps.Result.Out != nil {
			m.placeResult(rows, m.taps.Result)
		}
	})
	return err
}

// Rehearse runs every graph and the largest pass once, on a device that allocates at first use. It overwrites the
// first blocks of the cache, of which it may use so many.
func (m *Model) Rehearse(blocks int) { m.passes.rehearse(blocks, m.Forward) }

// Rows is the number of rows, padding included, that a pass over the given live rows runs.
func (m *Model) Rows(live int) int { return Bucket(live, m.graphRows) }

// Forward enqueues one pass over the sequences' new tokens, at most Options.MaxRows in all. It stores their keys
// and values, and leaves a row of Hidden for each token, in order. Failures surface at the device's next Read or Sync.
func (m *Model) Forward(sequences []device.Sequence) {
	m.group.forward(sequences, m.tokens)
	m.passes.run(sequences)
}

// Logits enqueues the head for some rows of the latest pass: row first + i of out, which is F32 [any, vocabulary],
// gets the logits of the token that follows row rows[i].
func (m *Model) Logits(rows []int32, out device.Buffer, first int) {
	if len(rows) == 0 {
		return
	}
	m.group.logits(rows)
	m.dev.Head(device.Head{
		In: m.normed, Rows: rows, Weight: m.head, Out: out, First: first, Sliced: m.group.vocabulary,
	})
	// A head that was rounded from the table costs much acceptance, unless the table has the last word.
	if c := m.config; c.Tied && c.TableWidth == 0 && m.head.Shape().Int4() {
		m.dev.Rescore(device.Rescore{In: m.normed, Rows: rows, Exact: m.table, Out: out, First: first})
	}
	if c := m.config; c.tempers() && c.share.rank == 0 {
		m.dev.Temper(device.Temper{
			Logits: out, Width: c.Vocabulary, First: first, Rows: len(rows),
			Scale: c.Multipliers.Logits, Cap: c.LogitCap,
		})
	}
}

func (c Config) tempers() bool { return c.Multipliers.Logits.Factor() != 1 || c.LogitCap != 0 }

// Hidden is the latest pass's final hidden states, after the last norm: activation [rows, hidden].
func (m *Model) Hidden() device.Buffer { return m.normed }

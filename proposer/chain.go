package proposer

import (
	"cmp"
	"slices"

	"hunch/internal/device"
	"hunch/internal/model"
)

// link is a layer that drafts a token from a state and the token before, as [model.Eagle] does.
type link interface {
	Taps() model.Taps
	Bind(cache device.Cache, blocks int, tokens device.Buffer, lent model.Lent) error
	Observe(sequences []device.Sequence, next []int32)
	Resume(rows []int32)
	Draft(sequences []device.Sequence, out device.Buffer, first int)
}

// chain drafts with such a layer. It takes one pass for each token of the longest draft, with a row for each sequence.
type chain struct {
	device device.Device
	model  link
	shape  device.CacheShape
	logits device.Buffer
	drawer drawer

	sequences []device.Sequence
	states    []int32
}

func (c *chain) Taps() model.Taps { return c.model.Taps() }

func (c *chain) Bind(b Binding) error {
	c.logits, c.drawer, b.Cache.CacheShape = b.Logits.Buffer, newDrawer(c.device, b), c.shape
	return c.model.Bind(b.Cache, b.Blocks, b.Slots, b.Lent)
}

func (c *chain) Observe(sequences []device.Sequence, next []int32) { c.model.Observe(sequences, next) }

func (c *chain) Propose(jobs []Job) {
	// With the longest drafts first, a sequence keeps its row from pass to pass.
	slices.SortStableFunc(jobs, func(a, b Job) int { return cmp.Compare(b.Drafts, a.Drafts) })
	c.states = c.states[:0]
	for i := range jobs {
		c.states = append(c.states, jobs[i].State)
	}
	c.model.Resume(c.states)
	for c.drawer.firstRow = 0; len(jobs) > 0; jobs = c.drawer.draw(jobs) {
		c.sequences = c.sequences[:0]
		for i := range jobs {
			// A token is read at the position of the state before it.
			sequence := jobs[i].Sequence
			sequence.Start--
			c.sequences = append(c.sequences, sequence)
		}
		c.model.Draft(c.sequences, c.logits, c.drawer.firstRow)
	}
}

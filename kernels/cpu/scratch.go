package cpu

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"hunch/internal/device"
)

const (
	maxHeadSize = 512
	// A patch is one head, or pairedHeads for two of 80, the fewest that fill whole strips.
	pairedHeads = 160
)

// scratch is the working memory of all operations.
type scratch struct {
	rotations []float32 // [Rows, HeadSize]: cosines, then sines
	gathered  []float32 // [LogitRows, Width]: the rows of a Head or an Extend
	reordered []float32 // [Rows or LogitRows, ReorderedWidth]
	rounded   []float32 // [Rows, FP8Width]
	recurrent []float32 // [Rows, RecurrentWidth]
	experts   expertScratch
	// totals and spans hold the lane blocks of an Attend whose spans are shared out.
	totals, spans []partial
	threads       []threadScratch
}

type threadScratch struct {
	sums     []float32 // [strips of a patch, blockRows, stripWidth]
	expanded []float32 // [chunkDepth, stripWidth]
	unscaled []float32 // [blockRows, stripWidth]: the sums of one FP8 group
	head     []float32 // [HeadSize]
	cell     cellScratch

	queries     []float32 // [blockLanes, HeadSize]
	scores      []float32 // [tileRows, spanTokens]
	span, total partial
	tiles       [2*spanTiles + tilesAhead + 1]int

	target, draft []float32 // [Vocabulary]
	candidates    []int32   // [Vocabulary]
}

// carver cuts memory into aligned pieces. Without memory it only adds up their sizes.
type carver struct {
	memory []byte
	used   int64
}

func (c *carver) words(n int) []byte {
	start := c.used
	c.used += roundUp(4*int64(n), lineBytes)
	if c.memory == nil {
		return nil
	}
	return c.memory[start:c.used:c.used]
}

func (c *carver) floats(n int) []float32 { return view[float32](c.words(n)) }

func (c *carver) partial(headSize int) partial {
	return partial{c.floats(blockLanes), c.floats(blockLanes), c.floats(blockLanes * headSize)}
}

func (c *carver) scratch(l device.Limits, threads int) *scratch {
	head := l.HeadSize()
	s := &scratch{rotations: c.floats(l.Rows * head), gathered: c.floats(l.LogitRows * l.Width)}
	s.reordered = c.floats(max(l.Rows, l.LogitRows) * l.ReorderedWidth)
	s.rounded, s.experts = c.floats(l.Rows*l.FP8Width), c.experts(l)
	s.recurrent = c.floats(l.Rows * l.RecurrentWidth)
	for range threads * threadBlocks {
		s.totals = append(s.totals, c.partial(head))
	}
	for range threads * threadSpans {
		s.spans = append(s.spans, c.partial(head))
	}
	for range threads {
		s.threads = append(s.threads, threadScratch{
			sums:       c.floats(blockRows * max(head, pairedHeads)),
			expanded:   c.floats(chunkDepth * stripWidth),
			unscaled:   c.floats(blockRows * stripWidth),
			head:       c.floats(head),
			cell:       c.cell(l),
			queries:    c.floats(blockLanes * head),
			scores:     c.floats(tileRows * spanTokens),
			span:       c.partial(head),
			total:      c.partial(head),
			target:     c.floats(l.Vocabulary),
			draft:      c.floats(l.Vocabulary),
			candidates: view[int32](c.words(l.Vocabulary)),
		})
	}
	return s
}

func (d *backend) ScratchBytes(l device.Limits) int64 {
	var c carver
	c.scratch(l, d.pool.threads())
	return c.used
}

func (d *backend) Reserve(l device.Limits) error {
	if err := d.outsideRecord("Reserve"); err != nil {
		return err
	}
	if d.scratch != nil {
		return errors.New("cpu: Reserve was called twice")
	}
	// The upper bound keeps products of two limits from overflowing.
	const largest = math.MaxInt32 / 2
	sizes := []int{
		l.Rows, l.LogitRows, l.Width, l.Vocabulary, l.ReorderedWidth, l.FP8Width, l.Experts, l.ExpertWidth,
		l.RecurrentWidth,
	}
	if min(l.Blocks, l.QueryWidth, l.ActiveExperts, slices.Min(sizes)) < 0 || slices.Max(sizes) > largest {
		return fmt.Errorf("cpu: limits %+v must be between 0 and %d", l, largest)
	}
	if l.WideHead > maxHeadSize {
		return fmt.Errorf("cpu: limits %+v must allow no head over %d wide", l, maxHeadSize)
	}
	memory, err := d.heap.sparse(d.ScratchBytes(l))
	if err != nil {
		return err
	}
	c := carver{memory: memory}
	d.limits, d.scratch = l, c.scratch(l, d.pool.threads())
	return nil
}

package model

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"hunch/internal/device"
)

const testdata = "../../testdata/"

// expected is what scripts/reference.py computed for one checkpoint.
type expected struct {
	Kind       string // selects the bounds: "tiny", "real" or "wide"
	Checkpoint string
	Digest     string // of a tiny model's tensors
	Rows, Far  int    // of a parity run
	Cases      []expectedCase
	// Streams has the first values of the last token's residual stream, as it enters each layer.
	Streams [][]float64
}

type expectedCase struct {
	Cache  string
	Tokens []int32
	Rows   []expectedRow
}

// expectedRow is the largest logits, in descending order, after one position.
type expectedRow struct {
	Position int
	IDs      []int
	Logits   []float64
}

// bound limits differences from the reference. docs/models.md says where the figures come from.
type bound struct {
	// Largest holds for each logit, and is also the margin of a near-tie.
	Largest float64
	// Mean holds for all the logits of a report together, and finds a small fault that touches every row.
	Mean float64
	// Outliers is the share of rows that may break Largest. It is 0 but for a deep model over an FP8 cache, where a
	// last-bit difference flips codes, those flip more in the next layer, and a rare row ends far off.
	Outliers float64
}

func readExpected[T any](t *testing.T, path string) (value T) {
	t.Helper()
	if !must(readJSON(path, &value))(t) {
		t.Fatalf("%s is missing", path)
	}
	return value
}

// readBounds returns them by kind of model, type of activations and type of cache.
func readBounds(t *testing.T) map[string]map[string]map[string]bound {
	t.Helper()
	return readExpected[map[string]map[string]map[string]bound](t, testdata+"bounds.json")
}

func (c expectedCase) cacheType() device.DType {
	return map[string]device.DType{device.F16.String(): device.F16, device.FP8.String(): device.FP8}[c.Cache]
}

// comparison collects the differences between a rig's logits and one case.
type comparison struct {
	*rig
	text  []int32
	want  map[int]expectedRow // by position
	bound bound
	differences
}

type differences struct {
	rows, logits int
	largest, sum float64
	// Rows whose greedy token is not the reference's, by whether its logit there is within the bound of the best.
	nearTies, mismatches int
	// Rows with a mismatch, or with a logit outside the bound.
	outliers int
}

// compare binds an empty cache of the case's type.
func (r *rig) compare(kind string, c expectedCase) *comparison {
	r.t.Helper()
	r.bind(c.cacheType())
	cmp := &comparison{
		rig: r, text: c.Tokens, want: map[int]expectedRow{},
		bound: readBounds(r.t)[kind][r.dev.Info().Activation.String()][c.Cache],
	}
	for _, row := range c.Rows {
		cmp.want[row.Position] = row
	}
	return cmp
}

// prefilled returns a new sequence whose cache holds the text's first tokens. It compares nothing.
func (c *comparison) prefilled(length int) *textReader {
	s := &textReader{text: c.text}
	for s.length < length {
		c.advance(min(c.maxRows, length-s.length), s)
	}
	return s
}

// step advances the readers, and compares the rows that the case has logits for.
func (c *comparison) step(count int, readers ...*textReader) {
	c.t.Helper()
	positions := c.advance(count, readers...)
	var scored []int32
	for row, position := range positions {
		if _, ok := c.want[position]; ok {
			scored = append(scored, int32(row))
		}
	}
	for rows := range slices.Chunk(scored, logitRows) {
		for i, got := range c.rig.logits(rows...) {
			c.add(got, c.want[positions[rows[i]]], c.bound)
		}
	}
}

// stepTo advances one reader to a length in passes of up to count rows.
func (c *comparison) stepTo(length, count int, s *textReader) {
	c.t.Helper()
	for s.length < length {
		c.step(min(count, length-s.length), s)
	}
}

func (d *differences) add(got []float32, want expectedRow, b bound) {
	best := slices.Max(got)
	largest := float64(best - best) // NaN if any logit is NaN or the best is infinite
	for i, id := range want.IDs {
		difference := math.Abs(float64(got[id]) - want.Logits[i])
		largest, d.sum = max(largest, difference), d.sum+difference
	}
	d.rows, d.logits, d.largest = d.rows+1, d.logits+len(want.IDs), max(d.largest, largest)

	rank := slices.Index(want.IDs, slices.Index(got, best))
	mismatch := rank < 0 || want.Logits[0]-want.Logits[rank] > b.Largest
	if mismatch {
		d.mismatches++
	} else if rank > 0 {
		d.nearTies++
	}
	if mismatch || largest > b.Largest {
		d.outliers++
	}
}

func (d differences) mean() float64 { return d.sum / float64(d.logits) }

// within is false after a NaN, and if nothing was compared.
func (d differences) within(b bound) bool {
	return !math.IsNaN(d.largest) && d.mean() <= b.Mean && d.outliers <= int(math.Ceil(b.Outliers*float64(d.rows)))
}

// report judges the rows since the last report.
func (c *comparison) report(what string) {
	c.t.Helper()
	line := fmt.Sprintf(
		"%v, %s: %d rows, largest %.4f of %g, mean %.5f of %g, %d near-ties, %d mismatches, %d outliers",
		c.cache.Values, what, c.rows, c.largest, c.bound.Largest, c.mean(), c.bound.Mean,
		c.nearTies, c.mismatches, c.outliers)
	if c.within(c.bound) {
		c.t.Log(line)
	} else {
		c.t.Error(line)
	}
	c.differences = differences{}
}

func TestComparisonCanFail(t *testing.T) {
	want, b := expectedRow{IDs: []int{2, 0}, Logits: []float64{5, 4.95}}, bound{Largest: 0.1, Mean: 0.06}
	nan := float32(math.NaN())
	for name, c := range map[string]struct {
		got      []float32
		within   bool
		nearTies int
	}{
		"equal":                 {[]float32{4.95, 0, 5}, true, 0},
		"near-tie":              {[]float32{4.98, 0, 4.97}, true, 1},
		"one logit far off":     {[]float32{4.84, 0, 5}, false, 0},
		"all a little off":      {[]float32{5.03, 0, 5.08}, false, 0},
		"an unlisted id wins":   {[]float32{4.95, 6, 5}, false, 0},
		"NaN at a listed id":    {[]float32{nan, 0, 5}, false, 0},
		"NaN at an unlisted id": {[]float32{4.95, nan, 5}, false, 0},
	} {
		var d differences
		if d.add(c.got, want, b); d.within(b) != c.within || d.nearTies != c.nearTies {
			t.Errorf("%s: %+v, want within %v and %d near-ties", name, d, c.within, c.nearTies)
		}
	}
	var d differences
	if d.add([]float32{4.95, nan, 5}, want, b); d.within(bound{Largest: 1, Mean: 1, Outliers: 1}) {
		t.Error("NaN passes as an outlier")
	}
	if (differences{}).within(b) {
		t.Error("comparing nothing passes")
	}
}

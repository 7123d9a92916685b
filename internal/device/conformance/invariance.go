package conformance

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"hunch/internal/device"
)

// invariantRows is the largest batch of the engine's default settings.
const invariantRows = 2048

// invariance compares a device's results with its own, so it is the other families that show them right.
var invariance = []family{
	{"Products", invariant(testInvariantProducts)},
	{"Norms", invariant(testInvariantNorms)},
	{"Logits", invariant(testInvariantLogits)},
	{"Attention", invariant(testInvariantAttention)},
	{"Recurrence", invariant(testInvariantRecurrence)},
	{"Attenuation", invariant(testInvariantAttenuation)},
}

// RunInvariance tests the promise of [device.Info.Invariant]. Short cases have the same operations and as many rows, on
// small matrices and contexts.
func RunInvariance(t *testing.T, open func() (device.Device, error), short bool) {
	for _, f := range invariance {
		t.Run(f.name, func(t *testing.T) { f.run(t, open, short) })
	}
}

// Variance gives the first failure of each of RunInvariance's families, or "" for one that passes.
func Variance(open func() (device.Device, error), short bool) map[string]string {
	found := map[string]string{}
	for _, f := range invariance {
		found[f.name] = f.firstFailure(open, short)
	}
	return found
}

func invariant(cases func(*suite)) func(*suite) {
	return func(s *suite) {
		l := limits
		l.Rows, l.LogitRows = invariantRows, invariantRows
		s.reopenWith(l)
		cases(s)
	}
}

// rowCounts lie on both sides of where a GPU takes another kernel or divides its work anew.
func (s *suite) rowCounts() []int {
	if s.short {
		return []int{2, 9, 33, 130, invariantRows}
	}
	counts := []int{2, 6, 9, 13, 17, 33, 65, 129, 255, 257, 385, 511, 777, 1100, 1500, invariantRows - 1, invariantRows}
	for rows := 8; rows <= 256; rows += 8 {
		counts = append(counts, rows)
	}
	return counts
}

// feed is an operation's input, of which a batch takes some of the distinctRows.
type feed struct {
	table
	distinct [][]byte
}

func (s *suite) newFeed(rows [][]float64, t device.DType) feed {
	return feed{s.newTable(invariantRows, len(rows[0]), t), encodeRows(rows, t)}
}

func (s *suite) normalFeed(width int, t device.DType) feed {
	return s.newFeed(slices.Collect(slices.Chunk(s.normals(distinctRows*width, 1, t), width)), t)
}

func (s *suite) result(width int, t device.DType) table { return s.newTable(invariantRows, width, t) }

// rowwise is an operation that makes a row of each of its results from a row of each of its feeds.
type rowwise struct {
	name    string
	feeds   []feed
	results []table
	// enqueue gets the batch's rows, padding included, and which of the distinct rows each live one is.
	enqueue func(rows int, which []int32)
}

// tryInvariant runs each distinct row alone, and then at random places of larger batches.
func (s *suite) tryInvariant(op rowwise, cache device.Cache) {
	alone := make([][][]byte, distinctRows)
	for row := range alone {
		alone[row] = s.runRows(op, cache, 1, []int32{int32(row)})
		if slices.ContainsFunc(alone[row], poisoned) {
			s.fail(op.name, "a result was not written")
		}
	}
	for i, rows := range s.rowCounts() {
		which := make([]int32, rows-i%2)
		for r := range which {
			which[r] = s.random.Int32N(distinctRows)
		}
		for result, data := range s.runRows(op, cache, rows, which) {
			s.expectBits(fmt.Sprintf("%s, result %d, %d of %d rows", op.name, result, len(which), rows),
				data, len(which), func(r int) []byte { return alone[which[r]][result] })
		}
	}
}

// runRows returns the live rows of each result.
func (s *suite) runRows(op rowwise, cache device.Cache, rows int, which []int32) (results [][]byte) {
	for _, t := range op.results {
		t.fill(rows)
	}
	for _, f := range op.feeds {
		live := make([][]byte, len(which))
		for r, row := range which {
			live[r] = f.distinct[row]
		}
		f.fill(rows, live...)
	}
	s.dev.SetBatch(device.Batch{
		Rows: rows, Cache: cache,
		Sequences: []device.Sequence{{Count: len(which), Blocks: firstBlocks(cache.BlocksFor(len(which)))}},
	})
	op.enqueue(rows, which)
	for _, t := range op.results {
		results = append(results, s.download(op.name, t.buffer, 0, len(which)*t.rowBytes()))
	}
	return results
}

func (s *suite) expectBits(name string, data []byte, rows int, want func(row int) []byte) {
	differs, size := make([]bool, rows), len(data)/rows
	for r := range differs {
		differs[r] = !bytes.Equal(data[r*size:][:size], want(r))
	}
	if slices.Contains(differs, true) {
		s.fail(name, "other bits in rows "+ranges(differs))
	}
}

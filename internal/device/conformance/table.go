package conformance

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"

	"hunch/internal/device"
)

// poisonByte makes a NaN of every element type, and a token of -1.
const poisonByte = 0xFF

func poison(n int) []byte { return bytes.Repeat([]byte{poisonByte}, n) }

func poisoned(data []byte) bool { return bytes.Count(data, []byte{poisonByte}) == len(data) }

func (s *suite) alloc(size int64) device.Buffer {
	buffer, err := s.dev.Alloc(size)
	s.must(fmt.Sprintf("allocating %d bytes", size), err)
	return buffer
}

func (s *suite) upload(data []byte) device.Buffer {
	buffer := s.alloc(int64(len(data)))
	s.dev.Write(buffer, 0, data)
	return buffer
}

func (s *suite) download(name string, buffer device.Buffer, offset int64, size int) []byte {
	data := make([]byte, size)
	s.must(name, s.dev.Read(data, buffer, offset))
	return data
}

// table is a row-major buffer. One row beyond those in use is a guard that nothing may write.
type table struct {
	*suite
	buffer  device.Buffer
	element device.DType
	width   int
}

func (s *suite) newTable(rows, width int, t device.DType) table {
	return table{s, s.alloc(int64((rows + 1) * width * t.Size())), t, width}
}

func (t table) rowBytes() int { return t.width * t.element.Size() }

// fill writes the live rows, and poisons the padding and the guard.
func (t table) fill(rows int, live ...[]byte) {
	data := poison((rows + 1) * t.rowBytes())
	for r, row := range live {
		copy(data[r*t.rowBytes():], row)
	}
	t.dev.Write(t.buffer, 0, data)
}

// expect compares the table with want, whose nil rows are unspecified, and checks the guard after rows.
func (t table) expect(name string, rows int, want [][]bounded) {
	data := t.download(name, t.buffer, 0, (rows+1)*t.rowBytes())
	if !poisoned(data[rows*t.rowBytes():]) {
		t.fail(name, fmt.Sprintf("the row after the last of %d was written", rows))
	}
	var found mismatches
	for r, row := range want {
		for c, w := range row {
			got := decode(data, r*t.width+c, t.element)
			// NaN fails this comparison.
			if miss := math.Abs(got - w.value); miss <= w.bound {
				if miss > t.worst*w.bound {
					t.worst = miss / w.bound
				}
				continue
			}
			if found.count == 0 {
				found.rows, found.columns = make([]bool, len(want)), make([]bool, t.width)
			}
			found.add(r, c, got, w)
		}
		t.compared += len(row)
	}
	if found.count > 0 {
		t.fail(name, found.String())
	}
}

type mismatches struct {
	count, nans   int
	rows, columns []bool
	examples      []string
}

func (m *mismatches) add(row, column int, got float64, want bounded) {
	m.count++
	if math.IsNaN(got) {
		m.nans++
	}
	m.rows[row], m.columns[column] = true, true
	if len(m.examples) < 3 {
		m.examples = append(m.examples,
			fmt.Sprintf("[%d,%d] got %.7g want %.7g±%.2g", row, column, got, want.value, want.bound))
	}
}

func (m *mismatches) String() string {
	return fmt.Sprintf("%d wrong (%d NaN) of %d×%d, rows %s, columns %s\n%s", m.count, m.nans,
		len(m.rows), len(m.columns), ranges(m.rows), ranges(m.columns), strings.Join(m.examples, "; "))
}

// ranges lists the first runs of marked indices, and where the last one ends.
func ranges(marked []bool) string {
	const shown = 6
	var runs []string
	last := 0
	for i := 0; i < len(marked); i++ {
		if !marked[i] {
			continue
		}
		first := i
		for i+1 < len(marked) && marked[i+1] {
			i++
		}
		if last = i; first == last {
			runs = append(runs, fmt.Sprint(first))
		} else {
			runs = append(runs, fmt.Sprintf("%d-%d", first, last))
		}
	}
	if len(runs) > shown {
		runs = slices.Replace(runs, shown, len(runs), fmt.Sprintf("… (%d runs, up to %d)", len(runs), last))
	}
	return strings.Join(runs, ",")
}

// One broken kernel fails hundreds of cases. The first are told in full, the next by name, and the rest are counted.
const (
	detailedFailures = 6
	namedFailures    = 20
)

func (s *suite) fail(name, detail string) {
	switch s.failures++; {
	case s.failures <= detailedFailures:
		s.Errorf("%s: %s", name, detail)
	case s.failures <= detailedFailures+namedFailures:
		s.Errorf("%s", name)
	}
}

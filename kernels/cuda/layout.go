package cuda

import "hunch/internal/device"

// format is how a unit of quantised weights is stored: one of src/formats.cuh.
type format struct {
	name      string
	unitBytes int
	groups    int // sets of scales in a unit
	// The rows that a block of each of its products takes, rising.
	portableRows, hopperRows, fp8Rows []int
}

// Groups under 128 are rare and FP8 weights are bound by memory for longer, so both have fewer kernels. The largest of
// each is where a block's sums fill half of Hopper's registers (three quarters at maxBlockRows), or a portable ring
// the 99 KB of the smallest cards.
var (
	int4Whole = &format{
		"int4_whole", unitNibbleBytes + groupBytes, 1,
		every(8, 8, 64), append(every(8, 8, 128), every(16, 144, maxBlockRows)...),
		append([]int{16}, every(16, 48, maxFP8BlockRows)...),
	}
	int4Fine = &format{
		"int4_fine", unitNibbleBytes + fineGroups*groupBytes, fineGroups,
		[]int{8, 16, 32}, []int{8, 16, 32, 64, 128}, []int{16, 64, 128, 192, maxFP8BlockRows},
	}
	fp8 = &format{
		"fp8", fp8UnitBytes, 1,
		[]int{8, 16, 32, 64}, []int{8, 16, 32, 64, 128}, []int{16, 64, 96, 128},
	}
)

const maxBlockRows, maxFP8BlockRows = 192, 256

func every(step, first, last int) (counts []int) {
	for count := first; count <= last; count += step {
		counts = append(counts, count)
	}
	return counts
}

// layout is the size of a packed matrix; src/unit.cuh draws it.
type layout struct {
	*format
	tiles     int
	tileUnits int
}

func layoutOf(s device.MatrixShape) layout {
	l := layout{format: int4Whole, tiles: ceilDiv(s.Out, tileOutputs), tileUnits: ceilDiv(s.In, unitInputs)}
	if !s.Int4() {
		l.format = fp8
	} else if s.Group < unitInputs && s.Group != s.In {
		l.format = int4Fine
	}
	return l
}

func (l layout) units() int   { return l.tiles * l.tileUnits }
func (l layout) bytes() int64 { return int64(l.units()) * int64(l.unitBytes) }

// packedParts says where what follows a matrix's units begins, and where it all ends.
type packedParts struct {
	order    int64 // of a Reordered matrix
	headroom int64 // of an int4 matrix with FP8Inputs; see src/product_fp8.cu
	end      int64
}

func partsOf(s device.MatrixShape) packedParts {
	l := layoutOf(s)
	p := packedParts{order: l.bytes(), headroom: l.bytes()}
	if s.Reordered {
		p.headroom += 4 * int64(s.In)
	}
	if p.end = p.headroom; s.FP8Inputs && s.Int4() {
		p.end += 2 * int64(l.tiles*tileOutputs)
	}
	return p
}

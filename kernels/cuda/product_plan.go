package cuda

import "hunch/internal/device"

// int4Layout is the size of a packed matrix; src/int4_layout.cuh draws it.
type int4Layout struct {
	tiles      int
	tileUnits  int
	unitGroups int // sets of scales in a unit
}

func layoutOf(s device.MatrixShape) int4Layout {
	l := int4Layout{tiles: ceilDiv(s.Out, tileOutputs), tileUnits: ceilDiv(s.In, unitInputs), unitGroups: 1}
	if s.Group < unitInputs && s.Group != s.In {
		l.unitGroups = fineGroups
	}
	return l
}

func (l int4Layout) units() int     { return l.tiles * l.tileUnits }
func (l int4Layout) unitBytes() int { return unitNibbleBytes + l.unitGroups*groupBytes }
func (l int4Layout) bytes() int64   { return int64(l.units()) * int64(l.unitBytes()) }

// productPlan divides an int4 product over the multiprocessors; src/int4_tile.cuh draws it.
type productPlan struct {
	blockRows   int // rows that a block takes, which names the kernel
	teams       int
	workers     int
	workerUnits int
	threads     int
	stages      int
	sharedBytes int
}

// maxBlockRows is where a block's sums fill half of its multiprocessor's registers.
const maxBlockRows = 128

// blockRowsFor returns the smallest kernel that takes the rows, or 0 if none does. Groups under 128 are rare, so they
// have fewer kernels. Without Hopper, three stages must fit in 99 KB.
func (h hardware) blockRowsFor(rows int, l int4Layout) int {
	size, limit := roundUp(rows, 8), maxBlockRows/2
	if l.unitGroups > 1 {
		for size, limit = 8, limit/2; size < rows; {
			size *= 2
		}
	}
	if h.hopper {
		limit = maxBlockRows
	}
	if size > limit {
		return 0
	}
	return size
}

func (h hardware) planProduct(rows int, l int4Layout) productPlan {
	// Dequantising a unit costs about as much as multiplying it by this many rows.
	const unitOverheadRows = 24
	// A few more teams than the rows need may divide the multiprocessors better: 11 × 12 is 132, and 9 × 14 only 126.
	const spareTeams = 4

	fewest := 1
	for h.blockRowsFor(ceilDiv(rows, fewest), l) == 0 {
		fewest++
	}
	most := fewest
	if fewest > 2 {
		most += spareTeams
	}
	var best productPlan
	cost := func(p productPlan) int { return (p.blockRows + unitOverheadRows) * p.workerUnits }
	for teams := fewest; teams <= most; teams++ {
		p := productPlan{blockRows: h.blockRowsFor(ceilDiv(rows, teams), l)}
		p.teams = ceilDiv(rows, p.blockRows)
		p.workerUnits = ceilDiv(l.units(), max(1, h.multiprocessors/p.teams))
		// Whole tiles leave no parts to add up, which is worth a little imbalance.
		// With few rows memory is the limit, and it is kept busy by five multiprocessors out of six.
		imbalancePercent := 4
		if rows <= 32 {
			imbalancePercent = 20
		}
		whole := roundUp(p.workerUnits, l.tileUnits)
		if (whole-p.workerUnits)*100 <= p.workerUnits*imbalancePercent {
			p.workerUnits = whole
		}
		p.workers = ceilDiv(l.units(), p.workerUnits)
		if teams == fewest || cost(p) < cost(best) {
			best = p
		}
	}
	h.sizeBlock(&best, l)
	return best
}

// sizeBlock follows THREADS in src/int4_hopper.cuh and STAGES in src/int4_ampere.cuh.
func (h hardware) sizeBlock(p *productPlan, l int4Layout) {
	stageBytes := l.unitBytes() + p.blockRows*unitInputs*2
	if !h.hopper {
		p.threads, p.stages = productThreads, 3
		if p.blockRows <= 24 {
			p.stages = 4
		}
		p.sharedBytes = p.stages * stageBytes
		return
	}
	const barrierBytes = 3 * maxStages * 8
	p.threads = productThreads + 64
	if p.blockRows > 64 {
		p.threads = productThreads + 128
	}
	p.stages = min(maxStages, (h.sharedBytes-barrierBytes)/stageBytes)
	// This is over half of shared memory, so a product that starts early cannot put two blocks on a multiprocessor.
	p.sharedBytes = p.stages*stageBytes + barrierBytes
}

// splitsTiles reports whether some tile's sums come in parts.
func (p productPlan) splitsTiles(l int4Layout) bool { return p.workerUnits%l.tileUnits != 0 }

// sumsBytes is room for the sums of any product of up to the given size: a slot for each tile and each worker.
func (h hardware) sumsBytes(rows, outputs int) int64 {
	slotRows := int64(ceilDiv(outputs, tileOutputs))*int64(rows) + int64(max(h.multiprocessors*maxBlockRows, rows))
	return slotRows * tileOutputs * 4
}

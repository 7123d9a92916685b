package cuda

import "slices"

// productPlan divides a product over the multiprocessors; src/product_tile.cuh draws it.
type productPlan struct {
	blockRows   int // rows that a block takes, which names the kernel
	teams       int
	workers     int
	runUnits    int
	workerRuns  int
	threads     int
	stages      int
	sharedBytes int
}

func (p productPlan) workerUnits() int { return p.workerRuns * p.runUnits }

// arithmetic is what the tensor cores multiply weights with.
type arithmetic struct {
	family         string // of its kernels
	activationSize int
	overheadRows   int // dequantising a unit costs about as much as multiplying it by this many rows
	storeUnits     int // storing a tile's sums and reading them back costs about as much as multiplying this many units
}

var (
	halfArithmetic = arithmetic{"product", 2, 24, 8}
	fp8Arithmetic  = arithmetic{"product_fp8", 1, 48, 15}
)

// blockRows lists the kernels that the card has for a format, and that suit so many rows.
func (h hardware) blockRows(f *format, a arithmetic, rows int) []int {
	// Wider blocks dequantise less, which at the power limit gains a full chunk 1.6%. With fewer teams they lose more.
	const narrowRows, wideFrom = 128, 10*maxBlockRows + 1
	switch {
	case a == fp8Arithmetic:
		return f.fp8Rows
	case h.hopper && rows < wideFrom:
		return f.hopperRows[:slices.Index(f.hopperRows, narrowRows)+1]
	case h.hopper:
		return f.hopperRows
	}
	return f.portableRows
}

func (h hardware) planProduct(rows int, l layout, a arithmetic) productPlan {
	// A few more teams than the rows need may divide the multiprocessors better: 11 × 12 is 132, and 9 × 14 only 126.
	const spareTeams = 4

	kernels := h.blockRows(l.format, a, rows)
	fewest := ceilDiv(rows, slices.Max(kernels))
	most := fewest
	if fewest > 2 {
		most += spareTeams
	} else if h.hopper && rows > 64 { // more teams have fewer workers each, which cut tiles into fewer parts
		most *= 2
	}
	var best productPlan
	cost := func(p productPlan) int {
		return (p.blockRows+a.overheadRows)*p.workerUnits() + a.storeUnits*p.blockRows*p.parts(l)/p.workers
	}
	for teams := fewest; teams <= most; teams++ {
		smallest, _ := slices.BinarySearch(kernels, ceilDiv(rows, teams))
		p := productPlan{blockRows: kernels[smallest]}
		p.teams = ceilDiv(rows, p.blockRows)
		p.runUnits, p.workerRuns = h.runs(rows, l, max(1, h.multiprocessors/p.teams))
		p.workers = ceilDiv(l.units(), p.workerUnits())
		if teams == fewest || cost(p) < cost(best) {
			best = p
		}
	}
	h.sizeBlock(&best, l, a)
	return best
}

// runs shares a matrix between workers. An invariant card cuts tiles where one row has them cut.
func (h hardware) runs(rows int, l layout, workers int) (runUnits, workerRuns int) {
	if !h.invariant {
		return evenRun(rows, l, workers), 1
	}
	runUnits = evenRun(1, l, h.multiprocessors)
	if runUnits%l.tileUnits == 0 {
		return ceilDiv(l.tiles, workers) * l.tileUnits, 1
	}
	// Runs that end with their tile cut it into one part fewer, and many rows pay for every part.
	if parts := l.tileUnits / runUnits; parts > 0 && l.tileUnits%parts == 0 && nearly(runUnits, l.tileUnits/parts, 4) {
		runUnits = l.tileUnits / parts
	}
	return runUnits, ceilDiv(ceilDiv(l.units(), runUnits), workers)
}

// evenRun is a worker's equal share of the units.
func evenRun(rows int, l layout, workers int) int {
	// Whole tiles leave no parts to add up, which is worth a little imbalance.
	// With few rows memory is the limit, and it is kept busy by five multiprocessors out of six.
	imbalancePercent := 4
	if rows <= oneTeamRows {
		imbalancePercent = 20
	}
	even := ceilDiv(l.units(), workers)
	if whole := roundUp(even, l.tileUnits); nearly(even, whole, imbalancePercent) {
		return whole
	}
	return even
}

func nearly(even, longer, percent int) bool { return (longer-even)*100 <= even*percent }

// sizeBlock follows THREADS in src/product_ring.cuh and STAGES in src/product_ampere.cuh.
func (h hardware) sizeBlock(p *productPlan, l layout, a arithmetic) {
	stageBytes := l.unitBytes + p.blockRows*unitInputs*a.activationSize
	if !h.hopper {
		p.threads, p.stages = productThreads, 3
		if l.format == fp8 {
			p.stages = 2
		} else if p.blockRows <= 24 {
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
	// FP8 units are twice as large, so fewer of them leave the room that maxStages does.
	deepest := maxStages
	if l.format == fp8 {
		deepest /= 2
	}
	p.stages = min(deepest, (h.sharedBytes-barrierBytes)/stageBytes)
	// This is over half of shared memory, so a product that starts early cannot put two blocks on a multiprocessor.
	p.sharedBytes = p.stages*stageBytes + barrierBytes
}

// parts is the number of times that the workers of a team store sums.
func (p productPlan) parts(l layout) (count int) {
	for first := 0; first < l.units(); first += p.runUnits {
		count += (min(first+p.runUnits, l.units())-1)/l.tileUnits - first/l.tileUnits + 1
	}
	return count
}

// splitsTiles reports whether some tile's sums come in parts.
func (p productPlan) splitsTiles(l layout) bool { return p.runUnits%l.tileUnits != 0 }

// sumsBytes is room for the sums of any product of up to the given size: a slot for each tile and each run.
func (h hardware) sumsBytes(rows, outputs, blockRows int) int64 {
	if h.invariant {
		blockRows = rows // the runs do not get fewer with more teams
	}
	slotRows := int64(ceilDiv(outputs, tileOutputs))*int64(rows) + int64(max(h.multiprocessors*blockRows, rows))
	return slotRows * tileOutputs * 4
}

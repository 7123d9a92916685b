package cuda

import (
	"fmt"

	"hunch/internal/device"
)

// Sizes that the kernels fix. expert_params.h gives their reasons, and experts.go holds the two in step.
const (
	maxExperts       = 1024
	fusedExperts     = 128
	fp16UnitInputs   = 64
	fp4UnitBytes     = unitNibbleBytes + tileOutputs*unitInputs/device.FP4Group
	wideGroupRows    = 160
	fp8GroupRows     = 96
	wideGroupThreads = productThreads + 128
	groupRecordBytes = 16
)

// fusesRouter reports whether one kernel both scores and chooses the experts. It reads the router anew for every eight
// rows, which pays while each of its blocks has a multiprocessor.
func (h hardware) fusesRouter(rows int, router device.MatrixShape) bool {
	return h.hopper && !h.invariant && !router.Quantised() && router.Out <= fusedExperts && rows <= h.multiprocessors
}

// expertLayout is the size of one matrix of a stack. One of int4 or FP8 is packed like any other, and src/fp16.cuh and
// src/fp4.cuh draw the rest.
type expertLayout struct {
	name                  string // of its format
	unitInputs, tileUnits int
	// Of a unit: what its warps have, and the scales and zeros after that.
	weightBytes, scaleBytes int
	bytes                   int64
}

func expertLayoutOf(s device.MatrixShape) expertLayout {
	if !s.Quantised() {
		units := ceilDiv(s.In, fp16UnitInputs)
		return expertLayout{
			name: "fp16", unitInputs: fp16UnitInputs, tileUnits: units, weightBytes: tileOutputs * fp16UnitInputs * 2,
			bytes: int64(s.Out) * int64(units) * fp16UnitInputs * 2,
		}
	}
	if s.Type == device.FP4 {
		const factorBytes = 4
		units := ceilDiv(s.In, unitInputs)
		return expertLayout{
			name: "fp4", unitInputs: unitInputs, tileUnits: units, weightBytes: fp4UnitBytes,
			bytes: int64(s.Out) * int64(units*fp4UnitBytes/tileOutputs+factorBytes),
		}
	}
	l, weightBytes := layoutOf(s), tileOutputs*unitInputs
	if s.Int4() {
		weightBytes = unitNibbleBytes
	}
	return expertLayout{
		name: l.name, unitInputs: unitInputs, tileUnits: l.tileUnits,
		weightBytes: weightBytes, scaleBytes: l.unitBytes - weightBytes, bytes: partsOf(packedExpert(s)).end,
	}
}

// packedExpert is the shape that an expert is packed as. Grouped products have fp32 sums, and so need no headroom.
func packedExpert(s device.MatrixShape) device.MatrixShape {
	s.FP8Inputs = false
	return s
}

// groupPlan says how an expert's rows are cut into groups. How many each has is known only on the device.
type groupPlan struct {
	rows      int // the most that a group has
	maxGroups int
	wide      bool // the products are those of src/grouped_wide.cu, and not of src/grouped.cu
}

// planGroups is for a batch in which each row chooses active of the experts.
func (h hardware) planGroups(rows, active, experts int, fp8Arithmetic bool) groupPlan {
	// Trained routers have favourites. One that still needs several groups is read by all of them at once, through L2.
	const favour = 2
	const widestByWarps, widestPortable = 16, 64

	choices := rows * active
	likely := min(rows, ceilDiv(favour*choices, experts))
	p := groupPlan{rows: 8}
	for p.rows < min(likely, widestPortable) {
		p.rows *= 2
	}
	switch {
	case fp8Arithmetic:
		p.rows, p.wide = fp8GroupRows, true
	case h.hopper && p.rows > widestByWarps:
		p.rows, p.wide = wideGroupRows, true
	}
	// An expert's first choice makes a group, and so does every p.rows-th after it.
	woken := min(choices, experts)
	p.maxGroups = min(woken+(choices-woken)/p.rows, experts*ceilDiv(rows, p.rows))
	return p
}

// groupedPlan is the launch of a grouped product.
type groupedPlan struct {
	family, kernel               string
	x, y                         int
	threads, stages, sharedBytes int
}

// groupedStages is the depth of the ring in src/grouped.cu.
func (h hardware) groupedStages(groupRows int, s device.StackShape) int {
	if h.hopper && groupRows == 8 {
		switch {
		case s.Gated && !s.Quantised():
			return 12 // these nearly fill shared memory, so most blocks of the second product start as they end
		case s.Int4() && layoutOf(s.MatrixShape).format == int4Whole:
			return 3 // dequantising needs more warps than deep rings leave room for
		}
	}
	// As many as fit the 99 KB of the smallest cards, but 32 KB in flight are enough for one warp.
	return map[int]int{8: 8, 16: 6, 32: 4, 64: 2}[groupRows]
}

func (h hardware) planGrouped(g groupPlan, s device.StackShape, a arithmetic) groupedPlan {
	l := expertLayoutOf(s.MatrixShape)
	if !g.wide {
		p := groupedPlan{family: "grouped", y: g.maxGroups, threads: 4 * g.rows, stages: h.groupedStages(g.rows, s)}
		p.kernel, p.x = fmt.Sprintf("grouped_%d_%d_%s", g.rows, p.stages, l.name), ceilDiv(s.Out, p.threads)
		p.sharedBytes = p.stages * (g.rows*l.unitInputs*2 + l.weightBytes/tileOutputs*p.threads + l.scaleBytes)
		return p
	}
	p := groupedPlan{
		family: "grouped_wide", kernel: "grouped_" + l.name,
		x: min(h.multiprocessors, g.maxGroups*ceilDiv(s.Out, tileOutputs)), y: 1, threads: wideGroupThreads,
	}
	ringRows := wideGroupRows
	if a == fp8Arithmetic {
		p.kernel, ringRows = "rounded_"+l.name, fp8GroupRows
	}
	const barrierBytes = 3 * maxStages * 8
	stageBytes := ringRows*l.unitInputs*a.activationSize + l.weightBytes + l.scaleBytes
	p.stages = min(maxStages, (h.sharedBytes-barrierBytes)/stageBytes)
	p.sharedBytes = p.stages*stageBytes + barrierBytes
	return p
}

package cuda

import (
	"time"

	"hunch/internal/device"
)

// Sizes that the kernels fix. params.h gives their reasons, and kernels.go holds the two in step.
const (
	tileOutputs     = 256
	unitInputs      = 128
	unitNibbleBytes = tileOutputs * unitInputs / 2
	groupBytes      = tileOutputs * 5 / 2
	fineGroups      = 4
	fp8UnitBytes    = tileOutputs * (unitInputs + 2)
	productThreads  = 256
	maxStages       = 8
	oneTeamRows     = 32
	judgementBytes  = 152
	attendQueries   = 64
	prefillQueries  = 192
	attendKeys      = 64
	partialExtra    = 4
	sliceDims       = 128
	slicedThreads   = 256

	invariantBlocksEach = 2
	shortestSegment     = 128
	doublingSegments    = 16
)

// graphRows is where launching a pass's kernels one by one hides behind running them, even for a 3B model.
const graphRows = 256

func (h hardware) info(name string, ranks int) device.Info {
	info := device.Info{
		Name: name, Activation: device.F16, Ranks: ranks, OwnMemory: true, Throttles: true, Patience: time.Minute,
		GraphRows: graphRows, PaysForPadding: true,
		// The driver stores each of a call's kernels with its parameters.
		GraphCallBytes: 12 << 10,
		// Shorter attention hides behind the launches.
		LongContext: 16384,
		Invariant:   h.invariant,
	}
	if h.hopper {
		info.FP8Rows, info.FP8Pays = h.fp8Rows(), true
	}
	return info
}

// fp8Rows is where FP8 arithmetic wins back the kernel that rounds the activations, if it may depend on the rows.
func (h hardware) fp8Rows() int {
	if h.invariant {
		return 1
	}
	return 33
}

// hardware is what the division of work depends on.
type hardware struct {
	hopper          bool // the sm_90a kernels are in use
	multiprocessors int
	sharedBytes     int  // the most that one block can have
	invariant       bool // see device.Info.Invariant
}

// orderRows is the number of rows that may choose how a kernel divides its sums.
func (h hardware) orderRows(rows int) int {
	if h.invariant {
		return 1
	}
	return rows
}

func ceilDiv[T int | int64](a, b T) T { return (a + b - 1) / b }

func roundUp[T int | int64](a, b T) T { return ceilDiv(a, b) * b }

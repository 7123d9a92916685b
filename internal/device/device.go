// Package device is the seam between the engine and its back ends. Models, proposers and verification are written
// once against [Device], so a test without a GPU runs the same step that the GPU runs.
package device

import (
	"fmt"
	"time"
)

// Device is an ordered queue of work over memory that the back end owns.
//
// The goroutine that opened a Device makes every call on it. Methods without an error result only enqueue work: the
// first failure is kept, later work is dropped, and Read, Sync and Record return it. No method keeps a slice that it
// was given.
type Device interface {
	Memory
	Layers
	Stopwatch
	Group

	// Info says what the device can do.
	Info() Info

	// SetBatch makes b the batch that later Layers work on, whether they are called directly or replayed.
	SetBatch(b Batch)
	// Record freezes the Layers calls that body makes, and runs none of them. Any other call in body is an error.
	Record(body func()) (Graph, error)
	// Replay enqueues a recorded graph, which works on the current batch.
	Replay(g Graph)

	// These carry per-step lists from the host, so they are never recorded. Each takes up to Limits.LogitRows rows.
	Head(op Head)
	Rescore(op Rescore)
	Temper(op Temper)
	Adjust(op Adjust)
	Mask(op Mask)
	Sample(op Sample)
	Rank(op Rank)
	Extend(op Extend)
	Select(op Select)

	// Sync waits for all enqueued work.
	Sync() error
	// Close releases everything that the device allocated.
	Close() error
}

// Memory allocates and moves data. Allocations live until Close.
type Memory interface {
	// Capacity reports the bytes that can still be allocated, and the size of the device's memory.
	Capacity() (free, total int64, err error)
	// ScratchBytes is what Reserve(l) will allocate.
	ScratchBytes(l Limits) int64
	// Reserve allocates worst-case scratch. It is called once, before any batch or operation.
	Reserve(l Limits) error

	// Alloc returns a buffer with unspecified contents.
	Alloc(bytes int64) (Buffer, error)
	// Write enqueues a copy of src to dst at a byte offset.
	Write(dst Buffer, offset int64, src []byte)
	// Read waits for all enqueued work, then fills dst from src at a byte offset.
	Read(dst []byte, src Buffer, offset int64) error
	// Peek enqueues a copy of src's first bytes to the host, from 1 to MaxPeek of them. Peeked waits for that copy but
	// for no later work, and fills dst, which is as long.
	Peek(src Buffer, bytes int)
	Peeked(dst []byte) error

	// MatrixBytes is what a matrix of this shape, all its parts together, will occupy.
	MatrixBytes(s MatrixShape) int64
	// NewMatrix copies parts, which differ only in Out, into one matrix whose outputs are theirs in order.
	NewMatrix(parts ...HostMatrix) (Matrix, error)
	// NewGatedMatrix copies two matrices of one shape into the form that ProjectGated takes. Out doubles.
	NewGatedMatrix(gate, up HostMatrix) (Matrix, error)

	// StackBytes is what a stack of this shape will occupy.
	StackBytes(s StackShape) int64
	// NewStack returns a stack whose experts must each be set once before it is used. They come one at a time, so that
	// the host never holds a whole layer's.
	NewStack(s StackShape) (Stack, error)
	// SetExpert copies what NewMatrix would take, or for a Gated stack NewGatedMatrix.
	SetExpert(s Stack, expert int, parts ...HostMatrix) error
}

// MaxPeek is room for the token ids of any step.
const MaxPeek = 16 << 20

// CheckPeek refuses a size that Peek does not take.
func CheckPeek(bytes int) error {
	if bytes < 1 || bytes > MaxPeek {
		return fmt.Errorf("a peek at %d bytes is not from 1 to %d", bytes, MaxPeek)
	}
	return nil
}

// Layers are the operations of a forward pass. Each works on the rows of the current batch and reads lengths,
// positions and block tables when it runs, so one recording serves every batch with the same Batch.Rows.
type Layers interface {
	Embed(op Embed)
	ProjectQKV(op ProjectQKV)
	Attend(op Attend)
	Recur(op Recur)
	Attenuate(op Attenuate)
	ProjectGated(op ProjectGated)
	ProjectRectified(op ProjectRectified)
	ProjectResidual(op ProjectResidual)
	Route(op Route)
	MixExperts(op MixExperts)
	Project(op Project)
	Place(op Place)
}

// Stopwatch times stretches of the queue, without making the host wait between them.
type Stopwatch interface {
	// Mark notes when the device reaches this point of its queue. It is never recorded.
	Mark()
	// Laps fills laps with the times from each mark to the next, and forgets the marks. It follows a Read or Sync.
	Laps(laps []time.Duration) error
}

// Buffer is device memory. Only the device that allocated it can use it.
type Buffer interface {
	Bytes() int64
}

// Graph is a recorded run of Layers calls.
type Graph interface {
	// Rows is the Batch.Rows that the graph was recorded for.
	Rows() int
}

// Info is all that the packages above the seam know of a back end.
type Info struct {
	// Name is the hardware's own, such as "NVIDIA H100 80GB HBM3".
	Name string
	// Activation is the element type of buffers that the operations call activations: F32 or F16.
	Activation DType
	// Invariant is set if every bit of a row's results follows from its own inputs and context: not from the other
	// rows, their number, its place among them, or the batches and blocks in which its context was stored.
	Invariant bool
	// FP8Rows is the fewest rows at which a product honours MatrixShape.FP8Inputs, and 0 if the device cannot.
	FP8Rows int
	// FP8Pays is set if those products are faster than with wider activations.
	FP8Pays bool
	// GraphRows is the largest Batch.Rows for which replaying a graph beats direct calls.
	GraphRows int
	// GraphCallBytes bounds the memory that each call of a graph takes, at its recording or its first replay.
	GraphCallBytes int64
	// PaysForPadding is set if a batch's padding rows take as long as live ones.
	PaysForPadding bool
	// OwnMemory is set if the host does not share the device's memory, so that it can be measured and filled.
	OwnMemory bool
	// Throttles is set if the device lowers its clock to stay within a power limit.
	Throttles bool
	// LongContext is a length at which attention stands out from the rest of a pass, and is still quick to time.
	LongContext int
	// Patience is far above the time of any sound pass.
	Patience time.Duration
	// Ranks is the size of the device's group, and 0 if it is alone.
	Ranks int
}

// Limits bound every batch and operation, over all the models that share a device.
type Limits struct {
	Rows       int // Batch.Rows
	Blocks     int // block table entries of a batch, all sequences and tables together
	LogitRows  int // rows of one Head, Adjust, Mask, Sample or Rank
	Width      int // In or Out of any matrix; a head's Out does not count
	Vocabulary int // Out of a head
	QueryWidth int // query heads × head size
	// ReorderedWidth is the largest In of a Reordered matrix.
	ReorderedWidth int
	// FP8Width is the largest In of a matrix with FP8Inputs.
	FP8Width int
	// Experts is the Count of any stack, ActiveExperts the choices of a row, and ExpertWidth the In of any stack. An
	// expert's shape counts against the limits above too.
	Experts, ActiveExperts, ExpertWidth int
	// WideHead is the largest head size, and may be 0 if none is above NarrowHead.
	WideHead int
	// RecurrentWidth is the largest StateShape.Width.
	RecurrentWidth int
}

// HeadSize is the largest that the limits allow.
func (l Limits) HeadSize() int { return max(l.WideHead, NarrowHead) }

// Union returns the smallest limits that cover both l and o.
func (l Limits) Union(o Limits) Limits {
	return Limits{
		Rows:       max(l.Rows, o.Rows),
		Blocks:     max(l.Blocks, o.Blocks),
		LogitRows:  max(l.LogitRows, o.LogitRows),
		Width:      max(l.Width, o.Width),
		Vocabulary: max(l.Vocabulary, o.Vocabulary),
		QueryWidth: max(l.QueryWidth, o.QueryWidth),

		ReorderedWidth: max(l.ReorderedWidth, o.ReorderedWidth),
		FP8Width:       max(l.FP8Width, o.FP8Width),

		Experts:       max(l.Experts, o.Experts),
		ActiveExperts: max(l.ActiveExperts, o.ActiveExperts),
		ExpertWidth:   max(l.ExpertWidth, o.ExpertWidth),

		WideHead:       max(l.WideHead, o.WideHead),
		RecurrentWidth: max(l.RecurrentWidth, o.RecurrentWidth),
	}
}

package device

import (
	"fmt"
	"slices"
)

// A recurrent layer keeps a state of a fixed size in place of keys and values. A token that has entered it cannot be
// taken out again. So rows that may be rejected are pending: they get their results, but only their inputs are kept,
// and the next pass folds in those that were accepted.

// StateShape is the geometry of a model's recurrent layers. The zero value has none.
type StateShape struct {
	Layers     int
	KeyHeads   int
	ValueHeads int // up to MaxStateGroup times KeyHeads
	HeadSize   int // 32, 64 or MaxStateHead, for keys and values alike
	Taps       int // of the convolution: 2 to MaxTaps
}

// These bound a StateShape, and the Saves of a State.
const (
	MaxStateGroup = 8
	MaxStateHead  = 128
	MaxTaps       = 4
	MaxSaves      = 3
)

// Channels is the width of the queries, keys and values together.
func (s StateShape) Channels() int { return (2*s.KeyHeads + s.ValueHeads) * s.HeadSize }

// Width is the number of outputs of a Recur's two matrices.
func (s StateShape) Width() int { return s.Channels() + s.ValueHeads*(s.HeadSize+2) }

// Bytes is the size of a state. Each layer has a matrix for each value head and the convolution's past inputs, in F32.
func (s StateShape) Bytes() int64 {
	return 4 * int64(s.Layers) * int64(s.ValueHeads*s.HeadSize*s.HeadSize+(s.Taps-1)*s.Channels())
}

// InputBytes is what a pending row leaves: each layer's channels, and its b and a, in F32.
func (s StateShape) InputBytes() int64 {
	return 4 * int64(s.Layers) * int64(s.Channels()+2*s.ValueHeads)
}

// Check reports whether every back end can run the shape.
func (s StateShape) Check() error {
	switch {
	case s.Layers < 1 || s.KeyHeads < 1 || s.ValueHeads < 1 || s.ValueHeads%s.KeyHeads != 0 ||
		s.ValueHeads > MaxStateGroup*s.KeyHeads:
		return fmt.Errorf("%d recurrent layers of %d value heads over %d key heads: each key head must have from 1 "+
			"to %d value heads", s.Layers, s.ValueHeads, s.KeyHeads, MaxStateGroup)
	case !slices.Contains([]int{32, 64, MaxStateHead}, s.HeadSize):
		return fmt.Errorf("recurrent heads of size %d: they must be 32, 64 or %d wide", s.HeadSize, MaxStateHead)
	case s.Taps < 2 || s.Taps > MaxTaps:
		return fmt.Errorf("a convolution over %d tokens: it must be over 2 to %d", s.Taps, MaxTaps)
	}
	return nil
}

// State is one sequence's part of a batch in the recurrent layers.
//
// Its tables name whole blocks of the arena, whatever Cache.Offset says: Paging.State for a state, and Paging.Inputs
// for some rows' inputs. More are ignored. The layout across them is the back end's own, and a row's inputs lie in the
// same place however many follow. Nothing that is written may be named twice in a batch.
type State struct {
	// Blocks has the state at the position Start − Accepted, and gets the one before the Pending rows. The state at
	// position 0 is zero, and is not read.
	Blocks []int32
	// From, if set, is read in place of Blocks, and stays as it is. Sequences may share it.
	From []int32
	// Inputs has those of the rows that were pending in the sequence's last pass, of which the first Accepted count. It
	// gets those of the last Pending rows of this one.
	Inputs            []int32
	Accepted, Pending int
	// Saves are in ascending order.
	Saves []Save
}

// Save asks for a copy of the state that so many tokens lead to. That is a multiple of TileTokens, from the position of
// the state that is read to that of the one that is written.
type Save struct {
	Position int
	Blocks   []int32
}

// checkState returns the number of table entries that a pass uses.
func (s Sequence) checkState(p Paging, arenaBlocks int64) (entries int, err error) {
	t := s.State
	if t == nil || t.Accepted < 0 || t.Accepted > s.Start || t.Pending < 0 || t.Pending > s.Count ||
		len(t.Saves) > MaxSaves {
		return 0, fmt.Errorf("has %d tokens from position %d, and the state %+v", s.Count, s.Start, t)
	}
	use := func(table []int32, count int) {
		outside := func(block int32) bool { return block < 0 || int64(block) >= arenaBlocks }
		if entries += count; len(table) < count || slices.ContainsFunc(table[:count], outside) {
			err = fmt.Errorf("needs %d blocks of an arena of %d for its state, and has %v", count, arenaBlocks, table)
		}
	}
	use(t.Blocks, p.State())
	if use(t.Inputs, p.Inputs(max(t.Accepted, t.Pending))); len(t.From) > 0 {
		use(t.From, p.State())
	}
	earliest := s.Start - t.Accepted
	for _, save := range t.Saves {
		if at := save.Position; at < earliest || at > s.Start+s.Count-t.Pending || at%TileTokens != 0 {
			return 0, fmt.Errorf("cannot save its state at position %d", at)
		}
		use(save.Blocks, p.State())
		earliest = save.Position + 1
	}
	return entries, err
}

// Recur is a Gated DeltaNet layer, up to its output projection.
//
// Each channel x of In × Weight becomes SiLU(Σ Taps[i] × x[position − (taps − 1) + i]), where x is 0 before the text.
// Each query and key head is then divided by sqrt(Σ x² + KeyEpsilon), and queries by √HeadSize too. Value head h has
// the q and k of key head h / (ValueHeads/KeyHeads), and a matrix S, which every token changes and then reads:
//
//	S ← α S                      α = exp(−exp(LogRates[h]) × softplus(a + RateBias[h]))
//	S ← S + β k (v − Sᵀk)ᵀ       β = σ(b)
//	Out = Norm(Sᵀq) × SiLU(z)
//
// S is F32 between passes. Within one, a back end may take a chunk of tokens at once as products of matrices, and round
// the sums of Weight and those products' operands to activations. One that is Invariant gives a row the same bits
// however the text was cut, and whichever rows were pending. A row that is not finite may spoil its sequence's earlier
// rows of the pass, unless it is pending.
type Recur struct {
	Rows   int
	In     Buffer // activation [Rows, Weight.In]
	Weight Matrix // outputs: all query heads, key heads and value heads, which are the channels, then z for each value
	// Gates is apart because checkpoints seldom quantise it.
	Gates              Matrix // outputs: b for each value head, then a; no FP8Inputs
	Taps               Buffer // F32 [channels, State.Taps]
	LogRates, RateBias Buffer // F32 [ValueHeads]
	Norm               Norm   // over one head; no Bias, not Centred

	Cache Cache
	Layer int    // among the recurrent ones
	Out   Buffer // activation [Rows, ValueHeads, HeadSize]; not In
}

// KeyEpsilon is that of Recur's queries and keys.
const KeyEpsilon = 1e-6

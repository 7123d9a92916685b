package device

import "cmp"

// The operations below are fused as far as the fastest kernels need: each product is joined to whatever reads its
// sums, so those never pass through a buffer of the model's. Sums and the residual stream are F32. "Activation" is
// Info.Activation. Buffers are row-major and hold at least Rows rows.
//
// Rows is always the Batch.Rows of the batch that the operation runs on, and Cache its Batch.Cache. They are repeated
// because a recording is made before its batches exist.

// Norm is x / sqrt(mean(x²) + Epsilon) × Weight + Bias.
type Norm struct {
	Weight  Buffer // F32 [width]
	Bias    Buffer // F32 [width], or nil
	Epsilon float32
	// Centred first subtracts the mean from x, which makes a LayerNorm.
	Centred bool
}

// Embed starts a pass: Residual = Scale × Table[id] + Positions[position], Out = Norm(Residual). An id outside the
// table, such as Invalid, reads row 0.
type Embed struct {
	Rows      int
	Tokens    Buffer // int32, indexed from Sequence.Slot
	Table     Matrix // dense, with Out = vocabulary and In = hidden, so that it can also be the head
	Scale     Scale
	Positions Buffer // F32 [any, hidden], or nil; later positions read its last row
	Norm      Norm   // with no Weight, Out = Residual
	Residual  Buffer // F32 [Rows, hidden]
	Out       Buffer // activation [Rows, hidden]
}

// Scale is a factor whose zero value stands for 1.
type Scale float32

// Factor is the number to multiply by.
func (s Scale) Factor() float32 { return cmp.Or(float32(s), 1) }

// ProjectQKV computes In × Weight + Bias, norms each head, rotates the query and key heads, scales all heads, writes
// the queries to Queries, and stores the keys and values in the cache.
//
// Rotation pairs element i of a head with element i + HeadSize/2, by the angle float32(position) × Frequencies[i],
// itself rounded to F32.
type ProjectQKV struct {
	Rows               int
	In                 Buffer // activation [Rows, Weight.In]
	Weight             Matrix // outputs: all query heads, then key heads, then value heads
	Bias               Buffer // F32 [Weight.Out], or nil
	QueryNorm, KeyNorm Norm   // over one head; both or neither have a Weight; no Bias, not Centred
	ValueNorm          Norm   // likewise, and with no Weight it changes nothing
	Frequencies        Buffer // F32 [HeadSize/2]; a zero leaves its pair as it is

	QueryScale, KeyScale, ValueScale Scale

	Cache Cache
	// Layer counts those of one kind, and all sizes here are those of Cache.Kind(Sliding).
	Layer   int
	Sliding bool
	Queries Buffer // activation [Rows, QueryHeads, HeadSize], or nil to fill only the cache
}

// QueryHeads is the number that Weight has: none without Queries.
func (op ProjectQKV) QueryHeads() int {
	if op.Queries == nil {
		return 0
	}
	return op.Cache.QueryHeads
}

// Attend is causal attention with scores scaled by 1/√HeadSize. Query head h reads key head
// h / (QueryHeads/KVHeads). Every key and value comes from the cache, the batch's own too, so that the result does
// not depend on how a prompt was cut into chunks. A row is not affected by later rows, even non-finite ones.
type Attend struct {
	Rows    int
	Queries Buffer // activation [Rows, QueryHeads, HeadSize]
	Cache   Cache
	Layer   int
	Sliding bool // as in ProjectQKV
	// Sinks, if set, has one more score for each query head, which is not scaled. It takes its share of the softmax,
	// and has no value.
	Sinks    Buffer // finite F32 [QueryHeads]
	OutScale Scale
	Out      Buffer // activation [Rows, QueryHeads, HeadSize]
}

// ProjectGated computes Out = Gate(In × gate, In × up).
type ProjectGated struct {
	Rows   int
	In     Buffer // activation [Rows, Weight.In]
	Weight Matrix // from NewGatedMatrix
	Gate   Gate
	Out    Buffer // activation [Rows, Weight.Out/2]
}

// ProjectRectified computes Out = max(In × Weight + Bias, 0). NaN stays NaN.
type ProjectRectified struct {
	Rows   int
	In     Buffer // activation [Rows, Weight.In]
	Weight Matrix // Out is a multiple of 32
	Bias   Buffer // F32 [Weight.Out], or nil
	Out    Buffer // activation [Rows, Weight.Out]; not In
}

// Attenuate multiplies Values by σ(In × Weight). Each output has an equal run of the columns: all, for example, or one.
type Attenuate struct {
	Rows   int
	In     Buffer // activation [Rows, Weight.In]
	Weight Matrix // Out divides Width
	Values Buffer // activation [Rows, Width]; not In
	Width  int    // a multiple of 32
}

// ProjectResidual computes Residual += Scale × (In × Weight + Bias), then Out = Norm(Residual) for the next block.
type ProjectResidual struct {
	Rows     int
	In       Buffer // activation [Rows, Weight.In]
	Weight   Matrix // Out is a multiple of 32
	Bias     Buffer // F32 [Weight.Out], or nil
	Scale    Scale
	Sandwich Sandwich
	Norm     Norm
	// NormsResidual leaves the normed values in Residual too, for models that norm after each block.
	NormsResidual bool
	// Partial, in a [Group], sums In × Weight over the ranks first. Every rank gets the same bits.
	Partial  bool
	Residual Buffer // F32 [Rows, Weight.Out]
	Out      Buffer // activation [Rows, Weight.Out]; not In
}

// Head computes logits: row First + i of Out is row Rows[i] of In times Weight.
type Head struct {
	In     Buffer // activation [any, Weight.In]
	Rows   []int32
	Weight Matrix
	Out    Buffer // F32 [any, Weight.Out]
	First  int
	// Sliced, if not 0, is the width of Out in a [Group]. Each rank's Weight then has an equal slice of the outputs, in
	// order and padded by at most 256 each. Only rank 0 needs an Out.
	Sliced int
}

// Temper multiplies Rows rows of logits, from row First on, by Scale. With a Cap, each x then becomes
// Cap × tanh(x / Cap), but one that is not finite stays so.
type Temper struct {
	Logits             Buffer // F32 [any, Width]
	Width, First, Rows int
	Scale              Scale
	Cap                float32 // 0 or positive
}

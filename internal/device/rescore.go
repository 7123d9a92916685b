package device

// RescoredIDs is the number of a row's logits that Rescore corrects.
const RescoredIDs = 256

// Rescore follows a Head whose matrix was rounded from Exact, and has its other fields. Of the ids that are equal
// modulo RescoredIDs, the lowest with the largest logit gets its logit from Exact. That is nearly every likely id,
// for a tiny read.
type Rescore struct {
	In    Buffer // activation [any, Exact.In]
	Rows  []int32
	Exact Matrix // dense
	Out   Buffer // F32 [any, Exact.Out]
	First int
}

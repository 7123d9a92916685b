package device

// Invalid is the token that Sample writes for a row with a NaN or an infinity among its drawable logits.
const Invalid int32 = -1

// Logits is a buffer that Head filled.
type Logits struct {
	Buffer Buffer // F32 [any, Width]
	Width  int
	// Drawable ids are those below it. The rest pad the vocabulary: they have no probability and are never read.
	Drawable int
}

// Sample writes one token for each of Draws and Checks. No slot is written twice, or both written and read.
//
// Both verification rules come down to "a row yields a token, and the run goes on while that token equals the draft":
// the matching rule uses a Draw for a drafted row, and the rejection rule a Check.
type Sample struct {
	Logits Logits
	Tokens Buffer // int32
	Draws  []Draw
	Checks []Check
	// DraftLogits is read only by Checks. Its Drawable is at most that of Logits.
	DraftLogits Logits
}

// Filter turns a row of logits into a distribution: the softmax of logit / Temperature over the tokens that are left
// by top-k, then top-p, then min-p. Tokens with equal logits are kept or dropped together.
type Filter struct {
	// Temperature 0 puts all probability on the lowest id among the largest logits. Any other is at least
	// MinTemperature.
	Temperature float32
	// TopK keeps a token if fewer than TopK logits are larger. 0 keeps all.
	TopK int32
	// TopP keeps a token if those with larger logits hold less than TopP of what top-k left. It is in (0, 1].
	TopP float32
	// MinP keeps a token whose probability is at least MinP times the largest. It is in [0, 1].
	MinP float32
}

// MinTemperature keeps logit / Temperature far from overflow.
const MinTemperature = 1e-5

// Draw picks by Gumbel-max: the kept id with the largest log p(id) + Noise.Gumbel(id).
type Draw struct {
	Row    int32 // of Sample.Logits
	Slot   int32 // of Sample.Tokens, written
	Filter Filter
	Noise  Noise
	// RatingSlot, unless it is 0, gets the row's largest probability in parts of Certain, or 0 with Invalid. At
	// Temperature 0 that is of the logits' plain softmax. A Check has none.
	RatingSlot int32
}

// Certain is the rating of a token that has all the probability.
const Certain = 1 << 16

// Check judges a drafted token x, with p and q the target's and the draft's filtered rows. A Check and those that
// follow it are judged as one block (Sun et al., arXiv 2403.10444), so that a likely draft can redeem an unlikely one
// before it. Alone, it is plain rejection sampling.
//
//	w        1 at a block's first Check, and then the w′ of the one before
//	w′       min(1, w × p(x) / q(x))
//	excess   max(w × p − q, 0), without x
//	S        the sum of the next Check's excess; w′ if the block has no next
//
// A draft stands if w′ is 1 or Accept.Uniform(0) × (S + 1 − w′) < S. A Check yields x if that or a later draft of its
// block stands, and else the id with the largest log excess + Noise.Gumbel(id), or, with none, the embedded Draw.
// Where x or either row is Invalid the block ends before it: it and those after it yield the embedded Draw.
// Its Temperature is not 0.
type Check struct {
	Draw
	DraftRow  int32 // of Sample.DraftLogits: the row that x was drawn from, under the same Filter
	DraftSlot int32 // of Sample.Tokens, holding x
	Accept    Noise
	// Follows is set if its row follows the draft of the Check before it.
	Follows bool
}

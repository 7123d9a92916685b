package schedule

import (
	"crypto/sha256"
	"sort"

	"hunch/internal/tokens"
	"hunch/proposer"
)

// Request is the sequences that a caller asked for together. Places are shared among requests, not among sequences.
type Request struct {
	options RequestOptions
	salt    prefixKey
	arrival uint64
	// waiting is in the order of service.
	waiting []*Sequence
	running int
}

// RequestOptions hold for all the sequences of a request.
type RequestOptions struct {
	// Salt, if set, makes them share full blocks with all sequences of the same salt.
	Salt *string
	// Endless is set if only its limit can end an output.
	Endless bool
	// ScoresPrompts is set if the target must compute each prompt once, whatever the prefix cache has.
	ScoresPrompts bool
	// Retries is set if a work that yields may be given no token, so that its last is read again.
	Retries bool
}

// NewRequest returns a request with no sequences. Until it is added to a scheduler, any goroutine may build it.
func NewRequest(options RequestOptions) *Request {
	r := &Request{options: options}
	if options.Salt != nil {
		r.salt = sha256.Sum256([]byte(*options.Salt))
	}
	return r
}

// Continue adds some continuations of a prompt, which it keeps. Each ends when it has limit tokens, the prompt's
// included.
func (r *Request) Continue(tokens []int32, limit, choices int) []*Sequence {
	p, sequences := &prompt{tokens: tokens}, make([]*Sequence, choices)
	if r.options.ScoresPrompts {
		p.unscored = len(tokens) - 1
	}
	for i := range sequences {
		sequences[i] = &Sequence{request: r, prompt: p, limit: limit}
	}
	r.waiting = append(r.waiting, sequences...)
	return sequences
}

// prompt is what its continuations share.
type prompt struct {
	tokens []int32
	// unscored counts its last tokens whose log-probabilities are still wanted.
	unscored int
	// These name the blocks that it fills.
	targetKeys, slidingKeys, draftKeys []prefixKey
}

// computeFrom is the first position that the prefix cache must not supply: a token is scored by the row before it.
func (p *prompt) computeFrom(length int) int {
	if p.unscored > 0 {
		return len(p.tokens) - 1 - p.unscored
	}
	// The last token's row yields the next.
	return length - 1
}

// Sequence is a text and its place in the caches.
type Sequence struct {
	// Owner is the caller's. The scheduler never looks at it.
	Owner any

	request *Request
	prompt  *prompt
	output  []int32
	limit   int

	// sliding has the same valid length as target.
	target, sliding, draft pages
	// recurrent is set while it runs, if the target has such layers.
	recurrent *state
	// state is the row of the target's latest pass that yielded the last token, if hasState is set.
	state    int32
	hasState bool
	// backlog is what the latest step's accepted drafts added to the drafter's lag, beyond the steady one.
	backlog int
}

// Text is the prompt and the output so far. Its last token is never in a cache.
func (s *Sequence) Text() tokens.Text { return tokens.Text{Prompt: s.prompt.tokens, Output: s.output} }

func (s *Sequence) length() int { return len(s.prompt.tokens) + len(s.output) }

// unread is the number of tokens that the target has yet to read.
func (s *Sequence) unread() int { return s.length() - s.target.valid }

// draftLag is the number of tokens that the drafter has to read before it can draft.
func (s *Sequence) draftLag() int {
	if s.draft.blockTokens == 0 {
		return 1
	}
	return s.length() - s.draft.valid
}

// lags reports whether the drafter has to catch up.
func (s *Sequence) lags() bool { return s.draftLag()-s.backlog > proposer.SteadyLag }

// ownBlocks counts the target's blocks that the end of the sequence would free. Those that it shares come first.
func (s *Sequence) ownBlocks(in *pool) int {
	blocks := s.target.blocks
	return len(blocks) - sort.Search(len(blocks), func(i int) bool { return in.blocks[blocks[i]].references == 1 })
}

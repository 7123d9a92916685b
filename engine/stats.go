package engine

// Info describes what an engine serves. It never changes.
type Info struct {
	// Model is [Options.Model], and Device the name of the hardware.
	Model, Device string
	// MaxModelLen bounds a request's prompt and output together.
	MaxModelLen int
	// Vocabulary is the number of token ids.
	Vocabulary int
	// HasTokenizer is false under [Options.SkipTokenizerInit].
	HasTokenizer bool

	// KVCacheDType is "f16" or "fp8_e4m3". The cache has NumBlocks blocks of BlockSize tokens.
	KVCacheDType         string
	NumBlocks, BlockSize int

	// SpeculativeModel is "ngram", the draft model, or empty. SpeculativeTokens is the longest draft.
	SpeculativeModel  string
	SpeculativeTokens int

	// DummyWeights and SyntheticAcceptance mark output that means nothing. Figures measured with them must say so.
	DummyWeights        bool
	SyntheticAcceptance *float64
}

// Stats is a consistent snapshot, taken between steps. Counters are exact and run from [Open]. A reader that has
// seen a [Delta] also sees it counted.
type Stats struct {
	// Running requests hold cache blocks. Waiting ones are new or were preempted.
	Running, Waiting int
	// CacheUsage is the share of cache blocks in use, from 0 to 1.
	CacheUsage float64

	Steps uint64
	// PromptTokens counts a prompt once, when its first output token is drawn.
	PromptTokens     uint64
	GenerationTokens uint64
	Preemptions      uint64

	Finished    FinishedStats
	Speculation SpeculationStats
}

// FinishedStats counts requests by how they ended.
type FinishedStats struct {
	Stop, Length uint64
	// Abort counts requests that were cancelled.
	Abort uint64
	// NonFinite counts requests that failed alone because their logits were not finite.
	NonFinite uint64
	// Error counts requests that ended because the engine failed or was closed.
	Error uint64
}

// SpeculationStats counts drafts. A draft is one request's run of drafted tokens in one step.
type SpeculationStats struct {
	Drafts      uint64
	DraftTokens uint64
	// AcceptedTokens passed verification, even if the output ended before them.
	AcceptedTokens uint64
	// AcceptedPerPosition[i] counts the drafts whose token i was accepted. It has [Info.SpeculativeTokens] elements.
	AcceptedPerPosition []uint64
	// RejectedDrafts ended in a rejection.
	RejectedDrafts uint64
	// EmittedTokens reached an output from steps that had a draft: accepted tokens and the target's own.
	EmittedTokens uint64
}

// AcceptanceRate is the chance that a drafted token is accepted, given that those before it were.
func (s SpeculationStats) AcceptanceRate() float64 {
	return ratio(s.AcceptedTokens, s.AcceptedTokens+s.RejectedDrafts)
}

// AcceptanceLength is the mean number of tokens that a step with a draft yields.
func (s SpeculationStats) AcceptanceLength() float64 {
	return ratio(s.Drafts+s.AcceptedTokens, s.Drafts)
}

// Efficiency is the share of scored rows, in steps with a draft, that gave an output token.
func (s SpeculationStats) Efficiency() float64 {
	return ratio(s.EmittedTokens, s.DraftTokens+s.Drafts)
}

// ratio is 0, not NaN, before anything was counted.
func ratio(part, whole uint64) float64 {
	if whole == 0 {
		return 0
	}
	return float64(part) / float64(whole)
}

func (s *SpeculationStats) count(drafted, accepted, emitted int) {
	if drafted == 0 {
		return
	}
	s.Drafts++
	s.DraftTokens += uint64(drafted)
	s.AcceptedTokens += uint64(accepted)
	s.EmittedTokens += uint64(emitted)
	for position := range accepted {
		s.AcceptedPerPosition[position]++
	}
	if accepted < drafted {
		s.RejectedDrafts++
	}
}

func newStats(longestDraft int) Stats {
	return Stats{Speculation: SpeculationStats{AcceptedPerPosition: make([]uint64, longestDraft)}}
}

// set makes s a copy of from that shares no memory with it.
func (s *Stats) set(from Stats) {
	own := s.Speculation.AcceptedPerPosition[:0]
	*s = from
	s.Speculation.AcceptedPerPosition = append(own, from.Speculation.AcceptedPerPosition...)
}

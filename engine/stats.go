package engine

import "time"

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

	// ActivationDType is "fp8_e4m3" if the layers round their inputs to that, and else "f16" or "f32".
	ActivationDType string
	// KVCacheDType is "f16", "fp8_e4m3" or "fp8_values". The cache has NumBlocks blocks of BlockSize tokens.
	KVCacheDType         string
	NumBlocks, BlockSize int
	PrefixCaching        bool
	// Deterministic is set if the promise of [Options.Deterministic] holds, whether or not it was asked for.
	Deterministic bool

	// SpeculativeModel is "ngram", "suffix", "mtp", the draft model, or empty. SpeculativeTokens is the longest draft.
	SpeculativeModel  string
	SpeculativeTokens int
	// SpeculativePolicy is "adaptive" or "fixed", and empty without a proposer.
	SpeculativePolicy string

	// DummyWeights and SyntheticAcceptance mark output that means nothing. Figures measured with them must say so.
	DummyWeights        bool
	SyntheticAcceptance *float64
}

// Stats is a consistent snapshot, taken between steps. Counters are exact and run from [Open]. A reader that has
// seen a [Delta] also sees it counted.
type Stats struct {
	// Running requests hold cache blocks. Waiting ones are new, were preempted or gave way. Each choice counts as one.
	Running, Waiting int
	// CacheUsage is the share of cache blocks in use, from 0 to 1. Those that only the prefix cache keeps are not, nor
	// those that are lent to a draft model.
	CacheUsage float64

	Steps uint64
	// PromptTokens counts a prompt once, when its first output token is drawn.
	PromptTokens     uint64
	GenerationTokens uint64
	Preemptions      uint64
	// PrefixQueries counts the prompt tokens that were looked for in the prefix cache, and PrefixHits those found.
	PrefixQueries, PrefixHits uint64

	Time        StepTimes
	Finished    FinishedStats
	Speculation SpeculationStats
}

// StepTimes divides the time that the device spent on steps.
type StepTimes struct {
	// Propose is the draft model's passes and draws, catching up included. Score is the target's passes, prompts
	// included. Verify is sampling and verification.
	Propose, Score, Verify time.Duration
	// Plain estimates what the same work would have taken without speculation. Only the adaptive policy sets it.
	Plain time.Duration
}

// EstimatedGain is how many times faster speculation has made the engine, or 0 if that is not known.
func (t StepTimes) EstimatedGain() float64 { return ratio(uint64(t.Plain), uint64(t.total())) }

func (t StepTimes) total() time.Duration { return t.Propose + t.Score + t.Verify }

// FinishedStats counts requests by how they ended.
type FinishedStats struct {
	Stop, Length uint64
	// Abort counts requests that were cancelled.
	Abort uint64
	// NonFinite counts requests that failed alone because their logits were not finite.
	NonFinite uint64
	// Error counts requests that ended because the engine failed, met a bug or was closed.
	Error uint64
}

// SpeculationStats counts drafts. A draft is one request's run of drafted tokens in one step.
//
// Only what reaches the output counts. A step's last token counts as the target's own, and if an end token or a stop
// string cuts an accepted draft short, the draft counts only up to the token before that one.
type SpeculationStats struct {
	Drafts      uint64
	DraftTokens uint64
	// AcceptedTokens passed verification and reached the output.
	AcceptedTokens uint64
	// AcceptedPerPosition[i] counts the drafts whose token i was accepted. It has [Info.SpeculativeTokens] elements.
	// With no proposer it grows, as Lengths does, to the longest draft that a [Format] has forced.
	AcceptedPerPosition []uint64
	// RejectedDrafts ended in a rejection.
	RejectedDrafts uint64
	// EmittedTokens reached an output from steps that had a draft: accepted tokens and the target's own.
	EmittedTokens uint64

	// Lengths[n] counts the decode steps of requests that had a draft of n tokens, up to [Info.SpeculativeTokens].
	Lengths []uint64
	// Undrafted divides Lengths[0].
	Undrafted UndraftedStats
	// These divide the drafts by where they came from. Grammar has those that begin with what a [Format] forces, and
	// Suffix those from earlier replies.
	Model, Lookup, Prediction, Grammar, Suffix ProposerStats
	// CatchUpTokens counts what the draft model read beyond the two tokens that it may lack in steady use.
	CatchUpTokens uint64
}

// ProposerStats counts one proposer's drafts, as [SpeculationStats] does all.
type ProposerStats struct {
	Drafts, DraftTokens, AcceptedTokens, RejectedDrafts uint64
}

// AcceptanceRate is the chance that a drafted token is accepted, given that those before it were.
func (s ProposerStats) AcceptanceRate() float64 {
	return ratio(s.AcceptedTokens, s.AcceptedTokens+s.RejectedDrafts)
}

// UndraftedStats counts the decode steps of requests that had no draft, by the reason.
type UndraftedStats struct {
	// Load: other requests or a prompt made a draft's rows too dear.
	Load uint64
	// LowAcceptance: a draft would not have paid even for the request alone.
	LowAcceptance uint64
	// Memory: the cache had no room to spare.
	Memory uint64
	// Switch: there is no proposer, or [Engine.SetSpeculation] or the request turned it off.
	Switch uint64
	// NoMatch: lookup found nothing, and there is no draft model.
	NoMatch uint64
	// Length: too little output was left to repay a draft, or the request had outgrown the draft's context.
	Length uint64
	// CatchUp: the draft model was still reading the request's text.
	CatchUp uint64
	// Timing: the adaptive policy was checking what a plain step takes, as it does now and then.
	Timing uint64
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

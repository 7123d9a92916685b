package proposer

import (
	"context"
	"fmt"

	"hunch/internal/device"
	"hunch/internal/model"
	"hunch/internal/tokenizer"
	"hunch/internal/tokens"
	"hunch/sampler"
)

// A drafter comes to life in an order that lets the engine refuse what does not fit before any weight is read:
//
//	Read → Design.Needs → Design.Load → Drafter.Bind → Drafter.Propose …

// Kind reads the configuration in a checkpoint's folder, and refuses one that does not suit the target. It returns nil
// and no error for a checkpoint of another kind.
type Kind func(dir string, target Target) (Design, error)

// Target is the model that will verify the drafts.
type Target struct {
	Config    model.Config
	Tokenizer *tokenizer.Tokenizer // nil if none is loaded
}

var kinds []Kind

// Register adds a kind of drafter. It is called from the init function of the kind's file.
func Register(kind Kind) { kinds = append(kinds, kind) }

// Read finds out what a checkpoint is. One that no kind claims is an ordinary model.
func Read(dir string, target Target) (Design, error) {
	for _, kind := range kinds {
		if design, err := kind(dir, target); design != nil || err != nil {
			return design, err
		}
	}
	if kind := model.HeadKind(dir); kind != "" {
		return nil, fmt.Errorf("%s heads are not supported: use an EAGLE-3, DFlash or DSpark head, or a draft model",
			kind)
	}
	return readDraftModel(dir, target)
}

// Design is a drafter that has not been loaded.
type Design interface {
	Needs(dev device.Device, s Settings) Needs
	// Load allocates the footprint that Needs gave for the same settings, and fills it.
	Load(context.Context, device.Device, Settings, model.Source, model.Progress) (Drafter, error)
}

// Settings are the engine's options, as far as they concern a drafter.
type Settings struct {
	// Rows bounds the known tokens of one Propose, and Sequences its jobs.
	Rows, Sequences int
	// Cache and WideKeys are as for the target: see [model.Config.CacheShape].
	Cache    device.DType
	WideKeys bool
	// Int4 asks for 16-bit matrices to be quantised while they are loaded.
	Int4 bool
	// FP8Inputs asks for FP8 arithmetic where matrices are quantised: see [model.Config.On].
	FP8Inputs bool
}

func (s Settings) quantize() model.Quantize { return model.Quantize{Layers: s.Int4, Head: s.Int4} }

// Needs is all that the scheduler, the memory plan and the governor know of a drafter.
type Needs struct {
	model.Footprint
	// TokenBytes is its cache for one token. A drafter with a cache reads the whole text, but only when it is about to
	// draft, so it may have much to catch up on. One without reads only the last token.
	TokenBytes int64
	// ObservedBytes takes its place for an [Observer], whose cache is a part of each of the target's blocks. So it is
	// found as a prefix, preempted and computed again with those, and never has to catch up.
	ObservedBytes int64
	// ReadsState is set if it drafts from what the target's latest pass left.
	ReadsState bool
	// OnePass is set if a whole draft takes one pass, with a further row for each token but the first. Those rows count
	// against Settings.Rows, and what they leave in the cache is of no use: accepted drafts are read in the next step.
	OnePass bool
	// RowTables is set if a batch may name a sequence's blocks once for its last token and once for each draft.
	RowTables bool
	// Context is the most tokens that it can attend over, and Longest its longest draft. 0 is no bound.
	Context, Longest int
	// Vocabulary is the width of the logits that it draws drafts from. If it is 0, drafts come with no distribution,
	// and are verified as a copier's are.
	Vocabulary int
}

// SteadyLag is what a drafter with a cache lacks after a fully accepted draft: its last token and the target's own.
const SteadyLag = 2

// Drafter drafts on the device, and belongs to the device's goroutine.
type Drafter interface {
	// Bind gives it what is allocated after the weights. It may overwrite the arena.
	Bind(b Binding) error
	// Propose enqueues the work of one step, before the target's pass. It must not wait for the device, so each pass
	// reads the draft before from its slot. It may change jobs. Start-up times it with made-up ones, which share
	// blocks.
	Propose(jobs []Job)
}

// Observer is a drafter that must see every token as the target does, whether or not it will draft.
type Observer interface {
	Drafter
	// Taps are what it needs of each of the target's passes.
	Taps() model.Taps
	// Observe enqueues its work on the latest one, and must not wait. The sequences' slots index next, which has the
	// token after each row. What it caches for a row may depend on that token.
	Observe(sequences []device.Sequence, next []int32)
}

// Binding is the memory that a drafter shares with the engine.
type Binding struct {
	// Slots is the step's token ids, as int32.
	Slots device.Buffer
	// Logits has a row for each drafted token of a step. It is zero if Needs.Vocabulary is.
	Logits device.Logits
	// Cache is the arena with the drafter's number of tokens to a block, and no shape. A batch's tables can name up to
	// Blocks blocks.
	Cache  device.Cache
	Blocks int
	// States is the final hidden states of the target's latest pass: activation [rows, hidden].
	States device.Buffer
	// Lent is the target's.
	Lent model.Lent
}

// Job is one sequence's part of a [Drafter.Propose].
type Job struct {
	// Sequence is the known tokens that the drafter has not read. Its cache is right up to their Start, and whatever it
	// stored past that was rejected. Drafts go to the slots that follow them, and Blocks cover all drafts but the last.
	// An observer gets the last token alone, which is never the first, and the target's blocks, which cover all drafts.
	device.Sequence
	Text   tokens.Text
	Source *sampler.Source
	// Drafts is 0 if the drafter only catches up. Otherwise Sequence ends where Text does.
	Drafts int
	// LogitRows[i] gets the row of Binding.Logits that draft i is drawn from. It is nil if there are no logits.
	LogitRows []int32
	// RatingSlot, unless it is 0, is the first of a slot for each draft's rating: see [device.Draw]. It needs logits.
	RatingSlot int
	// State is the row of the target's latest pass that yielded the last token of Text, if Needs.ReadsState is set.
	State int32
}

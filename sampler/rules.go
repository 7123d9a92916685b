package sampler

import (
	"cmp"
	"maps"
	"math"
	"math/bits"
	"slices"

	"hunch/internal/device"
)

// Adjustments change a request's logits before its [Settings] apply. The caller checks that their ids are drawable.
type Adjustments struct {
	Repetition, Presence, Frequency float64
	Bias                            map[int32]float64
	// Allowed, unless it is nil, lists the only ids that may be drawn.
	Allowed []int32
	// Ends are banned until the output has MinTokens.
	Ends      []int32
	MinTokens int
}

// The OpenAI API's ranges, and one that keeps logits finite.
const (
	maxPenalty    = 2
	maxBias       = 100
	maxRepetition = 1e9
)

// Rules are how all the choices of a request are drawn. They never change, so the choices share them.
type Rules struct {
	filter device.Filter
	// run has the penalties, and the edits that are the same at every position.
	run device.AdjustRun
	// ends are banned until the output has minTokens.
	ends      []int32
	minTokens int
	// penalises is set if the output matters, and lasting if anything does beside the ban on ends.
	penalises, lasting bool
	// inPrompt lists the prompt's distinct ids, if there is a repetition penalty.
	inPrompt []int32
}

func (a Adjustments) check() error {
	switch {
	case !(a.Repetition > 0 && a.Repetition <= math.MaxFloat64):
		return &SettingError{"repetition_penalty", a.Repetition, "a finite number above 0"}
	case !(math.Abs(a.Presence) <= maxPenalty):
		return &SettingError{"presence_penalty", a.Presence, "from -2 to 2"}
	case !(math.Abs(a.Frequency) <= maxPenalty):
		return &SettingError{"frequency_penalty", a.Frequency, "from -2 to 2"}
	case slices.ContainsFunc(slices.Collect(maps.Values(a.Bias)), math.IsNaN):
		return &SettingError{"logit_bias", math.NaN(), "a number for each id"}
	case a.Allowed != nil && len(a.Allowed) == 0:
		return &SettingError{"allowed_token_ids", "empty", "absent, or list at least one id"}
	}
	return nil
}

// NewRules checks a request's settings. The error is a *SettingError.
func NewRules(s Settings, a Adjustments) (*Rules, error) {
	filter, err := s.Filter()
	if err := cmp.Or(err, a.check()); err != nil {
		return nil, err
	}
	r := &Rules{filter: filter, ends: distinct(a.Ends), minTokens: a.MinTokens, run: device.AdjustRun{
		Repetition: float32(min(max(a.Repetition, 1/maxRepetition), maxRepetition)),
		Presence:   float32(a.Presence), Frequency: float32(a.Frequency), Only: a.Allowed != nil,
	}}
	listed := distinct(a.Allowed)
	if !r.run.Only {
		listed = slices.Sorted(maps.Keys(a.Bias))
	} else if a.MinTokens > 0 && !slices.ContainsFunc(listed, r.goesOn) {
		return nil, &SettingError{"min_tokens", a.MinTokens, "0 when allowed_token_ids lists only end tokens"}
	}
	for _, id := range listed {
		r.run.Edits = append(r.run.Edits, device.Edit{ID: id, Bias: float32(min(max(a.Bias[id], -maxBias), maxBias))})
	}
	r.penalises = a.Repetition != 1 || a.Presence != 0 || a.Frequency != 0
	r.lasting = r.penalises || len(listed) > 0
	return r, nil
}

func (r *Rules) goesOn(id int32) bool {
	_, ends := slices.BinarySearch(r.ends, id)
	return !ends
}

// After returns the rules for the continuations of a prompt.
func (r *Rules) After(prompt []int32) *Rules {
	if r.run.Repetition == 1 {
		return r
	}
	own := *r
	own.inPrompt = distinct(prompt)
	return &own
}

// distinct returns each id once, ascending, in time that is linear in the ids and the vocabulary.
func distinct(ids []int32) (each []int32) {
	if len(ids) == 0 {
		return nil
	}
	seen := make([]uint64, slices.Max(ids)/64+1)
	for _, id := range ids {
		seen[id/64] |= 1 << (id % 64)
	}
	for i, word := range seen {
		for ; word != 0; word &= word - 1 {
			each = append(each, int32(64*i+bits.TrailingZeros64(word)))
		}
	}
	return each
}

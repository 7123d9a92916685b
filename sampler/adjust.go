package sampler

import (
	"maps"
	"math"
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

// adjuster holds a request's edits. Only committed tokens enter them: the device counts drafts by itself, so rejected
// ones leave no trace.
type adjuster struct {
	run device.AdjustRun
	// places maps an id to its element of run.Edits.
	places map[int32]int
	// The elements ends are banned at positions below minLength.
	ends      []int
	minLength int
	// counts is set if the output matters, and lasting if anything does beside the ban on ends.
	counts, lasting bool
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

// Adjust gives a source its adjustments. The error is a *SettingError.
func (s *Source) Adjust(a Adjustments, prompt []int32) error {
	if err := a.check(); err != nil {
		return err
	}
	j := &adjuster{places: map[int32]int{}, minLength: len(prompt) + a.MinTokens, run: device.AdjustRun{
		Repetition: float32(min(max(a.Repetition, 1/maxRepetition), maxRepetition)),
		Presence:   float32(a.Presence), Frequency: float32(a.Frequency),
	}}
	j.counts = a.Repetition != 1 || a.Presence != 0 || a.Frequency != 0
	j.lasting = j.counts || len(a.Bias) > 0 || a.Allowed != nil
	if !j.lasting && a.MinTokens == 0 {
		return nil
	}
	for _, id := range a.Allowed {
		j.edit(id)
	}
	j.run.Only = a.Allowed != nil
	for id, bias := range a.Bias {
		j.edit(id).Bias = float32(min(max(bias, -maxBias), maxBias))
	}
	for i := 0; a.Repetition != 1 && i < len(prompt); i++ {
		j.edit(prompt[i]).InPrompt = true
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(a.Ends))) {
		j.edit(id)
		if place, listed := j.places[id]; listed && a.MinTokens > 0 {
			j.ends = append(j.ends, place)
		}
	}
	if j.run.Only && len(j.ends) == len(j.run.Edits) {
		return &SettingError{"min_tokens", a.MinTokens, "0 when allowed_token_ids lists only end tokens"}
	}
	s.adjuster = j
	return nil
}

// edit returns an id's edit. Where only listed ids are allowed, the others' edits go nowhere.
func (j *adjuster) edit(id int32) *device.Edit {
	place, listed := j.places[id]
	if !listed && j.run.Only {
		return new(device.Edit)
	}
	if !listed {
		place, j.places[id] = len(j.run.Edits), len(j.run.Edits)
		j.run.Edits = append(j.run.Edits, device.Edit{ID: id})
	}
	return &j.run.Edits[place]
}

// Count takes a token that has joined the output.
func (s *Source) Count(token int32) {
	if s.adjuster != nil && s.adjuster.counts {
		s.adjuster.edit(token).Count++
	}
}

// Adjustment describes the changes to the rows that yield the tokens from a position on, if there are any. The caller
// adds where the rows and the drafts are. It is valid until the next call.
func (s *Source) Adjustment(position, rows int) (run device.AdjustRun, needed bool) {
	j := s.adjuster
	if j == nil || !j.lasting && position >= j.minLength {
		return run, false
	}
	for _, place := range j.ends {
		j.run.Edits[place].BannedRows = uint16(min(max(j.minLength-position, 0), rows))
	}
	j.run.Rows = int32(rows)
	return j.run, true
}

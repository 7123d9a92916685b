// Package reply turns the tokens of one output into its text, and says where it ends.
package reply

import (
	"math"
	"slices"

	"hunch/internal/tokenizer"
)

// Options are a request's wishes for its outputs.
type Options struct {
	// Tokenizer is nil where outputs have no text. There are then no stop strings.
	Tokenizer         *tokenizer.Tokenizer
	KeepSpecialTokens bool
	// KeepTokens are spelt out in any case.
	KeepTokens []int32

	EndTokens []int32
	// Stop lists strings that are not empty. None counts before an output has more than MinTokens.
	Stop        []string
	MinTokens   int
	IncludeStop bool
	// Nor does one count in thinking, if ThinkingClose is set. Without ThinkingOpen an output starts inside it.
	ThinkingOpen, ThinkingClose string
}

// Rules never change, so all the choices of a request share them.
type Rules struct {
	options Options // with EndTokens and KeepTokens ascending
	stops   []stopString
	thought thought // at the start of an output
}

// NewRules takes time and memory in proportion to the options.
func NewRules(o Options) *Rules {
	r := &Rules{options: o}
	r.options.EndTokens = slices.Sorted(slices.Values(o.EndTokens))
	r.options.KeepTokens = slices.Sorted(slices.Values(o.KeepTokens))
	for _, stop := range o.Stop {
		r.stops = append(r.stops, newStopString(stop))
	}
	if len(r.stops) > 0 {
		r.thought = newThought(o.ThinkingOpen, o.ThinkingClose)
	}
	return r
}

// Endless reports whether only its length can end an output.
func (r *Rules) Endless() bool { return len(r.options.EndTokens)+len(r.stops) == 0 }

// End says why an output has ended. It is 0 until then.
type End uint8

// The ends.
const (
	Stopped End = iota + 1 // by an end token or a stop string
	Cut                    // at its length
)

// Reply is one output.
type Reply struct {
	rules        *Rules
	tokens, most int
	end          End
	decoder      *tokenizer.Decoder // nil without a tokenizer
	thought      thought
	text         stopFilter
}

// Begin starts an output of up to so many tokens.
func (r *Rules) Begin(maxTokens int) *Reply {
	o := r.options
	reply := &Reply{rules: r, most: maxTokens, thought: r.thought}
	reply.text = stopFilter{stops: r.stops, matched: make([]int32, len(r.stops)), include: o.IncludeStop}
	reply.text.longest = math.MaxInt
	if o.Tokenizer != nil {
		reply.decoder = o.Tokenizer.NewDecoder(!o.KeepSpecialTokens)
	}
	return reply
}

// Push is the only way into an output that has not ended. It takes one token, drafted or not, so no rule about the end
// can depend on how many tokens a step gave. Only stop strings of up to longestStop bytes count.
func (r *Reply) Push(token int32, longestStop int) End {
	r.tokens++
	_, isEnd := slices.BinarySearch(r.rules.options.EndTokens, token)
	if isEnd {
		r.end = Stopped
	} else if r.tokens == r.most {
		r.end = Cut
	}
	if r.decoder == nil {
		return r.end
	}
	if r.text.longest = longestStop; r.tokens <= r.rules.options.MinTokens {
		r.text.longest = 0
	}
	// An end token is left out of the text as a stop string is.
	stopped := (!isEnd || r.text.include) && r.write(r.spell(token), false)
	if stopped || r.end != 0 && r.write(r.decoder.Flush(), true) {
		r.end = Stopped
	}
	return r.end
}

func (r *Reply) spell(token int32) string {
	if _, kept := slices.BinarySearch(r.rules.options.KeepTokens, token); kept {
		return r.decoder.Flush() + r.rules.options.Tokenizer.DecodeContinuation([]int32{token}, false)
	}
	return r.decoder.Next(token)
}

func (r *Reply) write(text string, last bool) (stopped bool) {
	thinking, answer := r.thought.divide(text, last)
	r.text.pass(thinking)
	return r.text.write(answer)
}

// Text returns the new text that is certain, or all of it if no more will follow. It is valid until the next Push.
func (r *Reply) Text(last bool) []byte { return r.text.take(last) }

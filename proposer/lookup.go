// Package proposer drafts tokens, by lookup in a sequence's own text or with a small model. It is a part of package
// engine, and free to change.
package proposer

import "math"

const (
	// sureLength is the length past which a match is not measured: a longer one is no likelier to go on.
	sureLength = 32
	// anchorLength is added to a match that covers all of the output so far from the start of the prediction.
	anchorLength = 10
	// occurrences bounds the places of one n-gram that are compared, from the latest back.
	occurrences = 16
)

// Lookup drafts by finding another occurrence of a sequence's last tokens and copying what followed. It serves one
// sequence, and looks in that sequence's own text and in a prediction of its output. Each token is indexed once and
// each search is bounded, so the cost of a step does not grow with the context.
type Lookup struct {
	prompt         int
	prediction     []int32
	own, predicted index
	// from is where the last Match continues, in the prediction or else the sequence.
	from         int
	inPrediction bool
}

// Match is what a [Lookup] found.
type Match struct {
	// Length is the number of last tokens that agree, and 0 if there is no match.
	Length int
	// Reach is the most tokens that can be drafted.
	Reach int
	// Predicted is set for a match in the prediction.
	Predicted bool
}

// NewLookup indexes a prompt and a prediction, which may be empty and which it keeps, by their n-grams of shortest to
// longest tokens.
func NewLookup(prompt, prediction []int32, shortest, longest int) *Lookup {
	l := &Lookup{
		prompt: len(prompt), prediction: prediction,
		own: newIndex(prompt, shortest, longest), predicted: newIndex(prediction, shortest, longest),
	}
	l.predicted.offset = -len(prompt)
	return l
}

// Match finds the longest match of the end of tokens. The prediction wins a tie. Between calls, tokens only grows.
func (l *Lookup) Match(tokens []int32) Match {
	l.own.add(tokens)
	from, length := l.own.find(tokens, tokens, false)
	match := Match{Length: length, Reach: math.MaxInt}
	if len(l.prediction) > 0 {
		if at, length := l.findPredicted(tokens); length > 0 && length >= match.Length {
			from, match = at, Match{Length: length, Reach: len(l.prediction) - at, Predicted: true}
		}
	}
	if match.Length == 0 {
		return Match{}
	}
	l.from, l.inPrediction = from, match.Predicted
	return match
}

func (l *Lookup) findPredicted(tokens []int32) (from, length int) {
	output := tokens[l.prompt:]
	if n := len(output); n < min(sureLength, len(l.prediction)) && agreement(output, l.prediction[:n]) == n {
		return n, min(n+anchorLength, sureLength)
	}
	return l.predicted.find(l.prediction, tokens, true)
}

// Propose fills drafts, within the Reach of the match that was just found in tokens, with what followed it. A copy
// that reaches the end of the sequence goes on with its own output, so a short cycle is drafted to any length.
func (l *Lookup) Propose(drafts, tokens []int32) {
	if l.inPrediction {
		tokens = l.prediction
	}
	period := copy(drafts, tokens[l.from:])
	for i := period; i < len(drafts); i++ {
		drafts[i] = drafts[i-period]
	}
}

// agreement is the length of the common end of two texts, up to sureLength.
func agreement(a, b []int32) int {
	n := 0
	for n < min(len(a), len(b), sureLength) && a[len(a)-1-n] == b[len(b)-1-n] {
		n++
	}
	return n
}

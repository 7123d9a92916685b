package proposer

import "hunch/internal/tokens"

// anchorLength is added to a match that covers all of the output so far from the start of the prediction.
const anchorLength = 10

// prediction copies from what the caller expects the output to be, and finds its place again after each edit.
type prediction struct {
	expected *Index
	cursor
}

// NewPrediction returns the copier of an output that follows a prompt of some length.
func NewPrediction(expected *Index, prompt int) Copier {
	return &prediction{expected, cursor{offset: -prompt}}
}

func (p *prediction) Match(text tokens.Text) Match {
	whole, output, length := p.expected.text, tokens.Text{Output: text.Output}, 0
	if n := output.Len(); n < min(sureLength, whole.Len()) && agreement(whole, n, output) == n {
		p.place, length = n, min(n+anchorLength, sureLength)
	} else if length = p.find(p.expected, text, true); length == 0 {
		return Match{}
	}
	return Match{Origin: Prediction, Length: length, Reach: whole.Len() - p.place}
}

func (p *prediction) Copy(drafts []int32, _ tokens.Text) { p.expected.text.Copy(drafts, p.place) }

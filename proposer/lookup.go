package proposer

import (
	"math"

	"hunch/internal/tokens"
)

// lookup copies from a sequence's own prompt and output.
type lookup struct {
	// output continues the prompt's index.
	output Index
	cursor
}

// NewLookup returns the copier of one continuation of an indexed prompt.
func NewLookup(prompt *Index) Copier { return &lookup{output: prompt.continuation()} }

func (l *lookup) Match(text tokens.Text) Match {
	l.output.extend(text)
	if length := l.find(&l.output, text, false); length > 0 {
		return Match{Origin: Lookup, Length: length, Reach: math.MaxInt}
	}
	return Match{}
}

// Copy goes on with its own drafts when it reaches the end of the text, so a short cycle is drafted to any length.
func (l *lookup) Copy(drafts []int32, text tokens.Text) {
	period := text.Copy(drafts, l.place)
	for i := period; i < len(drafts); i++ {
		drafts[i] = drafts[i-period]
	}
}

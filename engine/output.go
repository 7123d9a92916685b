package engine

import (
	"errors"
	"slices"

	"hunch/engine/internal/governor"
	"hunch/internal/device"
	"hunch/internal/tokenizer"
	"hunch/proposer"
	"hunch/sampler"
)

var errNonFinite = errors.New("the model's logits for this request are not finite: an activation overflowed, " +
	"or the checkpoint is damaged")

// request is what the loop keeps for a sequence beside its tokens. Once submitted, only the loop touches it.
type request struct {
	source sampler.Source

	longestDraft int
	lookup       *proposer.Lookup // nil unless lookup drafts
	history      governor.History

	endTokens []int32            // ascending
	decoder   *tokenizer.Decoder // nil without a tokenizer
	text      stopFilter
	// minTokens of output come before a stop string counts.
	minTokens int

	logprobs, promptLogprobs wantedLogprobs
	// spoiled is set if logits in the prompt were not finite.
	spoiled bool

	stream *Stream
	begun  bool
	// usage.CompletionTokens have been sent.
	usage Usage
	// steps have not been sent. They are kept only if trace is set.
	steps []Step
	trace bool
	// At most one of these is set, once.
	finish  FinishReason
	failure error
}

func (r *request) ended() bool { return r.finish != "" || r.failure != nil }

// endless reports whether only its length can end the output.
func (r *request) endless() bool { return len(r.endTokens)+len(r.text.stops) == 0 }

// pushAll pushes tokens for as long as the output goes on.
func (s *sequence) pushAll(tokens []int32) {
	defer s.contain()
	for i := 0; i < len(tokens) && !s.ended(); i++ {
		s.push(tokens[i])
	}
}

// push is the only way into an output. It takes one token, drafted or not, so no rule about the end of an output can
// depend on how many tokens a step gave.
func (s *sequence) push(token int32) {
	if token == device.Invalid {
		s.failure = errNonFinite
		return
	}
	s.tokens = append(s.tokens, token)
	s.source.Count(token)
	s.text.muted = len(s.tokens)-s.prompt <= s.minTokens
	_, isEnd := slices.BinarySearch(s.endTokens, token)
	if isEnd {
		s.finish = FinishStop
	} else if len(s.tokens) == s.limit {
		s.finish = FinishLength
	}
	if s.decoder == nil {
		return
	}
	// An end token is left out of the text as a stop string is.
	stopped := (!isEnd || s.text.include) && s.text.write(s.decoder.Next(token))
	if stopped || s.ended() && s.text.write(s.decoder.Flush()) {
		s.finish = FinishStop
	}
}

// send gives the reader what the output has gained.
func (s *sequence) send() {
	if fresh := s.tokens[s.prompt+s.usage.CompletionTokens:]; len(fresh) > 0 {
		s.usage.CompletionTokens += len(fresh)
		s.stream.send(s.text.take(s.ended()), Delta{
			Tokens: fresh, Finish: s.finish, Usage: s.usage, Steps: s.steps,
			Logprobs: s.logprobs.take(), PromptLogprobs: s.promptLogprobs.take(),
		})
		s.steps = s.steps[:0]
	}
	if s.failure != nil {
		s.stream.fail(s.failure)
	}
}

package server

import (
	"context"
	"fmt"
	"math"
	"slices"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/turn"
)

// countedContexts is how far a text is tokenized, in lengths of the context. A client that is somewhat over learns by
// how much, and one that is far over costs no more than that.
const countedContexts = 2

// prepare turns a job's inputs into prompts, and completes its request. It also says how to read the outputs.
func (s *server) prepare(ctx context.Context, j *job.Job) (prompts []job.Prompt, reader *turn.Reader, err error) {
	plan, err := s.planCalls(j.Tools)
	if err != nil {
		return nil, nil, err
	}
	if j.PromptOnly {
		j.MaxTokens = 1
	}
	if j.Predicted != nil {
		if j.Prediction, err = s.encodeToFit(ctx, "prediction", *j.Predicted, false); err != nil {
			return nil, nil, err
		}
	}
	longest := 0
	for _, in := range j.Inputs {
		text, err := s.render(ctx, in)
		if err == nil && in.Chat != nil {
			err = s.planAfter(&plan, text)
		}
		if err != nil {
			return nil, nil, err
		}
		prompt, err := s.prompt(ctx, in, text, s.tokensToKeep(j))
		if err != nil {
			return nil, nil, err
		}
		prompts, longest = append(prompts, prompt), max(longest, len(prompt.Tokens))
	}
	// Nearer the end of the context the limit stays 0, the rest of it: a default must not get a request refused.
	if j.MaxTokens == 0 && longest+j.DefaultMaxTokens <= s.info.MaxModelLen {
		j.MaxTokens = j.DefaultMaxTokens
	}
	return prompts, s.follow(j, plan), nil
}

// tokensToKeep returns the length that a job's prompts are cut to, or 0.
func (s *server) tokensToKeep(j *job.Job) int {
	if j.KeepLast < 0 {
		return max(s.info.MaxModelLen-max(j.MaxTokens, 1), 0)
	}
	return j.KeepLast
}

// prompt tokenizes an input's text, unless it has ids. If keep is not 0, it keeps that many from the end.
func (s *server) prompt(ctx context.Context, in job.Input, text string, keep int) (p job.Prompt, err error) {
	p.Text = in.Text
	switch {
	case in.Tokens != nil:
		p.Tokens = in.Tokens
	case keep > 0 && keep < s.info.MaxModelLen:
		// The last ids can depend on the text's first byte, so there is no starting near the end.
		p.Tokens, err = s.encode(ctx, "prompt", text, in.AddSpecialTokens, math.MaxInt)
	default:
		p.Tokens, err = s.encodeToFit(ctx, "prompt", text, in.AddSpecialTokens)
	}
	if keep > 0 && len(p.Tokens) > keep {
		p = job.Prompt{Tokens: slices.Clone(p.Tokens[len(p.Tokens)-keep:])} // a copy, so that the rest is freed
	}
	return p, err
}

// encodeToFit refuses a text that is far too long for the context, without reading it to its end. Nearer the limit
// the engine decides.
func (s *server) encodeToFit(ctx context.Context, field, text string, addSpecialTokens bool) ([]int32, error) {
	limit := countedContexts * s.info.MaxModelLen
	tokens, err := s.encode(ctx, field, text, addSpecialTokens, limit)
	if len(tokens) > limit {
		return nil, refuse(field, "this model's maximum context length is %d tokens, and the %s has more than %d: "+
			"shorten it", s.info.MaxModelLen, field, limit)
	}
	return tokens, err
}

func (s *server) encode(ctx context.Context, field, text string, addSpecialTokens bool, limit int) ([]int32, error) {
	if !s.info.HasTokenizer {
		return nil, refuse(field, "%s needs a tokenizer, and --skip-tokenizer-init is set: only token ids can be used",
			field)
	}
	return s.engine.EncodeWithin(ctx, text, engine.EncodeOptions{AddSpecialTokens: addSpecialTokens}, limit)
}

// refuse names a field as the engine would, for a dialect to rename.
func refuse(field, format string, args ...any) error {
	return &engine.RequestError{Field: field, Message: fmt.Sprintf(format, args...)}
}

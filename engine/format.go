package engine

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"hunch/engine/internal/constraint"
	"hunch/internal/grammar"
	"hunch/internal/grammar/notation"
	"hunch/internal/grammar/regex"
	"hunch/internal/grammar/schema"
)

// Format is a set of texts that an output can be held to. It never changes, so requests can share it. It is read when
// a request is checked, and then kept in a cache.
type Format = grammar.Format

// JSONFormat is the JSON texts that a JSON Schema accepts, with an object's keys in the schema's order.
func JSONFormat(jsonSchema []byte) *Format {
	text := string(jsonSchema)
	return grammar.NewFormat(func() (*grammar.Rule, error) { return schema.Parse([]byte(text)) }, "json", text)
}

// GrammarFormat is the texts of a context-free grammar, written in EBNF as llama.cpp has it, or in Lark's notation.
func GrammarFormat(text string) *Format {
	return grammar.NewFormat(func() (*grammar.Rule, error) { return notation.Parse(text) }, "grammar", text)
}

// RegexFormat is the texts that a regular expression matches as a whole.
func RegexFormat(pattern string) *Format {
	read := func() (*grammar.Rule, error) { return regex.Parse(pattern, regex.Options{}) }
	return grammar.NewFormat(read, "regex", pattern)
}

// ChoiceFormat is one of some texts.
func ChoiceFormat(texts []string) *Format {
	identity := slices.Concat([]string{"choice"}, texts)
	return grammar.NewFormat(func() (*grammar.Rule, error) { return grammar.OneOf(identity[1:]) }, identity...)
}

// grammarCacheBytes holds the states and masks of some hundreds of ordinary schemas.
const grammarCacheBytes = 128 << 20

// newGrammars takes about 0.2 s, and so waits for the first request with a format.
func (e *Engine) newGrammars() *grammar.Cache {
	tokens, t := make([]grammar.Token, e.info.Vocabulary), e.text.tokenizer
	for i := range tokens {
		id := []int32{int32(i)}
		tokens[i] = grammar.Token{Text: string(t.TokenBytes(id[0])), Special: t.DecodeContinuation(id, true) == ""}
	}
	return grammar.NewCache(grammar.NewVocabulary(tokens), grammarCacheBytes)
}

// compile refuses a job whose format cannot be enforced. It is the dearest check, and so the last.
func (j *job) compile(ctx context.Context) error {
	if j.constraint == nil {
		return nil
	}
	if _, err := j.constraint.Grammars.Compile(ctx, j.constraint.Format); err != nil {
		return cmp.Or(ctx.Err(), formatError(err))
	}
	return nil
}

// constraintRules are nil for a request with no format.
func (e *Engine) constraintRules(r Request) (*constraint.Rules, error) {
	switch {
	case r.Format == nil:
		return nil, nil
	case e.text.tokenizer == nil:
		return nil, refuseText("response_format")
	case r.AllowedTokens != nil:
		return nil, refuse("allowed_token_ids", "allowed_token_ids cannot be combined with structured output, since "+
			"the two might leave no token: leave out one of them")
	case e.info.SyntheticAcceptance != nil:
		return nil, refuse("response_format", "response_format cannot be combined with synthetic acceptance, which "+
			"accepts drafts that the format forbids")
	}
	rules := &constraint.Rules{Grammars: e.grammars(), Format: r.Format}
	for i, id := range e.endTokens(r) {
		end := constraint.End{ID: id, From: r.MinTokens}
		if r.IgnoreEOS && i >= len(r.StopTokens) {
			end.From = math.MaxInt
		}
		if e.drawable(id) {
			rules.Ends = append(rules.Ends, end)
		}
	}
	return rules, nil
}

// formatError lays a failure at the request's door. A format that was put together from several names its own field.
func formatError(err error) error {
	if own, named := errors.AsType[*RequestError](err); named {
		return own
	}
	return refuse("response_format", "response_format cannot be enforced: %v", err)
}

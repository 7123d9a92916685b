package turn

import (
	"fmt"
	"slices"
	"strconv"

	"hunch/internal/grammar"
)

// Refuse makes the error for a field of the request.
type Refuse func(field, format string, args ...any) error

// holdsCalls reports whether a grammar does.
func (p Plan) holdsCalls() bool {
	strict := func(t Tool) bool { return t.Strict }
	return p.Syntax != nil && (p.MustCall || p.Answer != nil || slices.ContainsFunc(p.Tools, strict))
}

// holdsReply reports whether a grammar holds what follows the thinking.
func (p Plan) holdsReply() bool { return p.Answer != nil || p.holdsCalls() }

// mayThink reports whether the turn can have thinking. If the prompt has closed that, only free text can open it again.
func (p Plan) mayThink() bool {
	return p.Thinking != Unsplit && (p.Thinking != AfterThought || !p.MustCall && p.Answer == nil)
}

// Format returns what holds a model to the plan, or nil if it is free. It keeps the plan's schemas.
func (p Plan) Format(refuse Refuse) *grammar.Format {
	if !p.holdsCalls() && len(p.BadWords) == 0 && (p.Answer == nil || !p.mayThink()) {
		return p.Answer
	}
	return grammar.NewFormat(func() (*grammar.Rule, error) { return p.rule(refuse) }, p.identity()...)
}

func (p Plan) identity() []string {
	identity := []string{"turn", fmt.Sprint(p.Thinking, p.MustCall, p.OneCall, len(p.BadWords)), "", p.AnswerField}
	if p.Answer != nil {
		identity[2] = grammar.Identity(p.Answer)
	}
	if identity = append(identity, p.BadWords...); p.holdsCalls() {
		identity = append(identity, fmt.Sprintf("%p", p.Syntax))
		for _, tool := range p.Tools {
			identity = append(identity, tool.Name, tool.Field, strconv.FormatBool(tool.Strict), string(tool.Parameters))
		}
	}
	return identity
}

func (p Plan) rule(refuse Refuse) (*grammar.Rule, error) {
	if !p.holdsReply() {
		return grammar.Avoiding(p.BadWords...), nil
	}
	var parts turnParts
	var err error
	if p.holdsCalls() {
		if parts.calls, err = p.callRules(refuse); err != nil {
			return nil, err
		}
	}
	if p.Answer != nil && !p.MustCall {
		if parts.answer, err = grammar.Read(p.Answer); err != nil {
			return nil, refuse(p.AnswerField, "%s cannot be enforced: %v", p.AnswerField, err)
		}
	}
	rule := p.compose(parts)
	if len(p.BadWords) == 0 {
		return rule, nil
	}
	rule = grammar.Both(rule, grammar.Avoiding(p.BadWords...))
	if _, err := grammar.IsEmpty(rule); err != nil {
		return nil, refuse("bad_words", "bad_words cannot be combined with this format or these tools (%v): leave it "+
			"out, or give every object its properties and additionalProperties: false", err)
	}
	return rule, nil
}

// turnParts are nil where the plan has no such part.
type turnParts struct {
	calls  *callRules
	answer *grammar.Rule
}

var (
	thinkStart = grammar.Choice(grammar.Text(thinkOpen), grammar.Tag(thinkOpen))
	// thinkingText is all that the splitter reads as a turn that thinks.
	thinkingText = grammar.Sequence(anySpace, thinkStart, grammar.Anything())
	// answerGap is what models write after their thinking. The splitter drops it before an answer that has a format.
	answerGap = grammar.Text("\n\n")
)

// compose leaves no way to end inside the thinking, but with calls that the splitter finds there.
func (p Plan) compose(parts turnParts) *grammar.Rule {
	var direct, afterThought []*grammar.Rule
	if parts.calls != nil {
		reply := parts.calls.alone
		if !p.MustCall && p.Answer == nil {
			reply = parts.calls.amidText(p.mayThink())
		}
		direct, afterThought = append(direct, reply), append(afterThought, reply)
	}
	if answer := parts.answer; answer != nil {
		gap := grammar.Repeat(grammar.Text("\n"), 0, 2)
		first := answer
		if p.mayThink() && mayBeMisread(answer) {
			gap, first = answerGap, grammar.Without(answer, thinkingText)
		}
		direct, afterThought = append(direct, first), append(afterThought, grammar.Sequence(gap, answer))
	}
	if !p.mayThink() {
		return grammar.Choice(direct...)
	}
	thought := grammar.Sequence(grammar.Through(thinkClose), grammar.Choice(afterThought...))
	if parts.calls != nil {
		thought = grammar.Choice(thought, parts.calls.endingThought())
	}
	if p.Thinking == InThought {
		return thought
	}
	// No white space may come first, or a model that only wanted some would find itself bound to think.
	return grammar.Choice(append(direct, grammar.Sequence(thinkStart, thought))...)
}

// mayBeMisread reports whether an answer can begin like thinking, or like the gap after it. Of a recursive rule, such
// as that of any JSON, this cannot be asked, and it is taken not to.
func mayBeMisread(answer *grammar.Rule) bool {
	misread := grammar.Choice(thinkingText, grammar.Sequence(grammar.Text("\n"), grammar.Anything()))
	never, err := grammar.IsEmpty(grammar.Both(answer, misread))
	return err == nil && !never
}

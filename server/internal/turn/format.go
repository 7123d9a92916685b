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

// barsCalls reports whether a grammar keeps the model from calls. In channels a call would leave no answer at all.
func (p Plan) barsCalls() bool { return p.Forbidden && p.Marks == Channels && p.mayThink() }

// mayThink reports whether the turn can have thinking. If the prompt has closed that, only free text can open it again.
func (p Plan) mayThink() bool {
	return p.Thinking != Unsplit && (p.Thinking != AfterThought || !p.MustCall && p.Answer == nil)
}

// Format returns what holds a model to the plan, or nil if it is free. It keeps the plan's schemas.
func (p Plan) Format(refuse Refuse) *grammar.Format {
	if !p.holdsCalls() && !p.barsCalls() && len(p.BadWords) == 0 && (p.Answer == nil || !p.mayThink()) {
		return p.Answer
	}
	return grammar.NewFormat(func() (*grammar.Rule, error) { return p.rule(refuse) }, p.identity()...)
}

func (p Plan) identity() []string {
	settings := fmt.Sprint(p.Thinking, p.Marks, p.Syntax != nil, p.MustCall, p.OneCall, len(p.BadWords))
	identity := []string{"turn", settings, "", p.AnswerField}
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
	if p.Marks == Channels {
		return p.messagesRule(refuse)
	}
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
	if parts.answer, err = p.answerRule(refuse); err != nil {
		return nil, err
	}
	return p.withoutBadWords(p.compose(parts), refuse)
}

// answerRule is nil unless the answer has a format.
func (p Plan) answerRule(refuse Refuse) (*grammar.Rule, error) {
	if p.Answer == nil || p.MustCall {
		return nil, nil
	}
	answer, err := grammar.Read(p.Answer)
	if err != nil {
		return nil, refuse(p.AnswerField, "%s cannot be enforced: %v", p.AnswerField, err)
	}
	return answer, nil
}

func (p Plan) withoutBadWords(rule *grammar.Rule, refuse Refuse) (*grammar.Rule, error) {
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

func (b block) start() *grammar.Rule {
	return grammar.Choice(texts(b.opens...), anyOf(b.opens, grammar.Tag))
}

// thinkingText is all that the splitter reads as a turn that thinks.
func (b block) thinkingText() *grammar.Rule {
	return grammar.Sequence(anySpace, b.start(), grammar.Anything())
}

// answerGap is what models write after their thinking. The splitter drops it before an answer that has a format.
var answerGap = grammar.Text("\n\n")

// compose leaves no way to end inside the thinking, but with calls that the splitter finds there.
func (p Plan) compose(parts turnParts) *grammar.Rule {
	var direct, afterThought []*grammar.Rule
	b := blocks[p.Marks]
	var misread []*grammar.Rule
	if p.mayThink() {
		misread = append(misread, b.thinkingText())
	}
	if parts.calls != nil {
		reply := parts.calls.alone
		if !p.MustCall && p.Answer == nil {
			reply = parts.calls.amidText(misread)
		}
		direct, afterThought = append(direct, reply), append(afterThought, reply)
	}
	if answer := parts.answer; answer != nil {
		gap := grammar.Repeat(grammar.Text("\n"), 0, 2)
		first := answer
		if p.mayThink() && b.mayBeMisread(answer) {
			gap, first = answerGap, grammar.Without(answer, b.thinkingText())
		}
		direct, afterThought = append(direct, first), append(afterThought, grammar.Sequence(gap, answer))
	}
	if !p.mayThink() {
		return grammar.Choice(direct...)
	}
	thought := grammar.Sequence(throughFirst(b.closes), grammar.Choice(afterThought...))
	if parts.calls != nil {
		thought = grammar.Choice(thought, parts.calls.endingThought(b.closes))
	}
	if p.Thinking == InThought {
		return thought
	}
	// No white space may come first, or a model that only wanted some would find itself bound to think.
	return grammar.Choice(append(direct, grammar.Sequence(b.start(), thought))...)
}

// mayBeMisread reports whether an answer can begin like thinking, or like the gap after it. Of a recursive rule, such
// as that of any JSON, this cannot be asked, and it is taken not to.
func (b block) mayBeMisread(answer *grammar.Rule) bool {
	misread := grammar.Choice(b.thinkingText(), grammar.Sequence(grammar.Text("\n"), grammar.Anything()))
	never, err := grammar.IsEmpty(grammar.Both(answer, misread))
	return err == nil && !never
}

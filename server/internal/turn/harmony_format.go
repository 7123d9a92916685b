package turn

import (
	"slices"

	"hunch/internal/grammar"
)

var (
	// nextMessage stands between a body and the next header's channel or recipient.
	nextMessage = grammar.Sequence(grammar.Tag(harmonyEnd), grammar.Tag(harmonyStart), grammar.Text("assistant"))
	// jsonType may end a header. The template spells it in the first way, and the specification in the second.
	jsonType = grammar.Optional(grammar.Choice(
		grammar.Text(" json"), grammar.Sequence(blank, grammar.Tag(harmonyConstrain), grammar.Text("json"))))
)

// messagesRule is the grammar of a turn in [Channels]: thinking, and then one call or the final message. Bad words are
// kept from the bodies alone, since a header cannot do without its own.
func (p Plan) messagesRule(refuse Refuse) (*grammar.Rule, error) {
	prose := grammar.Avoiding(slices.Concat(harmonyTags, harmonyEnds, p.BadWords)...)
	answer, err := p.answerRule(refuse)
	finalType := grammar.Sequence()
	if answer != nil {
		finalType = jsonType
		answer, err = p.withoutBadWords(answer, refuse)
	} else {
		answer = prose
	}
	if err != nil {
		return nil, err
	}
	last, err := p.callMessages(prose, refuse)
	if err != nil {
		return nil, err
	}
	if !p.MustCall {
		header := grammar.Sequence(channelField(finalChannel), finalType, grammar.Tag(harmonyMessage))
		last = append(last, grammar.Sequence(header, answer))
	}

	aside := func(channels ...string) *grammar.Rule {
		return grammar.Sequence(channelField(channels...), grammar.Tag(harmonyMessage), prose, nextMessage)
	}
	// Commentary is content, so only a free reply can have it. Any other thinks once: a model that is kept from what it
	// wants to say next would otherwise start again for ever.
	lead := grammar.Repeat(aside(analysisChannel, commentaryChannel), 0, grammar.Unbounded)
	switch free := !p.MustCall && p.Answer == nil; {
	case !free && p.Thinking == BeforeThought:
		lead = grammar.Optional(aside(analysisChannel))
	case !free:
		lead = grammar.Sequence()
	}
	messages := grammar.Sequence(lead, grammar.Choice(last...))
	switch {
	case p.Thinking == BeforeThought:
		return messages, nil
	case p.Thinking == InThought:
		return grammar.Sequence(prose, nextMessage, messages), nil
	case p.MustCall:
		return grammar.Sequence(nextMessage, messages), nil
	}
	return answer, nil
}

// callMessages has a rule for each tool, or one for any call where none is held to its schema.
func (p Plan) callMessages(prose *grammar.Rule, refuse Refuse) (calls []*grammar.Rule, err error) {
	if p.Syntax == nil {
		return nil, nil
	}
	if !p.holdsCalls() {
		return []*grammar.Rule{callMessage(harmonyWord.rule(), prose)}, nil
	}
	tools, err := p.callees(refuse)
	for _, tool := range tools {
		if tool.arguments, err = p.withoutBadWords(tool.arguments, refuse); err != nil {
			break
		}
		calls = append(calls, callMessage(grammar.Text(tool.name), tool.arguments))
	}
	return calls, err
}

// callMessage has the recipient before the channel, as in the template, or after it, as models write it.
func callMessage(name, arguments *grammar.Rule) *grammar.Rule {
	recipient := grammar.Sequence(grammar.Text(" "+harmonyRecipient+harmonyFunctions), name)
	channel := channelField(commentaryChannel, analysisChannel)
	address := grammar.Choice(grammar.Sequence(recipient, channel), grammar.Sequence(channel, recipient))
	return grammar.Sequence(address, jsonType, grammar.Tag(harmonyMessage), arguments)
}

func channelField(names ...string) *grammar.Rule {
	return grammar.Sequence(grammar.Tag(harmonyChannel), texts(names...))
}

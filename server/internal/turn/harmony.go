package turn

import (
	"cmp"
	"slices"
	"strings"

	"hunch/internal/grammar/schema"
)

const (
	harmonyStart, harmonyChannel     = "<|start|>", "<|channel|>"
	harmonyConstrain, harmonyMessage = "<|constrain|>", "<|message|>"

	harmonyEnd, harmonyCall, harmonyReturn = "<|end|>", "<|call|>", "<|return|>"

	analysisChannel, commentaryChannel, finalChannel = "analysis", "commentary", "final"

	harmonyRecipient, harmonyFunctions = "to=", "functions."

	harmonyWord word = "<{" + space
)

var (
	harmonyEnds = []string{harmonyEnd, harmonyCall, harmonyReturn}
	// harmonyBreaks end a body. Those that begin a header do so for a model that forgets the end.
	harmonyBreaks = append([]string{harmonyStart, harmonyChannel}, harmonyEnds...)
	// harmonyTags lacks those that end the turn, as they must stay out of an answer that has a format.
	harmonyTags = []string{harmonyStart, harmonyChannel, harmonyConstrain, harmonyMessage, harmonyEnd}
)

// Harmony is the syntax of gpt-oss, and goes only with the marks [Channels]. A turn is a row of messages, of which the
// prompt has begun the first. One with a recipient is a call, and ends the turn. The others are thinking on the channel
// "analysis", and content on any other.
//
//	<|channel|>analysis<|message|>...<|end|>
//	<|start|>assistant<|channel|>commentary to=functions.f <|constrain|>json<|message|>{...}<|call|>
var Harmony = &Syntax{tags: harmonyTags, name: harmonyWord, arguments: schema.Parse}

// OpensHarmony reports whether a prompt ends in the header of a message of the assistant's.
func OpensHarmony(prompt string) bool { return strings.HasSuffix(prompt, harmonyStart+"assistant") }

// channelAfter looks for a message that a prompt has left open.
func channelAfter(prompt string) Thinking {
	last := prompt[max(strings.LastIndex(prompt, harmonyStart), 0):]
	header, body, open := strings.Cut(last, harmonyMessage)
	closed := slices.ContainsFunc(harmonyEnds, func(end string) bool { return strings.Contains(body, end) })
	switch {
	case !open || closed || !strings.HasPrefix(header, harmonyStart+"assistant"):
		return BeforeThought
	case strings.Contains(header, harmonyChannel+analysisChannel):
		return InThought
	}
	return AfterThought
}

type header struct {
	channel, recipient string
	// ended is set if its <|message|> came.
	ended bool
}

// transcript is what a turn's earlier messages mean for the next.
type transcript struct {
	header
	// Each is set once there has been text of its kind, from which a line end parts that of the next message.
	thought, spoken bool
}

func (r *reading) readMessages() {
	t := transcript{header: header{channel: finalChannel}}
	if r.thinking == InThought {
		t.channel = analysisChannel
	}
	for inBody := r.thinking != BeforeThought; r.more(); inBody = false {
		// Text without a header stays on its channel: thinking that spells a tag must not become the answer.
		headed := !inBody && r.seesHeader()
		if t.recipient = ""; headed {
			t.header = r.readHeader()
		}
		if !r.readCallMessage(t.header) {
			r.readBody(&t, headed)
		}
		r.takeAny(harmonyEnds...)
	}
}

func (r *reading) seesHeader() bool {
	return r.ahead(func() bool {
		r.span(space)
		return r.seesAny(harmonyStart, harmonyChannel, harmonyRecipient, harmonyMessage)
	})
}

// readHeader takes its fields in any order. If no <|message|> ends it, the body starts at the first word that is none
// of them.
func (r *reading) readHeader() (h header) {
	r.span(space)
	if r.take(harmonyStart) {
		harmonyWord.read(r) // the role
	}
	closed := r.ahead(r.findBody)
	for {
		switch r.span(space); {
		case r.take(harmonyMessage):
			h.ended = true
			return h
		case r.take(harmonyChannel):
			h.channel = cmp.Or(harmonyWord.read(r), h.channel)
		case r.take(harmonyRecipient):
			h.recipient = harmonyWord.read(r)
		case r.take(harmonyConstrain):
			harmonyWord.read(r)
		case closed:
			if harmonyWord.read(r) == "" {
				r.at++
			}
		case h.recipient == "" || !r.take("json"):
			return h
		}
	}
}

// findBody reports whether a header ends soon. The bound keeps a text of many open headers from costing its square.
func (r *reading) findBody() bool {
	const longestHeader = 256
	for last := r.at + longestHeader; r.at < last && r.more() && !r.sees(harmonyMessage); r.at++ {
		if r.sees(harmonyStart) || r.seesAny(harmonyEnds...) {
			return false
		}
	}
	return r.sees(harmonyMessage)
}

// readCallMessage reads the body of a message to a tool, if this is one. Other recipients than functions, such as
// "python", are passed on under their names, so that the client can tell the model that it lacks them.
func (r *reading) readCallMessage(h header) bool {
	name := strings.TrimPrefix(h.recipient, harmonyFunctions)
	if r.syntax == nil || h.recipient == "assistant" || !r.callable(name) || !h.ended && !r.sees("{") {
		return false
	}
	r.beginCall(name)
	if r.span(space); r.sees("{") {
		r.readJSONArguments() // A string in them may spell a tag.
		r.span(space)
	}
	for r.more() && !r.seesAny(harmonyBreaks...) {
		r.addArguments(r.next())
	}
	return true
}

func (r *reading) readBody(t *transcript, headed bool) {
	add, had := r.addContent, &t.spoken
	if t.channel == analysisChannel {
		add, had = r.addReasoning, &t.thought
	} else if r.answerHeld {
		r.readRest() // It is in the format, whatever its strings may hold.
		return
	}
	for parted := !headed || !*had; r.more() && !r.seesAny(harmonyBreaks...); {
		if r.takeAny(r.hidden...) {
			continue
		}
		if !parted {
			add('\n')
		}
		add(r.next())
		parted, *had = true, true
	}
}

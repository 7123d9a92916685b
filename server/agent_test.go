package server_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"hunch/engine"
	"hunch/internal/model/modeltest"
	"hunch/server"
)

const (
	responses   = "/v1/responses"
	messages    = "/v1/messages"
	countTokens = "/v1/messages/count_tokens"

	agentKey   = "secret"
	agentBlock = 16

	// What the agent's model says, and is told.
	tideQuestion = "When is high tide in Dover?"
	tideThought  = "Look it up."
	tidePreface  = "One moment."
	tidePort     = `{"port": "Dover"}`
	tideResult   = "at noon"
	tideAnswer   = "High tide is at twelve."
)

var tideSchema = fields{"type": "object", "properties": fields{"port": fields{"type": "string"}}}

// agentTemplate ends in <|answer|> only once a call has been answered, under its id, with the word "noon".
const agentTemplate = `{% set call = namespace(id='none', answered=false) %}{{ tools | tojson if tools }}
{%- for m in messages %}|{{ m.role }}:{{ m.reasoning_content }}{{ m.content }}
	{%- for c in m.tool_calls %}{% set call.id = c.id %}{{ c.function.name }}{{ c.function.arguments | tojson }}
	{%- endfor %}
	{%- if m.tool_call_id == call.id and 'noon' in m.content %}{% set call.answered = true %}{% endif %}
{%- endfor %}{% if add_generation_prompt %}|assistant:{{ '<|answer|>' if call.answered else '\n' }}{% endif %}`

// agentModel thinks, says a few words and calls a tool. Once it has the result it answers.
func agentModel(t *testing.T, tool, arguments string) engine.Options {
	t.Helper()
	half := len(arguments) / 2
	first := []string{
		"<think>", "Look it", " up.", "</think>", "One m", "oment.", "<tool_call>",
		`{"name": "` + tool + `", "arguments": ` + arguments[:half], arguments[half:] + "}</tool_call>", "<|wait|>",
	}
	o := parrot(t, slices.Concat(first, []string{"<|answer|>", "High tide is", " at twelve."})...)
	ends := []int{modeltest.EndID, modeltest.Vocabulary + len(first) - 1}
	modeltest.WriteJSON(t, o.Model, "generation_config.json", fields{"eos_token_id": ends, "temperature": 0})
	o.ChatTemplate, o.BlockSize = agentTemplate, agentBlock
	return o
}

var agentOptions = server.Options{ModelNames: []string{"agent"}, ToolCalls: server.Hermes, SplitReasoning: true}

func tideSite(t *testing.T) site {
	t.Helper()
	return newSite(t, agentModel(t, "get_tide", tidePort), agentOptions)
}

func guardedTideSite(t *testing.T) site {
	t.Helper()
	o := agentOptions
	o.APIKeys = []string{agentKey}
	return newSite(t, agentModel(t, "get_tide", tidePort), o)
}

// expectCached wants all the whole blocks of the first turn's prompt, but for its last token, found by the second.
func expectCached[N int64 | float64](t *testing.T, firstPrompt, cached N) {
	t.Helper()
	if want := (int(firstPrompt) - 1) / agentBlock * agentBlock; int(cached) < want || want == 0 {
		t.Errorf("%v tokens were cached, after a prompt of %v", cached, firstPrompt)
	}
}

func (r response) fields(t testing.TB, status int) fields {
	t.Helper()
	return decode[fields](t, r.text(t, status, "application/json"))
}

// typedEvents reads a stream in which each event is named for its type.
func (r response) typedEvents(t *testing.T) (events []fields) {
	t.Helper()
	stream := strings.TrimSuffix(r.text(t, http.StatusOK, "text/event-stream"), "\n\n")
	for text := range strings.SplitSeq(stream, "\n\n") {
		name, data, _ := strings.Cut(text, "\ndata: ")
		event := decode[fields](t, data)
		expect(t, "the event's name", name, "event: "+event["type"].(string))
		events = append(events, event)
	}
	return events
}

// typesOf counts a run of one type once, since the number of deltas depends on how fast they are read.
func typesOf(events []fields) (types []string) {
	for _, event := range events {
		types = append(types, event["type"].(string))
	}
	return slices.Compact(types)
}

// at follows names and indices into decoded JSON. An index of -1 is the last.
func at(value any, path ...any) any {
	for _, step := range path {
		if index, isIndex := step.(int); isIndex {
			list := value.([]any)
			value = list[(index+len(list))%len(list)]
		} else {
			value = value.(fields)[step.(string)]
		}
	}
	return value
}

// expectJSON compares values, after taking from got the random ids of the objects in it.
func expectJSON(t *testing.T, what string, got any, want string) {
	t.Helper()
	expect(t, what, withoutIDs(got), decode[any](t, want))
}

func withoutIDs(value any) any {
	switch value := value.(type) {
	case []any:
		list := []any{}
		for _, element := range value {
			list = append(list, withoutIDs(element))
		}
		return list
	case fields:
		object := fields{}
		for name, member := range value {
			if name != "id" && name != "call_id" {
				object[name] = withoutIDs(member)
			}
		}
		return object
	}
	return value
}

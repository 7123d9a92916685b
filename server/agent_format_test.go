package server_test

import (
	"net/http"
	"testing"
)

// onlyOslo has one instance, which is not what the agent's model would say.
var onlyOslo = fields{
	"type": "object", "properties": fields{"port": fields{"const": "Oslo"}}, "required": []string{"port"},
	"additionalProperties": false,
}

const (
	oslo = `{"port": "Oslo"}`
	// enough is for a model that would rather write white space.
	enough = 400
)

var unreadable = fields{"type": "object", "properties": fields{"port": fields{"$ref": "#/nowhere"}}}

func TestAResponseIsHeldToItsFormat(t *testing.T) {
	s, ask := tideSite(t), fields{"input": tideQuestion, "max_output_tokens": enough}
	answer := func(schema fields) fields {
		format := fields{"type": "json_schema", "name": "port", "schema": schema}
		return with(ask, fields{"text": fields{"format": format}})
	}
	r := s.response(t, answer(onlyOslo))
	expect(t, "the thinking is free", at(r, "output", 0, "content", 0, "text"), tideThought)
	expectJSON(t, "answer", decode[any](t, at(r, "output", 1, "content", 0, "text").(string)), oslo)

	tool := with(tideFunction, fields{"parameters": onlyOslo})
	for _, changes := range []fields{
		{"tools": []fields{with(tool, fields{"strict": true})}},
		{"tools": []fields{tool}, "tool_choice": "required"},
		{"tools": []fields{{"name": "other"}, tool}, "tool_choice": fields{"type": "function", "name": "get_tide"}},
	} {
		call := at(s.response(t, with(with(ask, changes), fields{"parallel_tool_calls": false})), "output", -1)
		expect(t, "name", at(call, "name"), "get_tide")
		expectJSON(t, "arguments", decode[any](t, at(call, "arguments").(string)), oslo)
	}

	s.post(t, responses, answer(unreadable)).expectError(t, http.StatusBadRequest, "text.format.schema", "nowhere")
	s.post(t, responses, with(ask, fields{"tools": []fields{{"name": "f", "strict": true, "parameters": unreadable}}})).
		expectError(t, http.StatusBadRequest, "tools[0].parameters", "nowhere")
}

func TestAMessageIsHeldToItsFormat(t *testing.T) {
	s, ask := tideSite(t), fields{"messages": userSays(tideQuestion), "max_tokens": enough}
	answer := func(schema fields) fields {
		return with(ask, fields{"output_config": fields{"format": fields{"type": "json_schema", "schema": schema}}})
	}
	m := s.message(t, answer(onlyOslo))
	expect(t, "the thinking is free", at(m, "content", 0, "thinking"), tideThought)
	expectJSON(t, "answer", decode[any](t, at(m, "content", 1, "text").(string)), oslo)

	for _, choice := range []fields{{"type": "auto"}, {"type": "any"}, {"type": "tool", "name": "get_tide"}} {
		m := s.message(t, with(ask, fields{
			"tools":       []fields{{"name": "get_tide", "input_schema": onlyOslo, "strict": choice["type"] == "auto"}},
			"tool_choice": with(choice, fields{"disable_parallel_tool_use": true}),
		}))
		expectJSON(t, "call", []any{m["stop_reason"], at(m, "content", -1)},
			`["tool_use", {"type": "tool_use", "name": "get_tide", "input": `+oslo+`}]`)
	}

	s.post(t, messages, answer(unreadable)).
		expectAnthropicError(t, http.StatusBadRequest, "invalid_request_error", "output_config.format.schema")
}

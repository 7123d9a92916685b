package server_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"

	"hunch/server"
)

var (
	hermesTurn = []string{
		"<think>Hm", ".</th", "ink>Wait.\n", "<tool_call>", `{"name": "tide", `, `"arguments": {"at": "é<"}}`,
		"</tool_call>\n<tool", `_call>{"name": "now", "arguments": {}}</tool_call>`,
	}
	hermesServer = server.Options{ToolCalls: server.Hermes, SplitReasoning: true}
	withTools    = fields{
		"messages": userSays("Q"), "temperature": 0,
		"tools": []fields{{"type": "function", "function": fields{"name": "tide"}}},
	}
)

func (o outcome) turn() []string { return []string{o.Reasoning, o.Text, o.Calls, o.Finish} }

func TestToolCallsAtEveryDraftLength(t *testing.T) {
	llamaTurn := []string{`{"name": "tide", `, `"parameters": {"at"`, `: 1}}; {"name"`, `: "now", "parameters": {}}`}
	for _, c := range []struct {
		pieces  []string
		options server.Options
		want    []string
	}{
		{hermesTurn, hermesServer, []string{"Hm.", "Wait.", `tide{"at": "é<"}now{}`, "tool_calls"}},
		{llamaTurn, server.Options{ToolCalls: server.Llama3JSON}, []string{"", "", `tide{"at": 1}now{}`, "tool_calls"}},
	} {
		model := parrot(t, c.pieces...)
		for length := 1; length <= 8; length++ {
			s := newSite(t, ownDraft(model, length), c.options)
			choices, _ := s.choices(t, chats, with(withTools, fields{"n": 2}))
			expect(t, fmt.Sprint("drafts of ", length), [][]string{choices[0].turn(), choices[1].turn()},
				[][]string{c.want, c.want})
			expect(t, "drafts were accepted", s.engine.Stats().Speculation.AcceptedTokens > 0, true)
		}
	}
}

func TestWhatARequestSaysOfCalls(t *testing.T) {
	s := newSite(t, parrot(t, hermesTurn...), hermesServer)
	asText := "Wait.\n" + strings.Join(hermesTurn[4:], "")
	for _, c := range []struct {
		changes fields
		want    []string
	}{
		{fields{"tool_choice": "none"}, []string{"Hm.", asText, "", "stop"}},
		{fields{"tools": []fields{}}, []string{"Hm.", asText, "", "stop"}},
		{fields{"parallel_tool_calls": false}, []string{"Hm.", "Wait.", `tide{"at": "é<"}`, "tool_calls"}},
		{fields{"max_tokens": 5}, []string{"Hm.", "Wait.\n" + hermesTurn[4], "", "length"}},
		{fields{"max_tokens": 6}, []string{"Hm.", "Wait.", `tide{"at": "é<"}`, "length"}},
	} {
		choices, _ := s.choices(t, chats, with(withTools, c.changes))
		expect(t, fmt.Sprint(c.changes), choices[0].turn(), c.want)
	}
}

func TestToolsReachThePromptAsWritten(t *testing.T) {
	s := newSite(t, parrot(t), hermesServer)
	got := s.whole(t, chats, fields{
		"tools": json.RawMessage(`[{"type":"function","function":{"name":"f","description":"<é&","z":1.0,"a":2}}]`),
		"messages": json.RawMessage(`[{"role":"user","name":"Ada","content":"Q"},
			{"role":"assistant","content":null,"reasoning_content":"Hm.",
				"tool_calls":[{"id":"7","type":"function","function":{"name":"f","arguments":"{\"z\":1,\"a\":2}"}}]},
			{"role":"tool","tool_call_id":"7","content":[{"type":"text","text":"3"}]}]`),
		"max_tokens": 1,
	})
	want := `[{"type": "function", "function": {"name": "f", "description": "<é&", "z": 1.0, "a": 2}}]` +
		`|user Ada  Q|assistant  Hm. f{"z": 1, "a": 2}|tool 7  3` + "\n"
	expect(t, "prompt", got.Prompt, s.tokenize(t, fields{"prompt": want}).Tokens)
}

func TestBadToolsAreNamed(t *testing.T) {
	s := newSite(t, tinyModel(t), hermesServer)
	s.post(t, chats, withTools).expectError(t, http.StatusBadRequest, "tools", "--chat-template")
	for changes, param := range map[string]string{
		`{"tools":{}}`:                         "tools",
		`{"tools":[{"type":"web_search"}]}`:    "tools[0].type",
		`{"tools":[{"type":"function"}]}`:      "tools[0].function",
		`{"tools":[{"function":{"name":""}}]}`: "tools[0].function.name",

		`{"continue_final_message":true,"add_generation_prompt":true}`: "continue_final_message",
	} {
		s.post(t, chats, with(withTools, decode[fields](t, changes))).
			expectError(t, http.StatusBadRequest, param, param)
	}
	newSite(t, parrot(t), server.Options{}).post(t, chats, withTools).
		expectError(t, http.StatusBadRequest, "tools", "--tool-call-parser")
}

func TestOfficialClientMakesAToolRoundTrip(t *testing.T) {
	client := newSite(t, ownDraft(parrot(t, hermesTurn...), 8), hermesServer).officialClient()
	request := openai.ChatCompletionNewParams{
		Messages:    []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Q")},
		Temperature: openai.Float(0),
		Tools: []openai.ChatCompletionToolUnionParam{
			openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "tide"}),
		},
	}
	var reply openai.ChatCompletionAccumulator
	var results []openai.ChatCompletionMessageParamUnion
	var calls []string
	ids := map[string]bool{}
	stream := client.Chat.Completions.NewStreaming(t.Context(), request)
	for stream.Next() {
		reply.AddChunk(stream.Current())
		if call, ok := reply.JustFinishedToolCall(); ok {
			calls, ids[call.ID] = append(calls, call.Name+call.Arguments), true
			results = append(results, openai.ToolMessage("3", call.ID))
		}
	}
	if err := stream.Err(); err != nil {
		t.Fatal(err)
	}
	expect(t, "calls", calls, []string{`tide{"at": "é<"}`, "now{}"})
	expect(t, "different ids", len(ids), 2)

	request.Messages = append(append(request.Messages, reply.Choices[0].Message.ToParam()), results...)
	next, err := client.Chat.Completions.New(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, "the next turn's first call", next.Choices[0].Message.ToolCalls[0].Function.Name, "tide")
}

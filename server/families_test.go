package server_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"hunch/server"
)

// family is how one spells a turn that thinks, and then calls get_tide or answers, both with tidePort. Whatever follows
// the tag that ends its turn must never be said.
type family struct {
	options                     server.Options
	prompt, think, call, answer []string
	// lead is what is left of the white space before its answer, unless that has a format.
	lead string
}

// tokens divides a text at each " _ ".
func tokens(text string) []string { return strings.Split(text, " _ ") }

var (
	gptOSS = family{
		options: server.Options{ToolCalls: server.Harmony}, prompt: tokens("<|start|> _ assistant"),
		think: tokens("<|channel|> _ analysis _ <|message|> _ Look it _  up. _ <|end|> _ <|start|> _ assistant"),
		call: tokens("<|channel|> _ commentary _  to=functions. _ get_tide _   _ <|constrain|> _ json _ " +
			`<|message|> _ {"port":  _ "Dover"} _ <|call|> _ never`),
		answer: tokens(`<|channel|> _ final _ <|message|> _ {"port":  _ "Dover"} _ <|return|> _ never`),
	}
	gemma4 = family{
		options: server.Options{ToolCalls: server.Gemma4, SplitReasoning: true, Reasoning: server.Gemma4Thought},
		prompt:  tokens("<|turn> _ model\n"), think: tokens("<|channel> _ thought\n _ Look it _  up. _ <channel|>"),
		call: tokens(`<|tool_call> _ call: _ get_tide _ {port: _ <|"|> _ Dover _ <|"|> _ } _ <tool_call|> _ ` +
			"<|tool_response> _ never"),
		answer: tokens(`{"port":  _ "Dover"}`),
	}
	granite = family{
		options: server.Options{ToolCalls: server.Granite, SplitReasoning: true, Reasoning: server.GraniteThought},
		prompt:  tokens("<|end_of_role|>"),
		think:   tokens("Here is my _  thought process: _ Look it _  up. _ Here is my _  response:"),
		call:    tokens(`<|tool_call|> _ [{"name": " _ get_tide _ ", "arguments":  _ {"port":  _ "Dover"} _ }]`),
		answer:  tokens(`{"port":  _ "Dover"}`),
	}
	qwen35 = family{
		options: thinkingServer(server.Qwen3Coder), prompt: tokens("<think> _ \n"),
		think: tokens("Look it _  up. _ </think>"),
		call: tokens("\n\n _ <tool_call> _ \n<function= _ get_tide _ >\n<parameter=port>\n _ Dover _ " +
			"\n</parameter>\n</function>\n _ </tool_call>"),
		answer: tokens("\n\n" + ` _ {"port":  _ "Dover"}`), lead: "\n\n",
	}
)

// site has a model that drafts for itself, so that a step gives several tags at once.
func (f family) site(t *testing.T, script ...[]string) site {
	t.Helper()
	prompt := append([]string{"get_tide"}, f.prompt...)
	return newSite(t, ownDraft(reciter(t, prompt, slices.Concat(script...)), 3), f.options)
}

// wish is a request that each dialect has its own words for. choice is auto, strict, required or named.
type wish struct {
	choice       string
	tool, format fields
}

// dialects give a turn's reasoning, its content and its call, once they have found them equal in a stream.
var dialects = map[string]func(*testing.T, site, wish) (thought, text, call string){
	chats: func(t *testing.T, s site, w wish) (thought, text, call string) {
		request := fields{"messages": userSays(tideQuestion)}
		if w.tool != nil {
			function := fields{"name": "get_tide", "parameters": w.tool, "strict": w.choice == "strict"}
			request["tools"], request["parallel_tool_calls"] = []fields{{"function": function}}, false
			request["tool_choice"] = fields{
				"required": "required", "named": fields{"type": "function", "function": fields{"name": "get_tide"}},
			}[w.choice]
		}
		if w.format != nil {
			format := fields{"name": "port", "schema": w.format}
			request["response_format"] = fields{"type": "json_schema", "json_schema": format}
		}
		choices, _ := s.choices(t, chats, request)
		got := choices[0]
		expect(t, "finish", got.Finish, map[bool]string{true: "stop", false: "tool_calls"}[got.Calls == ""])
		return got.Reasoning, got.Text, got.Calls
	},
	responses: func(t *testing.T, s site, w wish) (thought, text, call string) {
		request := fields{"input": tideQuestion}
		if w.tool != nil {
			function := with(tideFunction, fields{"parameters": w.tool, "strict": w.choice == "strict"})
			request["tools"], request["parallel_tool_calls"] = []fields{function}, false
			request["tool_choice"] = fields{
				"required": "required", "named": fields{"type": "function", "name": "get_tide"},
			}[w.choice]
		}
		if w.format != nil {
			request["text"] = fields{"format": fields{"type": "json_schema", "name": "port", "schema": w.format}}
		}
		got := s.response(t, request)
		expect(t, "status", got["status"], "completed")
		for _, item := range got["output"].([]any) {
			switch at(item, "type") {
			case "reasoning":
				thought += at(item, "content", 0, "text").(string)
			case "message":
				text += at(item, "content", 0, "text").(string)
			default:
				call += fmt.Sprint(at(item, "name"), at(item, "arguments"))
			}
		}
		return thought, text, call
	},
	messages: func(t *testing.T, s site, w wish) (thought, text, call string) {
		request := fields{"messages": userSays(tideQuestion), "max_tokens": 200}
		if w.tool != nil {
			request["tools"] = []fields{{"name": "get_tide", "input_schema": w.tool, "strict": w.choice == "strict"}}
			choice := map[string]fields{"required": {"type": "any"}, "named": {"type": "tool", "name": "get_tide"}}
			request["tool_choice"] = with(fields{"type": "auto", "disable_parallel_tool_use": true}, choice[w.choice])
		}
		if w.format != nil {
			request["output_config"] = fields{"format": fields{"type": "json_schema", "schema": w.format}}
		}
		got := s.message(t, request)
		for _, block := range got["content"].([]any) {
			switch at(block, "type") {
			case "thinking":
				thought += at(block, "thinking").(string)
			case "text":
				text += at(block, "text").(string)
			default:
				call += fmt.Sprint(at(block, "name"), encode(t, at(block, "input")))
			}
		}
		expect(t, "stop", got["stop_reason"], any(map[bool]string{true: "end_turn", false: "tool_use"}[call == ""]))
		return thought, text, call
	},
}

// expectTurn passes over the white space in a call, and in an answer that has a format: a grammar leaves that free.
func (s site) expectTurn(t *testing.T, w wish, want ...string) {
	t.Helper()
	tight := func(text string) string { return strings.Join(strings.Fields(text), "") }
	for path, ask := range dialects {
		thought, text, call := ask(t, s, w)
		if w.format != nil {
			text = tight(text)
		}
		expect(t, fmt.Sprint(path, w), []string{thought, text, tight(call)}, want)
	}
}

const inDover, inOslo = `{"port":"Dover"}`, `{"port":"Oslo"}`

func TestFamiliesInEveryDialect(t *testing.T) {
	unthinking := qwen35
	unthinking.prompt, unthinking.think, unthinking.lead = tokens("<think> _ \n\n _ </think> _ \n\n"), nil, ""
	unthinking.call, unthinking.answer = qwen35.call[1:], qwen35.answer[1:]
	for name, f := range map[string]family{
		"gpt-oss": gptOSS, "Gemma 4": gemma4, "Granite": granite, "Qwen3.5": qwen35, "Qwen3.5 unthinking": unthinking,
	} {
		t.Run(name, func(t *testing.T) {
			thought := tideThought
			if f.think == nil {
				thought = ""
			}
			calling, answering := f.site(t, f.think, f.call), f.site(t, f.think, f.answer)
			calling.expectTurn(t, wish{choice: "auto", tool: tideSchema}, thought, "", "get_tide"+inDover)
			for _, choice := range []string{"strict", "required", "named"} {
				calling.expectTurn(t, wish{choice: choice, tool: tideSchema}, thought, "", "get_tide"+inDover)
				calling.expectTurn(t, wish{choice: choice, tool: onlyOslo}, thought, "", "get_tide"+inOslo)
			}
			answering.expectTurn(t, wish{}, thought, f.lead+tidePort, "")
			answering.expectTurn(t, wish{choice: "strict", tool: onlyOslo}, thought, f.lead+tidePort, "")
			answering.expectTurn(t, wish{choice: "required", tool: onlyOslo}, thought, "", "get_tide"+inOslo)
			answering.expectTurn(t, wish{format: tideSchema}, thought, inDover, "")
			answering.expectTurn(t, wish{format: onlyOslo}, thought, inOslo, "")
			expect(t, "drafts were accepted", calling.engine.Stats().Speculation.AcceptedTokens > 0, true)
		})
	}
}

func TestHarmonyNeedsNoFlag(t *testing.T) {
	f := gptOSS
	f.options = server.Options{}
	s := f.site(t, f.think, f.answer)
	s.expectTurn(t, wish{}, tideThought, tidePort, "")

	choices, _ := s.choices(t, chats, fields{"messages": userSays("Q"), "stop": []string{" ", "final"}})
	expect(t, "stop strings count only in the answer", choices[0].turn(), []string{tideThought, `{"port":`, "", "stop"})
}

func TestHarmonyThinksInSeveralMessages(t *testing.T) {
	aside := tokens("<|channel|> _ commentary _ <|message|> _ Wait. _ <|end|> _ <|start|> _ assistant")
	s := gptOSS.site(t, gptOSS.think, aside, gptOSS.think, gptOSS.call)
	tools := []fields{{"function": fields{"name": "get_tide"}}}
	choices, _ := s.choices(t, chats, with(ringing, fields{"tools": tools}))
	expect(t, "the turn", choices[0].turn(),
		[]string{tideThought + "\n" + tideThought, "Wait.", "get_tide" + tidePort, "tool_calls"})

	whole := s.post(t, responses, askResponse).fields(t, http.StatusOK)
	streamed := joinResponse(t, s.post(t, responses, with(askResponse, fields{"stream": true})).typedEvents(t))
	// Two whole messages, and of the third the three tokens of its header and the two of its text.
	want := float64(len(gptOSS.think) + len(aside) + 5)
	for _, r := range []fields{whole, streamed} {
		expect(t, "reasoning tokens", at(r, "usage", "output_tokens_details", "reasoning_tokens"), any(want))
	}
}

func TestHistoriesFitTheirFamilysTemplate(t *testing.T) {
	const (
		each    = "{% for m in messages %}|{{ m.role }}:{{ m.reasoning }}/"
		content = "{{ m.content }}{% endfor %}"
		calls   = "{% for c in m.tool_calls %}({{ c.function.name }}){% endfor %}"
		// afterResults shows the text before a call only at the end, as Gemma 4's template does.
		afterResults = each + calls + "{{ m.content if not m.tool_calls }}{% endfor %}" +
			"{% for m in messages if m.tool_calls %}{{ m.content }}{% endfor %}"
	)
	for _, c := range []struct {
		format         server.ToolCallFormat
		template, want string
	}{
		{server.Harmony, each + calls + content, "|user:/Q|assistant:So./(f)|tool:/F|assistant:/(g)|tool:/G"},
		{server.Gemma4, each + calls + content, "|user:/Q|assistant:/(f)(g)So.|tool:/G|tool:/F"},
		{server.Gemma4, afterResults, "|user:/Q|assistant:So./(f)(g)|tool:/G|tool:/F"},
		{server.Granite, each + calls + content, "|user:/Q|assistant:/(f)(g)So.|tool:/G|tool:/F"},
		{
			server.Granite, each + content, `|user:/Q|assistant:/So.<|tool_call|>[{"name": "f", "arguments": {}}, ` +
				`{"name": "g", "arguments": {}}]|tool:/G|tool:/F`,
		},
	} {
		s := templateSite(t, c.template, server.Options{ToolCalls: c.format})
		expect(t, c.template, s.prompted(t, fields{"messages": json.RawMessage(twoCalls)}), c.want)
	}
}

func TestHarmonyHasOneSystemMessageAndThreeEfforts(t *testing.T) {
	s := templateSite(t, "{{ reasoning_effort }}{% for m in messages %}|{{ m.role }}:{{ m.content }}{% endfor %}",
		gptOSS.options)
	var history []fields
	for i, role := range []string{"system", "developer", "user", "system"} {
		history = append(history, fields{"role": role, "content": fmt.Sprint(i)})
	}
	for effort, want := range map[string]string{"none": "low", "minimal": "low", "medium": "medium", "max": "high"} {
		expect(t, effort, s.prompted(t, fields{"messages": history, "reasoning_effort": effort}),
			want+"|system:0\n1|user:2|user:3")
	}
}

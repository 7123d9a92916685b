package main

import (
	"testing"

	"hunch/server"
)

func TestParsersGoByVLLMsNames(t *testing.T) {
	type parsers struct {
		calls     server.ToolCallFormat
		split     bool
		reasoning server.ReasoningFormat
	}
	const qwen35 = "--port 8000 --tensor-parallel-size 1 --max-model-len 262144 --reasoning-parser qwen3 " +
		"--enable-auto-tool-choice --tool-call-parser qwen3_coder --language-model-only --trust-remote-code " +
		`--default-chat-template-kwargs {"enable_thinking":false}`
	for line, want := range map[string]parsers{
		"--tool-call-parser openai --reasoning-parser openai_gptoss": {calls: server.Harmony},
		"--tool-call-parser openai --enable-auto-tool-choice":        {calls: server.Harmony},
		"--reasoning-parser openai_gptoss --enable-auto-tool-choice": {calls: server.Harmony},
		"--tool-call-parser gemma4 --reasoning-parser gemma4":        {server.Gemma4, true, server.Gemma4Thought},
		"--tool-call-parser granite --reasoning-parser granite":      {server.Granite, true, server.GraniteThought},
		"--tool-call-parser granite4":                                {calls: server.Hermes},

		qwen35: {server.Qwen3Coder, true, server.ThinkTags},
	} {
		api := parse(t, "m "+line).api
		expect(t, line, parsers{api.ToolCalls, api.SplitReasoning, api.Reasoning}, want)
	}
	expectRefusal(t, "m --tool-call-parser openai --reasoning-parser qwen3", "go with no other parser")
	expectRefusal(t, "m --tool-call-parser hermes --reasoning-parser openai_gptoss", "go with no other parser")
}

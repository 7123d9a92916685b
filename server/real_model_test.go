package server_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/openai/openai-go/v3"

	"hunch/engine"
	"hunch/server"
)

const realModel = "HuggingFaceTB/SmolLM2-135M-Instruct"

func TestOfficialClientWithARealModel(t *testing.T) {
	if testing.Short() {
		t.Skip("fetches and runs a real model")
	}
	s := newSite(t, engine.Options{
		Model: realModel, MaxModelLen: 512, MaxNumSeqs: 2, ChatTemplate: "testdata/smollm2_tools.jinja",
		Speculation: engine.Speculation{Model: "ngram", Tokens: 3, Policy: "fixed"},
	}, server.Options{ToolCalls: server.Llama3JSON})
	client := s.officialClient()

	t.Run("chat", func(t *testing.T) {
		question := openai.UserMessage("What is the capital of France? Answer in one sentence.")
		for _, reply := range askBothWays(t, client, greedyChat(question)) {
			// The text and counts are those of transformers, where each token leads the next best by over 1.1 logits.
			expect(t, "text", reply.Choices[0].Message.Content, "The capital of France is Paris.")
			expect(t, "finish", reply.Choices[0].FinishReason, "stop")
			expect(t, "usage", []int64{reply.Usage.PromptTokens, reply.Usage.CompletionTokens}, []int64{42, 8})
		}
		accepted := s.metrics(t)["vllm:spec_decode_num_accepted_tokens_total"]
		expect(t, "/metrics shows accepted drafts", accepted > 0, true)
	})
	t.Run("tools", func(t *testing.T) { askForTheTide(t, client) })
	t.Run("typed objects", func(t *testing.T) { askForACapital(t, client) })
	t.Run("errors", func(t *testing.T) {
		request := greedyChat(openai.UserMessage("Hello"))
		request.MaxCompletionTokens = openai.Int(512)
		_, whole := client.Chat.Completions.New(t.Context(), request)
		for _, err := range []error{whole, client.Chat.Completions.NewStreaming(t.Context(), request).Err()} {
			refusal, ok := errors.AsType[*openai.Error](err)
			expect(t, "a reply beyond the context gets 400", ok && refusal.StatusCode == http.StatusBadRequest, true)
		}
	})
}

func greedyChat(messages ...openai.ChatCompletionMessageParamUnion) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{
		Model: realModel, Messages: messages, Temperature: openai.Float(0), MaxCompletionTokens: openai.Int(40),
	}
}

// askBothWays returns the reply whole, and as the client joins it from a stream.
func askBothWays(t *testing.T, client openai.Client, request openai.ChatCompletionNewParams) []openai.ChatCompletion {
	t.Helper()
	whole, err := client.Chat.Completions.New(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	request.StreamOptions.IncludeUsage = openai.Bool(true)
	var joined openai.ChatCompletionAccumulator
	stream := client.Chat.Completions.NewStreaming(t.Context(), request)
	for stream.Next() {
		if !joined.AddChunk(stream.Current()) {
			t.Fatalf("the client could not add the chunk %s", stream.Current().RawJSON())
		}
	}
	if err := stream.Err(); err != nil {
		t.Fatal(err)
	}
	return []openai.ChatCompletion{*whole, joined.ChatCompletion}
}

func askForTheTide(t *testing.T, client openai.Client) {
	question := func(port string) openai.ChatCompletionMessageParamUnion {
		return openai.UserMessage(fmt.Sprintf("Get the tide in %s.", port))
	}
	request := greedyChat()
	tool := openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "get_tide"})
	request.Tools = append(request.Tools, tool)
	// A model this small calls a tool only by example.
	for _, port := range []string{"Dover", "Oslo"} {
		call := openai.ChatCompletionMessageFunctionToolCallParam{ID: port}
		call.Function.Name, call.Function.Arguments = "get_tide", fmt.Sprintf(`{"port": %q}`, port)
		example := openai.ChatCompletionAssistantMessageParam{
			ToolCalls: []openai.ChatCompletionMessageToolCallUnionParam{{OfFunction: &call}},
		}
		answer := openai.ChatCompletionMessageParamUnion{OfAssistant: &example}
		request.Messages = append(request.Messages, question(port), answer)
	}
	request.Messages = append(request.Messages, question("Lisbon"))

	replies := askBothWays(t, client, request)
	for _, reply := range replies {
		choice := reply.Choices[0]
		if choice.FinishReason != "tool_calls" || len(choice.Message.ToolCalls) != 1 {
			t.Fatalf("no single call in %+v", choice)
		}
		var arguments map[string]string
		function := choice.Message.ToolCalls[0].Function
		expect(t, "the arguments are JSON", json.Unmarshal([]byte(function.Arguments), &arguments), nil)
		expect(t, "call", []string{function.Name, arguments["port"]}, []string{"get_tide", "Lisbon"})
	}

	asked := replies[0].Choices[0].Message
	result := openai.ToolMessage("It is high.", asked.ToolCalls[0].ID)
	request.Messages = append(request.Messages, asked.ToParam(), result)
	answer := askBothWays(t, client, request)[0]
	expect(t, "the result reaches the prompt", answer.Usage.PromptTokens > replies[0].Usage.TotalTokens, true)
}

func askForACapital(t *testing.T, client openai.Client) {
	schema := fields{
		"type": "object", "required": []string{"city", "letters"}, "additionalProperties": false,
		"properties": fields{
			"city":    fields{"enum": []string{"Lisbon", "Oslo", "Paris"}},
			"letters": fields{"type": "integer", "minimum": 1, "maximum": 20},
		},
	}
	asAnswer := greedyChat(openai.UserMessage("What is the capital of France?"))
	asAnswer.MaxCompletionTokens = openai.Int(80)
	asCall := asAnswer
	asAnswer.ResponseFormat.OfJSONSchema = &openai.ResponseFormatJSONSchemaParam{
		JSONSchema: openai.ResponseFormatJSONSchemaJSONSchemaParam{Name: "capital", Schema: schema},
	}
	asCall.Tools = append(asCall.Tools, openai.ChatCompletionFunctionTool(
		openai.FunctionDefinitionParam{Name: "capital", Parameters: schema, Strict: openai.Bool(true)}))
	asCall.ToolChoice = openai.ToolChoiceOptionFunctionToolChoice(
		openai.ChatCompletionNamedToolChoiceFunctionParam{Name: "capital"})

	for _, reply := range append(askBothWays(t, client, asAnswer), askBothWays(t, client, asCall)...) {
		text := reply.Choices[0].Message.Content
		for _, call := range reply.Choices[0].Message.ToolCalls {
			text += call.Function.Arguments
		}
		got := decode[struct {
			City    string
			Letters int
		}](t, text)
		expect(t, text, []any{got.City, 1 <= got.Letters && got.Letters <= 20}, []any{"Paris", true})
	}
}

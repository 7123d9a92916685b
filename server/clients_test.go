package server_test

import (
	"errors"
	"testing"

	"github.com/anthropics/anthropic-sdk-go"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	api "github.com/openai/openai-go/v3/responses"
)

func TestOpenAIsClientCallsAToolInAChat(t *testing.T) {
	client := guardedTideSite(t).officialClient()
	request := openai.ChatCompletionNewParams{
		Model: "agent", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(tideQuestion)},
		Tools: []openai.ChatCompletionToolUnionParam{
			openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{Name: "get_tide", Parameters: tideSchema}),
		},
		StreamOptions: openai.ChatCompletionStreamOptionsParam{IncludeUsage: openai.Bool(true)},
	}
	ask := func() (joined openai.ChatCompletionAccumulator) {
		stream := client.Chat.Completions.NewStreaming(t.Context(), request, option.WithAPIKey(agentKey))
		for stream.Next() {
			expect(t, "the chunk fits", joined.AddChunk(stream.Current()), true)
		}
		check(t, stream.Err())
		return joined
	}
	first := ask()
	asked := first.Choices[0].Message
	call := asked.ToolCalls[0]
	expect(t, "first turn", []string{asked.Content, call.Function.Name, call.Function.Arguments},
		[]string{tidePreface, "get_tide", tidePort})

	request.Messages = append(request.Messages, asked.ToParam(), openai.ToolMessage(tideResult, call.ID))
	second := ask()
	expect(t, "second turn", second.Choices[0].Message.Content, tideAnswer)
	expectCached(t, first.Usage.PromptTokens, second.Usage.PromptTokensDetails.CachedTokens)
}

func TestOpenAIsClientCallsAToolInAResponse(t *testing.T) {
	client := guardedTideSite(t).officialClient()
	input := api.ResponseInputParam{api.ResponseInputItemParamOfMessage(tideQuestion, api.EasyInputMessageRoleUser)}
	ask := func() (deltas string, whole api.Response) {
		stream := client.Responses.NewStreaming(t.Context(), api.ResponseNewParams{
			Model: "agent", Input: api.ResponseNewParamsInputUnion{OfInputItemList: input},
			Tools: []api.ToolUnionParam{api.ToolParamOfFunction("get_tide", tideSchema, false)},
		}, option.WithAPIKey(agentKey))
		for stream.Next() {
			switch event := stream.Current().AsAny().(type) {
			case api.ResponseReasoningTextDeltaEvent:
				deltas += event.Delta
			case api.ResponseTextDeltaEvent:
				deltas += event.Delta
			case api.ResponseFunctionCallArgumentsDeltaEvent:
				deltas += event.Delta
			case api.ResponseCompletedEvent:
				whole = event.Response
			case nil:
				t.Errorf("the client does not know the event %s", stream.Current().RawJSON())
			}
		}
		check(t, stream.Err())
		return deltas, whole
	}
	deltas, first := ask()
	thought, said, call := first.Output[0].AsReasoning(), first.Output[1].AsMessage(), first.Output[2].AsFunctionCall()
	expect(t, "first turn", []string{deltas, thought.Content[0].Text, first.OutputText(), call.Name, call.Arguments},
		[]string{tideThought + tidePreface + tidePort, tideThought, tidePreface, "get_tide", tidePort})

	result := api.ResponseInputItemParamOfFunctionCallOutput(tideResult)
	result.OfFunctionCallOutput.CallID = openai.String(call.CallID)
	input = append(input, api.ResponseInputParam{
		{OfReasoning: new(thought.ToParam())}, {OfOutputMessage: new(said.ToParam())},
		{OfFunctionCall: new(call.ToParam())}, result,
	}...)
	deltas, second := ask()
	expect(t, "second turn", []string{deltas, second.OutputText()}, []string{tideAnswer, tideAnswer})
	expectCached(t, first.Usage.InputTokens, second.Usage.InputTokensDetails.CachedTokens)
}

func TestAnthropicsClientCallsATool(t *testing.T) {
	client := anthropic.NewClient(anthropicoption.WithoutEnvironmentDefaults(), anthropicoption.WithMaxRetries(0),
		anthropicoption.WithBaseURL(guardedTideSite(t).url), anthropicoption.WithAPIKey(agentKey))
	schema := anthropic.ToolInputSchemaParam{Properties: tideSchema["properties"]}
	request := anthropic.MessageNewParams{
		Model: "agent", MaxTokens: 100,
		Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(tideQuestion))},
		Tools:    []anthropic.ToolUnionParam{anthropic.ToolUnionParamOfTool(schema, "get_tide")},
	}
	ask := func() (joined anthropic.Message) {
		stream := client.Messages.NewStreaming(t.Context(), request)
		for stream.Next() {
			check(t, joined.Accumulate(stream.Current()))
		}
		check(t, stream.Err())
		return joined
	}
	first := ask()
	call := first.Content[2].AsToolUse()
	expect(t, "first turn",
		[]string{first.Content[0].Thinking, first.Content[1].Text, call.Name, string(first.StopReason)},
		[]string{tideThought, tidePreface, "get_tide", "tool_use"})
	expectJSON(t, "input", decode[any](t, string(call.Input)), tidePort)

	request.Messages = append(request.Messages, first.ToParam(),
		anthropic.NewUserMessage(anthropic.NewToolResultBlock(call.ID, tideResult, false)))
	second := ask()
	expect(t, "second turn", []string{second.Content[0].Text, string(second.StopReason)},
		[]string{tideAnswer, "end_turn"})
	expectCached(t, first.Usage.InputTokens, second.Usage.CacheReadInputTokens)

	_, err := client.Messages.New(t.Context(), request, anthropicoption.WithAPIKey("wrong"))
	if refusal, ok := errors.AsType[*anthropic.Error](err); !ok || refusal.Type() != "authentication_error" {
		t.Errorf("with a wrong key: %v", err)
	}
}

package server

import (
	"cmp"
	"errors"

	"hunch/engine"
	"hunch/internal/turn"
)

func (s *server) chat(c *client) error {
	o, err := s.readObject(c)
	if err != nil {
		return err
	}
	j, chat := s.takeJob(c, o), takeChat(o)
	addSpecialTokens := field(o, "add_special_tokens", false)
	newerLimit := takeCount(o, "max_completion_tokens")
	j.MaxTokens = cmp.Or(newerLimit, j.MaxTokens)
	if j.Logprobs = takeChatLogprobs(o); j.Logprobs != nil {
		j.spellLogprobs = s.spellChatLogprobs
	}
	calls, oneCall := s.takeToolChoice(o, chat), !field(o, "parallel_tool_calls", true)
	o.refuseRest(unreadInRequest)

	text := s.render(o, chat)
	if calls != nil {
		checkToolsAreShown(o, chat.Tools, text)
		j.KeepSpecialTokens = true // Some tokenizers count the tags of a call among them.
	}
	tokens := s.encode(o, "messages", text, addSpecialTokens)
	if *o.err != nil {
		return *o.err
	}
	j.prompts = []prompt{{tokens: j.truncate(tokens, s.info.MaxModelLen)}}

	reading := turn.Options{Reasoning: s.options.SplitReasoning, Prompt: text, Calls: calls}
	err = s.answer(c, j, newChatFormat(j.n, reading, oneCall))
	// The engine knows these fields only by their names in a completion.
	if refusal, ok := errors.AsType[*engine.RequestError](err); ok {
		switch {
		case refusal.Field == "prompt":
			return badRequest("messages", "%s", refusal.Message)
		case refusal.Field == "logprobs":
			return badRequest("top_logprobs", "top_%s", refusal.Message)
		case refusal.Field == "max_tokens" && newerLimit != 0:
			return badRequest("max_completion_tokens", "%s", refusal.Message)
		}
	}
	return err
}

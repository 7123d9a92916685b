package openai

import "hunch/server/internal/wire"

var unreadInRequest = wire.Unread{
	"best_of":                       {"1"},
	"use_beam_search":               {"false"},
	"length_penalty":                {"1"},
	"echo":                          {"false"},
	"suffix":                        {`""`},
	"top_logprobs":                  {"0"},
	"bad_words":                     {"[]"},
	"spaces_between_special_tokens": {"true"},
	"continue_final_message":        {"false"},
	"response_format":               {`{"type":"text"}`},
	"modalities":                    {`["text"]`},
	"tools":                         {"[]"},
	"tool_choice":                   {`"none"`, `"auto"`},
	"functions":                     {"[]"},
	"function_call":                 {`"none"`, `"auto"`},

	"metadata":               wire.AnyValue,
	"parallel_tool_calls":    wire.AnyValue,
	"priority":               wire.AnyValue,
	"prompt_cache_key":       wire.AnyValue,
	"prompt_cache_retention": wire.AnyValue,
	"safety_identifier":      wire.AnyValue,
	"service_tier":           wire.AnyValue,
	"store":                  wire.AnyValue,
	"user":                   wire.AnyValue,
}

var unreadInTokenize = wire.Unread{
	"return_token_strs": {"false"},
}

var unreadInStreamOptions = wire.Unread{
	"include_obfuscation": wire.AnyValue,
}

// Clients send a reply's message back whole as part of the next turn.
var unreadInMessage = wire.Unread{
	"refusal":     {`""`},
	"annotations": wire.AnyValue,
}

var unreadInContentPart = wire.Unread{
	"cache_control": wire.AnyValue,
}

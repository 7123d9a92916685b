package openai

import "hunch/server/internal/wire"

var unreadInRequest = wire.Unread{
	"best_of":                       {"1"},
	"use_beam_search":               {"false"},
	"length_penalty":                {"1"},
	"echo":                          {"false"},
	"suffix":                        {`""`},
	"top_logprobs":                  {"0"},
	"spaces_between_special_tokens": {"true"},
	"continue_final_message":        {"false"},
	"modalities":                    {`["text"]`},
	"tools":                         {"[]"},
	"tool_choice":                   {`"none"`, `"auto"`},
	"functions":                     {"[]"},
	"function_call":                 {`"none"`, `"auto"`},
	"chat_template":                 {`""`},
	"documents":                     {"[]"},
	"logits_processors":             {"[]"},
	"logprob_token_ids":             {"[]"},
	"mm_processor_kwargs":           {"{}"},
	"vllm_xargs":                    {"{}"},
	"return_prompt_text":            {"false"},
	"return_tokens_as_token_ids":    {"false"},
	"thinking_token_budget":         {"-1"},
	"truncation_side":               {`"left"`},
	"watermarking":                  {"false"},
	"guided_whitespace_pattern":     {`""`},

	"guided_decoding_backend": wire.AnyValue,
	"prompt_cache_options":    wire.AnyValue,
	"session_id":              wire.AnyValue,
	"stream_interval":         wire.AnyValue,
	"verbosity":               wire.AnyValue,
	"metadata":                wire.AnyValue,
	"parallel_tool_calls":     wire.AnyValue,
	"priority":                wire.AnyValue,
	"prompt_cache_key":        wire.AnyValue,
	"prompt_cache_retention":  wire.AnyValue,
	"safety_identifier":       wire.AnyValue,
	"service_tier":            wire.AnyValue,
	"store":                   wire.AnyValue,
	"user":                    wire.AnyValue,
}

var unreadInTokenize = wire.Unread{
	"return_token_strs": {"false"},
}

var unreadInStreamOptions = wire.Unread{
	"include_obfuscation": wire.AnyValue,
}

var unreadInStructuredOutputs = wire.Unread{
	"disable_any_whitespace":        {"false"},
	"disable_additional_properties": {"false"},
	"whitespace_pattern":            {`""`},
	"disable_fallback":              wire.AnyValue,
}

// A schema is enforced whether or not it is strict.
var unreadInJSONSchema = wire.Unread{
	"name":        wire.AnyValue,
	"description": wire.AnyValue,
	"strict":      wire.AnyValue,
}

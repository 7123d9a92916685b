package server

// unreadFields lists fields that the server does not act on, each with the JSON values under which that makes no
// difference to the answer. Any other value is refused, and so is a field that is neither read nor listed.
type unreadFields map[string][]string

// anyValue marks a field that never changes the answer.
var anyValue []string

var unreadInRequest = unreadFields{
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

	"metadata":               anyValue,
	"parallel_tool_calls":    anyValue,
	"priority":               anyValue,
	"prompt_cache_key":       anyValue,
	"prompt_cache_retention": anyValue,
	"safety_identifier":      anyValue,
	"service_tier":           anyValue,
	"store":                  anyValue,
	"user":                   anyValue,
}

var unreadInTokenize = unreadFields{
	"return_token_strs": {"false"},
}

var unreadInStreamOptions = unreadFields{
	"include_obfuscation": anyValue,
}

// Clients send a reply's message back whole as part of the next turn.
var unreadInMessage = unreadFields{
	"refusal":     {`""`},
	"annotations": anyValue,
}

var unreadInContentPart = unreadFields{
	"cache_control": anyValue,
}

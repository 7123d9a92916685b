package server_test

// reply is the wire format, written apart from the server's own types.
type reply struct {
	ID, Object, Model string
	Created           int64
	Fingerprint       string `json:"system_fingerprint"`
	Choices           []choice
	Usage             *usage
	PromptLogprobs    []map[int32]fields `json:"prompt_logprobs"`
	Metrics           struct {
		Speculation fields `json:"speculative_decoding"`
	}
	Error *struct {
		Message, Type string
		Param         *string
		Code          int
	}
}

type choice struct {
	Index          int
	Logprobs       logprobs
	PromptLogprobs []map[int32]fields `json:"prompt_logprobs"`
	Steps          []fields
	Text           string
	Message, Delta message
	FinishReason   string  `json:"finish_reason"`
	TokenIDs       []int32 `json:"token_ids"`
	PromptTokenIDs []int32 `json:"prompt_token_ids"`
}

type message struct {
	Role, Content string
	Reasoning     string `json:"reasoning_content"`
	Calls         []struct {
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

type usage struct {
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
	Total      int `json:"total_tokens"`
}

// outcome is what a request yields, whichever route and form it took.
type outcome struct {
	Text, Reasoning, Calls, Finish string
	Logprobs                       logprobs
	Steps                          []fields
	Prompt, Tokens                 []int32
	Usage                          usage
}

func join(replies ...reply) outcome {
	var o outcome
	for _, r := range replies {
		for _, c := range r.Choices {
			o.Text += c.Text + c.Message.Content + c.Delta.Content
			o.Reasoning += c.Message.Reasoning + c.Delta.Reasoning
			for _, call := range append(c.Message.Calls, c.Delta.Calls...) {
				o.Calls += call.Function.Name + call.Function.Arguments
			}
			o.Steps = append(o.Steps, c.Steps...)
			o.Logprobs.add(c.Logprobs)
			o.Finish += c.FinishReason
			o.Prompt, o.Tokens = append(o.Prompt, c.PromptTokenIDs...), append(o.Tokens, c.TokenIDs...)
		}
		if r.Usage != nil {
			o.Usage = *r.Usage
		}
	}
	return o
}

// byChoice sorts a reply, or the chunks of one, into an outcome for each choice, and returns the usage apart.
func byChoice(replies ...reply) (outcomes []outcome, total usage) {
	var own [][]reply
	for _, r := range replies {
		for _, c := range r.Choices {
			own = append(own, make([][]reply, max(c.Index+1-len(own), 0))...)
			own[c.Index] = append(own[c.Index], reply{Choices: []choice{c}})
		}
	}
	for _, chunks := range own {
		outcomes = append(outcomes, join(chunks...))
	}
	return outcomes, join(replies...).Usage
}

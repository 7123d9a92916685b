package job

import "strings"

// Joiner makes one event of all those of a choice. The zero value is ready to use, and must not be copied.
type Joiner struct {
	whole                    Event
	text, reasoning, content strings.Builder
	// arguments are those of the last call.
	arguments strings.Builder
}

// Add takes the choice's next event.
func (j *Joiner) Add(e Event) {
	w := &j.whole
	if e.First {
		w.Choice, w.First, w.Prompt, w.PromptLogprobs = e.Choice, true, e.Prompt, e.PromptLogprobs
	}
	j.text.WriteString(e.Text)
	j.reasoning.WriteString(e.Reasoning)
	j.content.WriteString(e.Content)
	w.Text, w.Reasoning, w.Content = j.text.String(), j.reasoning.String(), j.content.String()
	for _, part := range e.Calls {
		if part.Index == len(w.Calls) {
			w.Calls = append(w.Calls, part)
			j.arguments.Reset()
		}
		j.arguments.WriteString(part.Arguments)
		w.Calls[part.Index].Arguments = j.arguments.String()
	}
	w.Tokens, w.Logprobs = append(w.Tokens, e.Tokens...), append(w.Logprobs, e.Logprobs...)
	w.Steps = append(w.Steps, e.Steps...)
	w.Finish, w.Usage, w.Called = e.Finish, e.Usage, e.Called
}

// Whole returns what has been added.
func (j *Joiner) Whole() Event { return j.whole }

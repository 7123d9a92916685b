package server

import (
	"slices"
	"strings"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/turn"
)

// planCalls checks what a job says of tools, and begins the plan of its turn.
func (s *server) planCalls(tools job.Tools) (turn.Plan, error) {
	p := turn.Plan{Syntax: callForms[s.options.ToolCalls], Tools: tools.List, OneCall: tools.OneCall}
	switch {
	case tools.Choice == job.ChooseNone, tools.Choice == job.ChooseAuto && len(tools.List) == 0:
		return turn.Plan{}, nil
	case tools.Choice != job.ChooseAuto:
		return p, refuse("tool_choice", `tool_choice is supported only as "auto" or "none": a call cannot be forced`)
	case p.Syntax == nil:
		return p, refuse("tools",
			`tools need a server that was started with --tool-call-parser, unless tool_choice is "none"`)
	case slices.ContainsFunc(tools.List, func(t job.Tool) bool { return t.Strict }):
		return p, refuse("tools", "tools cannot be strict: the arguments are not held to their schema")
	}
	return p, nil
}

// planAfter fits a plan to the prompt of its chat.
func (s *server) planAfter(p *turn.Plan, prompt string) error {
	if s.options.SplitReasoning {
		p.Thinking = turn.ThinkingAfter(prompt)
	}
	// Under a template that knows nothing of tools, a model that is left to choose would never hear of them.
	if p.Syntax != nil && !p.MustCall && !strings.Contains(prompt, p.Tools[0].Name) {
		return refuse("tools",
			"tools are left out by this model's chat template: the server needs another --chat-template")
	}
	return nil
}

// follow makes a job's request follow a plan, and returns the reader of its outputs.
func (s *server) follow(j *job.Job, p turn.Plan) (*turn.Reader, error) {
	if j.Answer.Format != nil {
		return nil, refuse(j.Answer.Field, "%s is not supported: leave it out", j.Answer.Field)
	}
	j.ThinkingOpen, j.ThinkingClose = p.Thinking.Tags()
	for _, tag := range p.Tags() {
		if token, special := s.specialToken(tag); special && !j.KeepSpecialTokens {
			j.KeepTokens, p.Hidden = append(j.KeepTokens, token), append(p.Hidden, tag)
		}
	}
	return turn.NewReader(p), nil
}

// specialToken finds the one with this spelling.
func (s *server) specialToken(spelling string) (token int32, found bool) {
	tokens, _ := s.engine.Encode(spelling, engine.EncodeOptions{})
	if len(tokens) != 1 {
		return 0, false
	}
	shown, err := s.engine.Decode(tokens, engine.DecodeOptions{})
	return tokens[0], err == nil && shown == ""
}

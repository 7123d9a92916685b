package server

import (
	"errors"
	"slices"
	"strings"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/turn"
)

// planCalls checks what a job says of tools, and begins the plan of its turn.
func (s *server) planCalls(tools job.Tools) (turn.Plan, error) {
	p := turn.Plan{
		Syntax: callForms[s.options.ToolCalls], Tools: tools.List,
		MustCall: tools.Choice != job.ChooseAuto, OneCall: tools.OneCall || tools.Choice == job.ChooseNamed,
	}
	switch {
	case tools.Choice == job.ChooseNone, !p.MustCall && len(p.Tools) == 0:
		return turn.Plan{Forbidden: len(p.Tools) > 0}, nil
	case len(p.Tools) == 0:
		return p, refuse("tool_choice", "tool_choice demands a call, and there are no tools: give some")
	case p.Syntax == nil && !p.MustCall:
		return p, refuse("tools", "tools need a server that was started with --tool-call-parser, unless "+
			"tool_choice demands a call or forbids one")
	case p.Syntax == nil:
		p.Syntax = turn.Plain
	}
	if tools.Choice == job.ChooseNamed {
		i := slices.IndexFunc(p.Tools, func(t job.Tool) bool { return t.Name == tools.Name })
		if i < 0 {
			return p, refuse("tool_choice", "tool_choice names %.64q, which is not among the tools", tools.Name)
		}
		p.Tools = p.Tools[i : i+1]
	}
	return p, nil
}

// planAfter fits a plan to the prompt of its chat.
func (s *server) planAfter(p *turn.Plan, prompt string) error {
	if marks, split := s.options.marks(); split {
		p.Marks, p.Thinking = marks, marks.After(prompt)
	}
	// Under a template that knows nothing of tools, a model that is left to choose would never hear of them.
	if p.Syntax != nil && !p.MustCall && !strings.Contains(prompt, p.Tools[0].Name) {
		return refuse("tools",
			"tools are left out by this model's chat template: the server needs another --chat-template")
	}
	return nil
}

// follow makes a job's request follow a plan, and returns the reader of its outputs.
func (s *server) follow(j *job.Job, p turn.Plan) *turn.Reader {
	p.Answer, p.AnswerField, p.BadWords = j.Answer.Format, j.Answer.Field, j.BadWords
	j.Format = p.Format(refuse)
	j.ThinkingOpen, j.ThinkingClose = p.ThinkingTags()
	for _, tag := range p.Tags() {
		if token, special := s.specialToken(tag); special && !j.KeepSpecialTokens {
			j.KeepTokens, p.Hidden = append(j.KeepTokens, token), append(p.Hidden, tag)
		}
	}
	for _, tag := range p.Ends() {
		if token, special := s.specialToken(tag); special && !j.IgnoreEOS {
			j.StopTokens = append(j.StopTokens, token)
		}
	}
	return turn.NewReader(p)
}

// formatField returns the field that a job's format came from. Of several, bad words are what costs the most.
func formatField(j *job.Job) string {
	switch {
	case len(j.BadWords) > 0:
		return "bad_words"
	case j.Answer.Format != nil:
		return j.Answer.Field
	}
	return "tools"
}

// blame gives that field the failures of a format, which the engine knows only as response_format.
func blame(field string, err error) error {
	const engineName = "response_format"
	if refusal, ok := errors.AsType[*engine.RequestError](err); ok && refusal.Field == engineName {
		return refuse(field, "%s", strings.Replace(refusal.Message, engineName, field, 1))
	}
	return err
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

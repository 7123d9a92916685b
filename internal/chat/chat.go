// Package chat turns a conversation into a prompt with the checkpoint's chat template, byte for byte as transformers
// does.
package chat

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"
)

// Template renders conversations. It is safe for concurrent use.
type Template struct {
	plain, withTools program
	specialTokens    map[string]string
}

// Options holds what a template sees besides the messages.
type Options struct {
	// AddGenerationPrompt ends the prompt with the opening of the assistant's turn.
	AddGenerationPrompt bool
	// ContinueFinalMessage ends the prompt with the last message's content, so that the model writes on from there.
	ContinueFinalMessage bool
	// SingleCalls gives each call a turn of its own, even if the template takes several without failing.
	SingleCalls bool
	// Tools is a JSON array of tool definitions, or empty. It stays JSON: the order of its keys reaches the prompt.
	Tools json.RawMessage
	// Kwargs is a JSON object of further variables, such as enable_thinking, or empty.
	Kwargs json.RawMessage
	// Now is the time for templates that print the date. Zero means the present.
	Now time.Time
}

// recoverInto makes an error of a panic. The engine can panic where Python would raise.
func recoverInto(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the template failed: %v", cause)
	}
}

// Render returns the prompt for a conversation. It holds every special token already, so encode it without adding any.
// The text of an error is meant for whoever sent the messages.
func (t *Template) Render(messages []Message, opts Options) (string, error) {
	return t.RenderContext(context.Background(), messages, opts)
}

// RenderContext is Render that fails once ctx has ended.
func (t *Template) RenderContext(ctx context.Context, messages []Message, opts Options) (string, error) {
	if opts.SingleCalls {
		messages, _ = withSingleCalls(messages)
	}
	if !opts.ContinueFinalMessage || len(messages) == 0 {
		return t.render(ctx, messages, opts)
	}
	// The mark shows where the content ends, and its space whether the template trims content.
	const mark = "HUNCH_END_OF_FINAL_MESSAGE"
	messages = slices.Clone(messages)
	messages[len(messages)-1].Content += mark + " "
	prompt, err := t.render(ctx, messages, opts)
	switch at := strings.LastIndex(prompt, mark); {
	case err != nil:
		return "", err
	case at < 0:
		return "", errors.New("the chat template leaves out the final message, so it cannot be continued")
	case strings.HasPrefix(prompt[at:], mark+" "):
		return prompt[:at], nil
	default:
		return strings.TrimRightFunc(prompt[:at], isSpace), nil
	}
}

// render falls back on the rewordings.
func (t *Template) render(ctx context.Context, messages []Message, opts Options) (string, error) {
	prompt, err := t.attempt(ctx, messages, opts)
	for _, reword := range rewordings {
		if err == nil || isLimit(err) || ctx.Err() != nil {
			break
		}
		if reworded, changed := reword(messages); changed {
			messages = reworded
			prompt, err = t.attempt(ctx, messages, opts)
		}
	}
	return prompt, err
}

func (t *Template) attempt(ctx context.Context, messages []Message, opts Options) (prompt string, err error) {
	variables, err := t.variables(messages, opts, newBudget(ctx, messages, opts))
	if err != nil {
		return "", err
	}
	p := t.plain
	if !variables["tools"].IsNone() {
		p = t.withTools
	}
	if p.err != nil {
		return "", p.err
	}
	defer recoverInto(&err)
	if prompt, err = p.template.RenderValues(variables); err != nil {
		return "", fmt.Errorf("chat template: %w", err)
	}
	return prompt, nil
}

func (t *Template) variables(messages []Message, opts Options, b *budget) (map[string]jinja.Value, error) {
	conversation, err := conversationValue(messages)
	if err != nil {
		return nil, err
	}
	tools, err := parseField(opts.Tools, "tools", "array", jinja.Value.IsList)
	if err != nil {
		return nil, err
	}
	kwargs, err := parseField(opts.Kwargs, "chat_template_kwargs", "object", jinja.Value.IsDict)
	if err != nil {
		return nil, err
	}

	fixed := helpers(opts.Now, b)
	fixed["messages"] = conversation
	fixed["tools"] = tools
	fixed["add_generation_prompt"] = jinja.NewBool(opts.AddGenerationPrompt)

	variables := map[string]jinja.Value{"documents": jinja.None()}
	for role, text := range t.specialTokens {
		variables[role] = jinja.NewString(text)
	}
	if kwargs.IsDict() {
		for _, name := range kwargs.AsDict().Keys {
			if _, taken := fixed[name]; taken {
				return nil, fmt.Errorf("chat_template_kwargs must not set %s", name)
			}
		}
		maps.Copy(variables, kwargs.AsDict().Data)
	}
	maps.Copy(variables, fixed)
	return variables, nil
}

// Package chat turns a conversation into a prompt with the checkpoint's chat template, byte for byte as transformers
// does.
package chat

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"
	"github.com/mitchellh/go-homedir"

	"hunch/internal/tokenizer"
)

// ErrNoTemplate is what Render returns for a checkpoint without a chat template.
var ErrNoTemplate = errors.New("the model has no chat template, in chat_template.jinja or tokenizer_config.json: " +
	"use /v1/completions, pass --chat-template, or serve an instruction-tuned checkpoint")

// Template renders conversations. It is safe for concurrent use.
type Template struct {
	plain, withTools program
	specialTokens    map[string]string
}

// program is a compiled template, or the reason why there is none.
type program struct {
	template *jinja.Template
	err      error
}

// Options holds what a template sees besides the messages.
type Options struct {
	// AddGenerationPrompt ends the prompt with the opening of the assistant's turn.
	AddGenerationPrompt bool
	// ContinueFinalMessage ends the prompt with the last message's content, so that the model writes on from there.
	ContinueFinalMessage bool
	// Tools is a JSON array of tool definitions, or empty. It stays JSON: the order of its keys reaches the prompt.
	Tools json.RawMessage
	// Kwargs is a JSON object of further variables, such as enable_thinking, or empty.
	Kwargs json.RawMessage
	// Now is the time for templates that print the date. Zero means the present.
	Now time.Time
}

// Load reads a checkpoint's template; chat_template.jinja wins over tokenizer_config.json. A template that is missing
// or does not compile is no error here, since the model can still complete text: Err and Render report it.
func Load(dir string) (*Template, error) {
	config, err := tokenizer.ReadConfig(dir)
	if err != nil {
		return nil, err
	}
	t := &Template{specialTokens: config.SpecialTokens}
	path := filepath.Join(dir, "chat_template.jinja")
	switch source, err := os.ReadFile(path); {
	case err == nil:
		t.plain = compile(path, string(source))
		t.withTools = t.plain
	case errors.Is(err, fs.ErrNotExist):
		t.plain, t.withTools = compileField(config.ChatTemplate)
	default:
		return nil, err
	}
	return t, nil
}

// Replace puts another template in place of the checkpoint's. It is given as a file's path or as its own text.
func (t *Template) Replace(pathOrSource string) error {
	origin, source := "the template", pathOrSource
	if !strings.Contains(source, "{{") && !strings.Contains(source, "{%") {
		path, err := homedir.Expand(pathOrSource)
		if err != nil {
			return err
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return fmt.Errorf("%w: give a Jinja template's file or its text", err)
		}
		origin, source = path, string(data)
	}
	t.plain = compile(origin, source)
	t.withTools = t.plain
	return t.plain.err
}

// compileField reads chat_template, which is one template or a list of named ones.
func compileField(field json.RawMessage) (plain, withTools program) {
	const origin = "chat_template in tokenizer_config.json"
	var single string
	if len(field) == 0 || json.Unmarshal(field, &single) == nil {
		plain = compile(origin, single)
		return plain, plain
	}
	var list []struct{ Name, Template string }
	if json.Unmarshal(field, &list) != nil {
		plain.err = errors.New(origin + " must be a string or a list of names and templates")
		return plain, plain
	}
	named := map[string]string{}
	for _, entry := range list {
		named[entry.Name] = entry.Template
	}
	plain.err = errors.New(origin + ` has no template named "default": put the one to use in chat_template.jinja`)
	if source, ok := named["default"]; ok {
		plain = compile(origin, source)
	}
	if source, ok := named["tool_use"]; ok {
		return plain, compile(origin, source)
	}
	return plain, plain
}

func compile(origin, source string) (p program) {
	if source == "" {
		return program{err: ErrNoTemplate}
	}
	defer func() {
		if p.err != nil {
			p.err = fmt.Errorf("%s cannot be used: %w", origin, p.err)
		}
	}()
	defer recoverInto(&p.err)
	if source, p.err = adapt(source); p.err == nil {
		p.template, p.err = jinja.Compile(source)
	}
	return p
}

// recoverInto makes an error of a panic. The engine panics where Python would raise, as on a negative repeat count.
func recoverInto(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the template failed: %v", cause)
	}
}

// Err returns why no conversation can be rendered, or nil.
func (t *Template) Err() error { return t.plain.err }

// Render returns the prompt for a conversation. It holds every special token already, so encode it without adding any.
// The text of an error is meant for whoever sent the messages.
func (t *Template) Render(messages []Message, opts Options) (string, error) {
	return t.RenderContext(context.Background(), messages, opts)
}

// RenderContext is Render that fails once ctx has ended.
func (t *Template) RenderContext(ctx context.Context, messages []Message, opts Options) (string, error) {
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

func (t *Template) render(ctx context.Context, messages []Message, opts Options) (prompt string, err error) {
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
	tools, err := parseJSON(opts.Tools)
	if err != nil || !tools.IsNone() && !tools.IsList() {
		return nil, errors.New("tools must be a JSON array")
	}
	kwargs, err := parseJSON(opts.Kwargs)
	if err != nil || !kwargs.IsNone() && !kwargs.IsDict() {
		return nil, errors.New("chat_template_kwargs must be a JSON object")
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

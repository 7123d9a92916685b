package chat

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/ardanlabs/jinja"
	"github.com/mitchellh/go-homedir"

	"hunch/internal/textfile"
	"hunch/internal/tokenizer"
)

// ErrNoTemplate is what Render returns for a checkpoint without a chat template.
var ErrNoTemplate = errors.New("the model has no chat template, in chat_template.jinja or tokenizer_config.json: " +
	"use /v1/completions, pass --chat-template, or serve an instruction-tuned checkpoint")

// program is a compiled template, or the reason why there is none.
type program struct {
	template *jinja.Template
	err      error
}

// Load reads a checkpoint's templates; files of their own win over tokenizer_config.json. A template that does not
// compile is no error here, since it may yet be replaced: Err and Render report it.
func Load(dir string) (*Template, error) {
	config, err := tokenizer.ReadConfig(dir)
	if err != nil {
		return nil, err
	}
	t := &Template{specialTokens: config.SpecialTokens}
	t.plain = compileFile(filepath.Join(dir, "chat_template.jinja"))
	t.withTools = compileFile(filepath.Join(dir, "additional_chat_templates", "tool_use.jinja"))
	if t.plain == (program{}) {
		plain, withTools := compileField(config.ChatTemplate)
		t.plain, t.withTools = plain, cmp.Or(t.withTools, withTools)
	}
	t.withTools = cmp.Or(t.withTools, t.plain)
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
		text, err := textfile.Read(path)
		if errors.Is(err, textfile.ErrEncoding) {
			return err
		} else if err != nil {
			return fmt.Errorf("%w: give a Jinja template's file or its text", err)
		}
		origin, source = path, string(text)
	}
	t.plain = compile(origin, source)
	t.withTools = t.plain
	return t.plain.err
}

// Err returns why one of the templates cannot be used, or nil. To have none is no fault: a model can complete text.
func (t *Template) Err() error {
	for _, err := range []error{t.plain.err, t.withTools.err} {
		if err != nil && !errors.Is(err, ErrNoTemplate) {
			return fmt.Errorf("%w: repair it, or give another with --chat-template", err)
		}
	}
	return nil
}

// compileFile returns the zero program if there is no such file.
func compileFile(path string) program {
	switch source, err := textfile.Read(path); {
	case errors.Is(err, fs.ErrNotExist):
		return program{}
	case err != nil:
		return program{err: err}
	default:
		return compile(path, string(source))
	}
}

// compileField reads chat_template, which is one template or a list of named ones. withTools may be the zero program.
func compileField(field json.RawMessage) (plain, withTools program) {
	const origin = "chat_template in tokenizer_config.json"
	var single string
	if len(field) == 0 || json.Unmarshal(field, &single) == nil {
		return compile(origin, single), withTools
	}
	var list []struct{ Name, Template string }
	if json.Unmarshal(field, &list) != nil {
		return program{err: errors.New(origin + " must be a string or a list of names and templates")}, withTools
	}
	plain.err = fmt.Errorf(`%s has no template named "default", so %w`, origin, ErrNoTemplate)
	for _, entry := range list {
		switch entry.Name {
		case "default":
			plain = compile(origin, entry.Template)
		case "tool_use":
			withTools = compile("tool_use of "+origin, entry.Template)
		}
	}
	return plain, withTools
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

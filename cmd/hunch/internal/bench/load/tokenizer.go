package load

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"sync"

	"hunch/internal/chat"
	"hunch/internal/hub"
	"hunch/internal/tokenizer"
)

// Checkpoint is the tokenizer and chat template of a server's model. They are fetched only once they are needed.
type Checkpoint struct {
	// Variables are a JSON object for the template.
	Variables json.RawMessage
	load      func() (loaded, error)
}

type loaded struct {
	tokenizer *tokenizer.Tokenizer
	template  *chat.Template
}

// NewCheckpoint takes a folder or a Hugging Face name.
func NewCheckpoint(ctx context.Context, name string, progress io.Writer) Checkpoint {
	return Checkpoint{load: sync.OnceValues(func() (l loaded, err error) {
		dir, err := hub.Resolve(ctx, name, hub.Options{SkipWeights: true, Progress: progress})
		if err == nil {
			l.tokenizer, err = tokenizer.Load(dir)
		}
		if err == nil {
			l.template, err = chat.Load(dir)
		}
		if err != nil {
			err = fmt.Errorf("this data needs the model's tokenizer, so name its checkpoint with --tokenizer: %w", err)
		}
		return l, err
	})}
}

// Vocabulary is the number of ids.
func (c Checkpoint) Vocabulary() (int, error) {
	l, err := c.load()
	if err != nil {
		return 0, err
	}
	return l.tokenizer.VocabSize(), nil
}

// Encode is that of dataset.Tokenizer.
func (c Checkpoint) Encode(text string, asChat bool) ([]int32, error) {
	l, err := c.load()
	if err == nil && asChat {
		messages := []chat.Message{{Role: "user", Content: text}}
		text, err = l.template.Render(messages, chat.Options{AddGenerationPrompt: true, Kwargs: c.Variables})
	}
	if err != nil {
		return nil, err
	}
	return l.tokenizer.Encode(text, !asChat), nil
}

// Decode is that of dataset.Tokenizer.
func (c Checkpoint) Decode(ids []int32) (string, error) {
	l, err := c.load()
	if err != nil {
		return "", err
	}
	return l.tokenizer.Decode(ids, true), nil
}

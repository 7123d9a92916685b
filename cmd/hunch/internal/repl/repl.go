// Package repl is `hunch chat`: a conversation with a running server, which shows the text that came from drafts.
package repl

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math"
	"strings"
	"time"
	"unicode"
)

const (
	draftColour = "\x1b[32m"
	faint       = "\x1b[2m"
	plain       = "\x1b[0m"
)

// Chat is the settings of a conversation.
type Chat struct {
	URL, APIKey  string
	SystemPrompt string
	// Temperature and MaxTokens are left to the server if they are nil and 0.
	Temperature *float64
	MaxTokens   int
	// Interactive prompts for each line, and Colour marks drafted text.
	Interactive, Colour bool
}

type conversation struct {
	Chat
	out     io.Writer
	history []message
}

// Run takes each line of in as a message, until in or ctx ends.
func (chat Chat) Run(ctx context.Context, in io.Reader, out io.Writer) error {
	c := conversation{Chat: chat, out: out}
	if c.SystemPrompt != "" {
		c.history = []message{{"system", c.SystemPrompt}}
	}
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, math.MaxInt)
	for {
		if c.Interactive {
			fmt.Fprint(c.out, "> ")
		}
		// A read cannot be interrupted, so it is left behind.
		scanned := make(chan bool, 1)
		go func() { scanned <- lines.Scan() }()
		select {
		case <-ctx.Done():
			return nil
		case more := <-scanned:
			if !more {
				return lines.Err()
			}
		}
		if strings.TrimSpace(lines.Text()) == "" {
			continue
		}
		if err := c.ask(ctx, lines.Text()); err != nil && ctx.Err() == nil {
			return err
		}
	}
}

func (c *conversation) ask(ctx context.Context, question string) error {
	c.history = append(c.history, message{"user", question})
	var answer strings.Builder
	var tally tally
	err := c.stream(ctx, c.history, func(chunk chunk) {
		tally.add(chunk, time.Now())
		for _, choice := range chunk.Choices {
			answer.WriteString(choice.Delta.Content)
			c.show(choice.Delta.Reasoning+choice.Delta.Content, choice.Steps)
		}
	})
	if err != nil {
		return err
	}
	c.history = append(c.history, message{"assistant", answer.String()})
	c.write(faint, "\n["+tally.String()+"]\n")
	return nil
}

// show always writes the text itself. Steps only colour it, as far as they spell it: they part ways at a character
// that is split between tokens.
func (c *conversation) show(text string, steps []step) {
	for _, step := range steps {
		rest, spelt := strings.CutPrefix(text, step.DraftText+step.OwnText)
		if !spelt {
			break
		}
		c.write(draftColour, step.DraftText)
		c.write("", step.OwnText)
		text = rest
	}
	c.write("", text)
}

// write leaves out control characters, with which a model could drive the terminal.
func (c *conversation) write(style, text string) {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
	if c.Colour && style != "" && text != "" {
		text = style + text + plain
	}
	fmt.Fprint(c.out, text)
}

package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const (
	draftColour = "\x1b[32m"
	faint       = "\x1b[2m"
	plain       = "\x1b[0m"
)

// conversation is `hunch chat`.
type conversation struct {
	client  chatClient
	request chatRequest
	out     io.Writer
	colour  bool
}

func newChatCommand() *cobra.Command {
	var c conversation
	var system string
	var temperature float64
	cmd := &cobra.Command{
		Use:   "chat",
		Short: "Chat with a running server, and see which tokens came from drafts",
		Long: `Chat with a running server. Each line is a message, and Ctrl-D ends the chat.

Text that came from an accepted draft is green. After each reply come its speed, from the first token on, and the
share of drafted tokens that were accepted.`,
		Example: `  hunch chat
  echo 'Count from 1 to 20.' | hunch chat --url http://127.0.0.1:8080 --temperature 0`,
		Args: cobra.NoArgs,
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.StringVar(&c.client.url, "url", "http://127.0.0.1:8000", "the server's address")
	set.StringVar(&c.client.key, "api-key", "", "the server's key (default: $VLLM_API_KEY)")
	set.StringVar(&system, "system-prompt", "", "a system message to begin with")
	set.Float64Var(&temperature, "temperature", 0, "0 is greedy (default: the server's)")
	set.IntVar(&c.request.MaxTokens, "max-tokens", 0, "most tokens in a reply (default: the server's)")
	set.BoolVar(&c.colour, "color", false, "colour drafted text (default: on a terminal, unless $NO_COLOR is set)")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c.out, c.client.key = cmd.OutOrStdout(), cmp.Or(c.client.key, os.Getenv("VLLM_API_KEY"))
		c.fillDefaults(set, system, temperature)
		return c.run(cmd.Context(), cmd.InOrStdin())
	}
	return cmd
}

func (c *conversation) fillDefaults(set *pflag.FlagSet, system string, temperature float64) {
	if !set.Changed("color") {
		c.colour = isTerminal(c.out) && os.Getenv("NO_COLOR") == ""
	}
	if set.Changed("temperature") {
		c.request.Temperature = &temperature
	}
	if system != "" {
		c.request.Messages = []chatMessage{{"system", system}}
	}
}

func (c *conversation) run(ctx context.Context, in io.Reader) error {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, math.MaxInt)
	for {
		if isTerminal(in) {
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
	c.request.Messages = append(c.request.Messages, chatMessage{"user", question})
	var answer strings.Builder
	var tally tally
	err := c.client.stream(ctx, c.request, func(chunk chatChunk) {
		tally.add(chunk, time.Now())
		for _, choice := range chunk.Choices {
			answer.WriteString(choice.Delta.Content)
			c.show(choice.Delta.Reasoning+choice.Delta.Content, choice.Steps)
		}
	})
	if err != nil {
		return err
	}
	c.request.Messages = append(c.request.Messages, chatMessage{"assistant", answer.String()})
	c.write(faint, "\n["+tally.String()+"]\n")
	return nil
}

// show always writes the text itself. Steps only colour it, as far as they spell it: they part ways at a character
// that is split between tokens.
func (c *conversation) show(text string, steps []chatStep) {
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
	if c.colour && style != "" && text != "" {
		text = style + text + plain
	}
	fmt.Fprint(c.out, text)
}

// tally counts a reply.
type tally struct {
	first, last         time.Time
	firstTokens, tokens int
	drafted, accepted   int
}

func (t *tally) add(chunk chatChunk, now time.Time) {
	for _, choice := range chunk.Choices {
		if t.tokens == 0 {
			t.first, t.firstTokens = now, len(choice.TokenIDs)
		}
		t.last, t.tokens = now, t.tokens+len(choice.TokenIDs)
		for _, step := range choice.Steps {
			t.drafted, t.accepted = t.drafted+step.Drafted, t.accepted+step.Accepted
		}
	}
}

func (t *tally) String() string {
	text := fmt.Sprintf("%d tokens", t.tokens)
	if t.last.After(t.first) {
		text += fmt.Sprintf(", %.1f tokens/s", float64(t.tokens-t.firstTokens)/t.last.Sub(t.first).Seconds())
	}
	if t.drafted == 0 {
		return text + ", no drafts"
	}
	return text + fmt.Sprintf(", %d of %d drafted tokens accepted (%d%%)",
		t.accepted, t.drafted, 100*t.accepted/t.drafted)
}

package main

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"hunch/cmd/hunch/internal/repl"
)

func newChatCommand() *cobra.Command {
	var c repl.Chat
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
	c.URL = "http://127.0.0.1:8000"
	set.Var((*address)(&c.URL), "url", "the server's address")
	set.StringVar(&c.APIKey, "api-key", "", "the server's key (default: $VLLM_API_KEY)")
	set.StringVar(&c.SystemPrompt, "system-prompt", "", "a system message to begin with")
	set.Float64Var(&temperature, "temperature", 0, "0 is greedy (default: the server's)")
	set.IntVar(&c.MaxTokens, "max-tokens", 0, "most tokens in a reply (default: the server's)")
	set.BoolVar(&c.Colour, "color", false, "colour drafted text (default: on a terminal, unless $NO_COLOR is set)")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		in, out := cmd.InOrStdin(), cmd.OutOrStdout()
		c.APIKey, c.Interactive = cmp.Or(c.APIKey, os.Getenv("VLLM_API_KEY")), isTerminal(in)
		if !set.Changed("color") {
			c.Colour = isTerminal(out) && os.Getenv("NO_COLOR") == ""
		}
		if set.Changed("temperature") {
			c.Temperature = &temperature
		}
		return c.Run(cmd.Context(), in, out)
	}
	return cmd
}

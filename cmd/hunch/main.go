// Command hunch serves a language model behind the OpenAI API, with speculative decoding.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean exit; a second ends the process at once.
	context.AfterFunc(ctx, stop)
	root := newRootCommand()
	root.SetArgs(rewriteArgs(root, os.Args[1:]))
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "hunch:", err)
		os.Exit(1)
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:               "hunch",
		Short:             "An LLM inference server with speculative decoding",
		Long:              "An LLM inference server with speculative decoding. Without a command, hunch serves.",
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	root.SetGlobalNormalizationFunc(normalizeFlag)
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(newServeCommand(serve), newChatCommand(), newEvalCommand(), newBenchCommand())
	return root
}

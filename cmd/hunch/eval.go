package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"hunch/cmd/hunch/internal/cmdline"
	"hunch/engine"
	"hunch/internal/textfile"
)

// defaultEvalTokens keeps the file of a comparison under 10 GB for Llama 3 and Qwen.
const defaultEvalTokens = 16384

type evalFlags struct {
	serve         *serveFlags
	text, against string
	maxTokens     int
	json          bool
}

func newEvalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "eval [MODEL] --text FILE",
		Short: "Measure a model's perplexity, and what other flags change",
		Long: "Measure a model's perplexity through the kernels and the cache that would serve it. It takes the " +
			"flags of hunch serve.\nThe text is read in windows of --max-model-len tokens (default 2048).",
		Example: `  hunch eval HuggingFaceTB/SmolLM2-360M-Instruct --text book.txt
  hunch eval HuggingFaceTB/SmolLM2-360M-Instruct --text book.txt --against '--kv-cache-dtype fp8_e4m3'
  hunch eval ~/models/original --text book.txt --against '--model ~/models/quantised'`,
	}
	f := evalFlags{serve: addServeFlags(cmd), maxTokens: defaultEvalTokens}
	var groups flagGroups
	set := groups.add("Evaluation")
	set.StringVar(&f.text, "text", "", "a file of plain text")
	set.Var((*tokenCount)(&f.maxTokens), "max-tokens", "how much of the text to read; 0 reads all of it")
	set.StringVar(&f.against, "against", "", "flags that change the model or how it runs, to compare with")
	set.BoolVar(&f.json, "json", false, "print the figures as JSON")
	groups.attach(cmd)
	cmd.RunE = f.run
	return cmd
}

func (f *evalFlags) run(cmd *cobra.Command, args []string) error {
	s, err := f.serve.settings(args)
	switch {
	case err != nil:
		return err
	case f.text == "":
		return errors.New("--text is missing: give a file of plain text")
	case f.maxTokens < 0:
		return fmt.Errorf("--max-tokens is %d: give a positive value, or 0 for the whole text", f.maxTokens)
	}
	text, err := textfile.Read(f.text)
	if err != nil {
		return fmt.Errorf("--text: %w", err)
	}
	s.engine = s.loggedEngine(cmd.ErrOrStderr())
	evaluation := engine.Evaluation{Text: string(text), MaxTokens: f.maxTokens}
	if cmd.Flags().Changed("against") {
		other, err := f.otherOptions()
		if err != nil {
			return fmt.Errorf("--against: %w", err)
		}
		other.Logger, other.Progress = s.engine.Logger, s.engine.Progress
		evaluation.Against = &other
	}

	quality, err := engine.Evaluate(cmd.Context(), s.engine, evaluation)
	if err != nil {
		return err
	}
	if f.json {
		return json.NewEncoder(cmd.OutOrStdout()).Encode(quality)
	}
	_, err = io.WriteString(cmd.OutOrStdout(), describeQuality(quality, f.against))
	return err
}

// otherOptions parses --against over the engine's flags as they stand.
func (f *evalFlags) otherOptions() (engine.Options, error) {
	var ofEngine flagGroups
	new(engineFlags).add(&ofEngine)
	set := pflag.NewFlagSet("against", pflag.ContinueOnError)
	set.SetNormalizeFunc(normalizeFlag)
	set.SetOutput(io.Discard)
	for _, group := range ofEngine {
		group.set.VisitAll(func(flag *pflag.Flag) { set.AddFlag(f.serve.set.Lookup(flag.Name)) })
	}
	if err := set.Parse(cmdline.Rewrite(set, strings.Fields(f.against))); err != nil {
		return engine.Options{}, err
	}
	if set.NArg() > 0 || f.against == "" {
		return engine.Options{}, fmt.Errorf("%q is not a list of flags, such as '--kv-cache-dtype fp8_e4m3'", f.against)
	}
	s, err := f.serve.settings(nil)
	return s.engine, err
}

func describeQuality(q engine.Quality, against string) string {
	text := fmt.Sprintf("Perplexity       %.4f, over %d tokens in windows of %d\n", q.Perplexity, q.Tokens, q.Window)
	if c := q.Against; c != nil {
		text += fmt.Sprintf("\nWith %s\n", against) +
			fmt.Sprintf("Perplexity       %.4f (%+.2f%%)\n", c.Perplexity, 100*(c.Perplexity/q.Perplexity-1)) +
			fmt.Sprintf("KL divergence    %.5f nats a token\n", c.KLDivergence) +
			fmt.Sprintf("Top-1 agreement  %.2f%%\n", 100*c.Top1Agreement)
	}
	return text
}

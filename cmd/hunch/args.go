package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"hunch/cmd/hunch/internal/cmdline"
)

func normalizeFlag(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
}

// rewriteArgs turns the forms of vLLM's command line into pflag's. The word serve may be missing.
func rewriteArgs(root *cobra.Command, args []string) []string {
	if len(args) == 0 || slices.Contains([]string{"help", "-h", "--help", "-v", "--version"}, args[0]) {
		return args
	}
	if named, _, _ := root.Find(args[:1]); named == root {
		args = append([]string{"serve"}, args...)
	}
	cmd, _, _ := root.Find(args[:min(len(args), 2)])
	return cmdline.Rewrite(cmd.Flags(), args)
}

func isList(flag *pflag.Flag) bool {
	_, ok := flag.Value.(pflag.SliceValue)
	return ok
}

// markListsGreedy is for the commands that vLLM has. In the others the model may follow a list.
func markListsGreedy(set *pflag.FlagSet) {
	set.VisitAll(func(flag *pflag.Flag) {
		if isList(flag) {
			cmdline.MarkGreedy(flag)
		}
	})
}

func markYielding(set *pflag.FlagSet, names ...string) {
	for _, name := range names {
		if flag := set.Lookup(name); flag != nil {
			cmdline.MarkYielding(flag)
		}
	}
}

func explainFlagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		name := "--" + unknown.GetSpecifiedName()
		if short := unknown.GetSpecifiedShortnames(); short != "" {
			name, _, _ = strings.Cut("-"+short, "=")
		}
		if _, cause := cmdline.Resolve(cmd.Flags(), name); cause != nil {
			err = fmt.Errorf("%s: %w", name, cause)
		}
		if strings.HasSuffix(err.Error(), "?") {
			return err
		}
	}
	return fmt.Errorf("%w; `%s --help` lists the flags", err, cmd.CommandPath())
}

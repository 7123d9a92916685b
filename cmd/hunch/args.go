package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// shortForms have one dash and several letters, which pflag would read as several flags.
var shortForms = map[string]string{
	"-tp": "--tensor-parallel-size", "-pp": "--pipeline-parallel-size", "-dp": "--data-parallel-size",
	"-sc": "--speculative-config", "-q": "--quantization",
}

func normalizeFlag(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
}

// rewriteArgs turns the forms of vLLM's command line into pflag's: the word serve may be missing, and a flag that
// takes a list takes every word up to the next flag.
func rewriteArgs(root *cobra.Command, args []string) []string {
	if len(args) == 0 || slices.Contains([]string{"help", "-h", "--help", "-v", "--version"}, args[0]) {
		return args
	}
	if named, _, _ := root.Find(args[:1]); named == root {
		args = append([]string{"serve"}, args...)
	}
	if args[0] != "serve" {
		return args
	}
	cmd, _, _ := root.Find(args[:1])
	var rewritten []string
	var list string // the flag that the words at hand belong to
	for i, arg := range args {
		name, _, hasValue := strings.Cut(arg, "=")
		switch {
		case strings.HasPrefix(arg, "-"):
			if long, ok := shortForms[name]; ok {
				arg = long + arg[len(name):]
			}
			list = ""
			if flag := cmd.Flags().Lookup(strings.TrimLeft(name, "-")); flag != nil && isList(flag) && !hasValue {
				list = arg
			}
		case list != "" && args[i-1] != list:
			rewritten = append(rewritten, list)
		}
		rewritten = append(rewritten, arg)
	}
	return rewritten
}

func isList(flag *pflag.Flag) bool {
	_, ok := flag.Value.(pflag.SliceValue)
	return ok
}

func explainFlagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if name := nearestFlag(cmd.Flags(), unknown.GetSpecifiedName()); name != "" {
			return fmt.Errorf("%w: did you mean --%s?", err, name)
		}
	}
	return fmt.Errorf("%w; `%s --help` lists the flags", err, cmd.CommandPath())
}

// nearestFlag returns the flag that a name is most likely a slip for, or "".
func nearestFlag(set *pflag.FlagSet, name string) (nearest string) {
	name = strings.ToLower(string(normalizeFlag(set, name)))
	least := len(name)/3 + 1
	set.VisitAll(func(flag *pflag.Flag) {
		if distance := levenshtein.ComputeDistance(name, flag.Name); distance < least {
			nearest, least = flag.Name, distance
		}
	})
	return nearest
}

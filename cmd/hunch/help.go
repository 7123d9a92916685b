package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"hunch/cmd/hunch/internal/foreign"
)

// flagGroups are a command's flags under the headings of its help.
type flagGroups []flagGroup

type flagGroup struct {
	title string
	set   *pflag.FlagSet
}

func (g *flagGroups) add(title string) *pflag.FlagSet {
	set := pflag.NewFlagSet(title, pflag.ContinueOnError)
	set.SortFlags = false
	*g = append(*g, flagGroup{title, set})
	return set
}

// addForeignFlags keeps vLLM's flags out of the help, unless that is asked for as in vLLM, with --help=all.
func addForeignFlags(cmd *cobra.Command, table foreign.Table) (names []string) {
	help := new(helpFlag)
	cmd.Flags().VarPF(help, "help", "h", "print this help").NoOptDefVal = "true"
	usage := cmd.UsageFunc()
	cmd.SetUsageFunc(func(cmd *cobra.Command) error {
		rest := "\nThe other flags of vLLM are taken without effect, or refused by name: --help=all lists them.\n"
		if help.all {
			rest = "\nThe other flags of vLLM:\n" + table.Usage()
		}
		usageErr := usage(cmd)
		_, err := io.WriteString(cmd.OutOrStderr(), rest)
		return cmp.Or(usageErr, err)
	})
	// A feature that is lacking explains the unknown flags that come with it, such as a plugin's.
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		_, refusal := table.Check(cmd.Flags())
		return errors.Join(refusal, explainFlagError(cmd, err))
	})
	return table.Add(cmd.Flags())
}

// helpFlag is a switch to cobra, and also takes a word.
type helpFlag struct{ on, all bool }

func (h *helpFlag) Type() string   { return "bool" }
func (h *helpFlag) String() string { return strconv.FormatBool(h.on) }

func (h *helpFlag) Set(word string) error {
	on, err := strconv.ParseBool(word)
	h.on, h.all = on || err != nil, err != nil
	return nil
}

// attach gives a command the flags and their help.
func (g flagGroups) attach(cmd *cobra.Command) {
	const width = 120
	usage := fmt.Sprintf("Usage:\n  hunch %s [flags]\n\nExamples:\n%s\n", cmd.Use, cmd.Example)
	for _, group := range g {
		cmd.Flags().AddFlagSet(group.set)
		usage += fmt.Sprintf("\n%s:\n%s", group.title, group.set.FlagUsagesWrapped(width))
	}
	// Long flags have no short ones to leave room for.
	usage = strings.ReplaceAll(usage, "\n      ", "\n  ")
	cmd.SetUsageFunc(func(cmd *cobra.Command) error {
		_, err := io.WriteString(cmd.OutOrStderr(), usage)
		return err
	})
}

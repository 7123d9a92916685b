package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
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

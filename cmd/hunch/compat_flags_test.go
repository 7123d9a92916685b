package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestReleasedFlags(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		root := newRootCommand()
		var commands []string
		for _, line := range r.lines(t, "flags.txt") {
			if !strings.HasPrefix(line, "--") {
				commands = strings.Split(line, ", ")
				continue
			}
			for _, name := range commands {
				cmd, _, err := root.Find(strings.Fields(name))
				if err != nil || cmd.CommandPath() != "hunch "+name {
					t.Fatalf("there is no command hunch %s", name)
				}
				words := strings.Fields(line)
				flag := cmd.Flags().Lookup(strings.TrimPrefix(words[0], "--"))
				if flag == nil {
					t.Errorf("hunch %s lacks %s", name, words[0])
					continue
				}
				what := "hunch " + name + " " + words[0]
				expect(t, what, kindOf(flag), words[1])
				if was := strings.Join(words[2:], " "); !keepsDefault(flag, was) {
					t.Errorf("%s has the default %q, where it had %q", what, flag.DefValue, was)
				}
			}
		}
	})
}

func kindOf(flag *pflag.Flag) string {
	switch {
	case flag.NoOptDefVal != "":
		return "switch"
	case isList(flag):
		return "list"
	}
	return "value"
}

// keepsDefault lets a list grow, as that of the timed operations does with each new kernel.
func keepsDefault(flag *pflag.Flag, was string) bool {
	if !isList(flag) {
		return flag.DefValue == was
	}
	items := func(list string) []string { return strings.Split(strings.Trim(list, "[]"), ",") }
	now := items(flag.DefValue)
	return !slices.ContainsFunc(items(was), func(item string) bool { return !slices.Contains(now, item) })
}

func TestReleasedSpellings(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		for _, line := range r.lines(t, "spellings.txt") {
			spelling, plain, _ := strings.Cut(line, " => ")
			expect(t, spelling, parse(t, spelling), parse(t, plain))
		}
	})
}

func TestReleasedConfigurationOpensWhole(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		expect(t, "settings", parse(t, "--config "+r.path("config.yaml")),
			parse(t, strings.Join(r.lines(t, "config.txt"), " ")))
	})
}

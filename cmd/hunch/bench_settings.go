package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"hunch/cmd/hunch/internal/bench"
	"hunch/cmd/hunch/internal/bench/result"
	"hunch/cmd/hunch/internal/cmdline"
)

// unsaved annotates a flag that is a secret, or has no bearing on the figures.
const unsaved = "unsaved"

func markUnsaved(set *pflag.FlagSet, names ...string) {
	for _, name := range names {
		_ = set.SetAnnotation(name, unsaved, nil) // a flag that does not exist is not saved either
	}
}

func isSetting(flag *pflag.Flag) bool {
	_, marked := flag.Annotations[unsaved]
	return !marked && flag.Name != "help"
}

// settingOf spells a flag's value so that Set takes it.
func settingOf(flag *pflag.Flag) string {
	if list, ok := flag.Value.(pflag.SliceValue); ok {
		return strings.Join(list.GetSlice(), ",")
	}
	if flag.Name == "base-url" {
		return withoutSecrets(flag.Value.String())
	}
	return flag.Value.String()
}

func withoutSecrets(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return (&url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path}).String()
}

var plainWord = regexp.MustCompile(`^[\w./:,=+@-]+$`)

// newResult records a command's settings. Its command line is put together from them, and so holds no secret either.
func newResult(cmd *cobra.Command) result.Result {
	r := result.Result{
		Format: result.Format, Benchmark: cmd.Name(), Date: time.Now().UTC().Truncate(time.Second),
		Command: "hunch bench " + cmd.Name(), Settings: map[string]string{}, Setup: result.Machine(cmd.Context()),
	}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if !isSetting(flag) {
			return
		}
		value := settingOf(flag)
		if r.Settings[flag.Name] = value; !flag.Changed {
			return
		}
		r.Given = append(r.Given, flag.Name)
		if !plainWord.MatchString(value) {
			value = "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
		}
		if r.Command += " --" + flag.Name; flag.NoOptDefVal == "" {
			r.Command += " " + value
		} else if value != flag.NoOptDefVal {
			r.Command += "=" + value
		}
	})
	return r
}

func newBenchRerunCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rerun RESULT.json [flags]",
		Short: "Run a saved benchmark again, and compare the two",
		Long: "Run a saved benchmark again from its settings, and compare the two. Flags are those of the benchmark, " +
			"and replace what was saved.",
		Example:            "  hunch bench rerun sweep.json --report again.html",
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if slices.Contains(args, "--help") || slices.Contains(args, "-h") {
				return cmd.Help()
			} else if len(args) == 0 || strings.HasPrefix(args[0], "-") {
				return errors.New("name the saved result first: hunch bench rerun RESULT.json")
			}
			return rerun(cmd, args[0], args[1:])
		},
	}
}

func rerun(parent *cobra.Command, path string, args []string) error {
	saved, err := result.Read(path)
	if err != nil {
		return err
	}
	var output benchOutput
	cmd := benchmarks[saved.Benchmark](&output)
	cmd.SetGlobalNormalizationFunc(normalizeFlag)
	cmd.SetContext(parent.Context())
	cmd.SetOut(parent.OutOrStdout())
	cmd.SetErr(parent.ErrOrStderr())
	if err := cmd.ParseFlags(cmdline.Rewrite(cmd.Flags(), args)); err != nil {
		return fmt.Errorf("%w; `hunch bench %s --help` lists the flags", err, saved.Benchmark)
	}
	if err := restore(cmd.Flags(), saved); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	err = cmd.RunE(cmd, cmd.Flags().Args())
	if output.Result != nil {
		fmt.Fprintf(cmd.OutOrStdout(), "\nA is %s, and B this run.\n", path)
		result.Compare(cmd.OutOrStdout(), saved, *output.Result)
	}
	return err
}

// restore sets the flags that are still open. One that was left to its default is set only if that has changed since,
// because some flags mean something by being given at all.
func restore(set *pflag.FlagSet, saved result.Result) error {
	// A result may be anybody's, and must not decide where this user's key and prompts go.
	if saved.Benchmark == result.Serve && !set.Changed("base-url") {
		address := cmp.Or(saved.Settings["base-url"], "http://"+net.JoinHostPort(saved.Settings["host"], "0"))
		if !isLoopback(address) && (saved.Settings["base-url"] != "" || !set.Changed("host")) {
			return fmt.Errorf("it measured a server on another machine, %q: name the one to use with --base-url",
				cmp.Or(saved.Settings["base-url"], saved.Settings["host"]))
		}
	}
	sameModel := !set.Changed("model") && set.NArg() == 0
	if commit, known := bench.ModelCommit(saved); known && sameModel && set.Lookup("revision") != nil {
		if err := setIfOpen(set, "revision", commit); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(saved.Settings)) {
		flag, value, given := set.Lookup(name), saved.Settings[name], slices.Contains(saved.Given, name)
		switch {
		case flag == nil && given, flag != nil && !isSetting(flag):
			return fmt.Errorf("--%s is no setting of this Hunch: remove it from the file", name)
		case flag == nil, !given && value == settingOf(flag):
		default:
			if err := setIfOpen(set, name, value); err != nil {
				return err
			}
		}
	}
	return nil
}

func isLoopback(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && (parsed.Hostname() == "localhost" || net.ParseIP(parsed.Hostname()).IsLoopback())
}

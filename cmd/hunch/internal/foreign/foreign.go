// Package foreign knows the flags of vLLM that set nothing in Hunch. One that only tunes vLLM is taken, with a line for
// the log. One that would change answers or access, or that asks for more machines or GPUs, is refused.
//
// A table is text. A line in brackets is the reason for the rows below it, and each row is one of
//
//	--flag      KIND   VALUE...   KIND is switch, boolean (a switch that may take a word), value, list or json
//	--flag.key  key    VALUE...   a key of a flag that Hunch reads; the key * is every other
//	--name      alias  --flag     another name for a flag or a key, Hunch's own too
//
// The values are those that are taken: * is all, and without any the flag is refused.
package foreign

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"hunch/cmd/hunch/internal/cmdline"
)

//go:embed tables
var tables embed.FS

// The tables of `vllm serve` and of `vllm bench serve`.
var (
	Serve = slices.Concat(read("serve_tuning", false), read("serve_features", false), read("serve_older", true))
	Bench = slices.Concat(read("bench", false), read("bench_older", true))
)

// Table is the rows for one command.
type Table []row

type row struct {
	name, kind, reason string
	values             []string
	// older is set for a flag that vLLM has dropped.
	older bool
}

func read(name string, older bool) (t Table) {
	text, err := tables.ReadFile("tables/" + name + ".txt")
	if err != nil {
		panic(err)
	}
	var reason string
	for line := range strings.Lines(string(text)) {
		switch words := strings.Fields(line); {
		case len(words) == 0 || words[0] == "#":
		case line[0] == '[':
			reason = strings.Trim(line, "[]\n")
		default:
			t = append(t, row{name: words[0], kind: words[1], reason: reason, values: words[2:], older: older})
		}
	}
	return t
}

func (r row) isFlag() bool { return r.kind != "key" && r.kind != "alias" }

// takes compares as Python would read the value, in which None is also what is not given.
func (r row) takes(value string) bool {
	if number, err := strconv.ParseFloat(value, 64); err == nil {
		value = strconv.FormatFloat(number, 'f', -1, 64)
	}
	return slices.ContainsFunc(append([]string{"", "None"}, r.values...), func(taken string) bool {
		return taken == "*" || strings.EqualFold(taken, value)
	})
}

// Add defines the flags, hidden, beside a command's own, and returns their names.
func (t Table) Add(set *pflag.FlagSet) (names []string) {
	for _, r := range t {
		name := strings.TrimPrefix(r.name, "--")
		switch r.kind {
		case "switch", "boolean":
			set.Bool(name, false, "")
		case "value", "list":
			set.String(name, "", "")
		case "json":
			set.Var(new(anyJSON), name, "")
		default:
			continue
		}
		flag := set.Lookup(name)
		if flag.Hidden, names = true, append(names, name); r.kind == "list" || r.kind == "boolean" {
			cmdline.MarkGreedy(flag)
		}
		if r.older {
			cmdline.MarkYielding(flag)
		}
	}
	for _, r := range t {
		if r.kind == "alias" {
			name, keys, _ := strings.Cut(strings.TrimPrefix(r.values[0], "--"), ".")
			cmdline.Alias(set.Lookup(name), r.name, keys, r.older)
		}
	}
	return names
}

// anyJSON takes keys as an object does, and also the numbers and lists that some of these flags hold.
type anyJSON string

func (j *anyJSON) Type() string   { return new(cmdline.Object).Type() }
func (j *anyJSON) String() string { return string(*j) }

func (j *anyJSON) Set(text string) error {
	*j = anyJSON(text)
	return nil
}

// Check returns a line for the log about each flag that was given, or an error that names all that are refused.
func (t Table) Check(set *pflag.FlagSet) (notes []string, err error) {
	var v verdicts
	for _, r := range t {
		if flag := set.Lookup(strings.TrimPrefix(r.name, "--")); r.isFlag() && flag.Changed {
			v.add(r, r.name, flag.Value.String())
		}
	}
	return v.notes, v.err
}

// CheckKeys is Check for the keys of a flag's object that Hunch has not read.
func (t Table) CheckKeys(flag string, fields map[string]json.RawMessage) (notes []string, err error) {
	var v verdicts
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		name := "--" + flag + "." + key
		i := slices.IndexFunc(t, func(r row) bool { return r.name == name || r.name == "--"+flag+".*" })
		if i < 0 {
			return nil, fmt.Errorf("--%s: the key %q is unknown; `hunch serve --help=all` lists the keys", flag, key)
		}
		v.add(t[i], name, cmdline.Word(fields[key]))
	}
	return v.notes, v.err
}

type verdicts struct {
	notes []string
	err   error
}

// add shows a value only where another would do, since the others may hold secrets.
func (v *verdicts) add(r row, name, value string) {
	if r.takes(value) {
		v.notes = append(v.notes, fmt.Sprintf("%s has no effect: %s", name, r.reason))
		return
	}
	if len(r.values) > 0 && value != "true" {
		name += "=" + value
	}
	v.err = errors.Join(v.err, fmt.Errorf("%s is not supported: %s; leave it out", name, r.reason))
}

// Usage lists the rows under their reasons.
func (t Table) Usage() string {
	var text strings.Builder
	for i, r := range t {
		if i == 0 || r.reason != t[i-1].reason {
			fmt.Fprintf(&text, "\n  %s:\n", r.reason)
		}
		fmt.Fprintf(&text, "    %-58s %s\n", r.name, r.usage())
	}
	return text.String()
}

func (r row) usage() string {
	switch {
	case r.kind == "alias":
		return r.values[0]
	case r.takes("*"):
		return "no effect"
	case len(r.values) == 0 || slices.Equal(r.values, []string{"false"}):
		return "refused"
	}
	return "refused unless " + strings.Join(r.values, ", ")
}

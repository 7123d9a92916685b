// Package cmdline reads flags in every spelling that vLLM's parser takes, by rewriting them for pflag.
package cmdline

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/pflag"
)

// The annotations of a flag.
const (
	aliases = "aliases" // each as NAME=KEYS
	greedy  = "greedy"
	yields  = "yields"
	// yieldingAliases are those of its aliases that yield although the flag does not.
	yieldingAliases = "yielding-aliases"
)

func annotate(flag *pflag.Flag, key string, values ...string) {
	if flag.Annotations == nil {
		flag.Annotations = map[string][]string{}
	}
	flag.Annotations[key] = append(flag.Annotations[key], values...)
}

func has(flag *pflag.Flag, key string) bool {
	_, ok := flag.Annotations[key]
	return ok
}

// Alias gives another name, with its dashes, to a flag or, if keys is not empty, to those keys of its object.
func Alias(flag *pflag.Flag, name, keys string, yielding bool) {
	if annotate(flag, aliases, name+"="+keys); yielding {
		annotate(flag, yieldingAliases, name)
	}
}

// MarkGreedy has a flag take every word up to the next flag, and a switch a true or false after it.
func MarkGreedy(flag *pflag.Flag) { annotate(flag, greedy) }

// IsGreedy reports whether [MarkGreedy] was called.
func IsGreedy(flag *pflag.Flag) bool { return has(flag, greedy) }

// MarkYielding is for a flag that today's vLLM lacks, which must not make an abbreviation ambiguous that is not there.
func MarkYielding(flag *pflag.Flag) { annotate(flag, yields) }

// IsSwitch reports whether a flag is on or off.
func IsSwitch(flag *pflag.Flag) bool { return flag.Value.Type() == "bool" }

// IsJSON reports whether a flag takes JSON, and so keys after a dot.
func IsJSON(flag *pflag.Flag) bool { return flag.Value.Type() == objectType }

// Spelling is what a name stands for.
type Spelling struct {
	Flag *pflag.Flag
	// Keys, with dots between them, lead into the flag's object.
	Keys string
	// Negated is set for a name that turns a switch off.
	Negated bool
}

// Value returns what the flag is to be set to, for a value that was given under this spelling.
func (s Spelling) Value(given string) string {
	if s.Keys != "" {
		return "." + s.Keys + "=" + given
	}
	if on, err := strconv.ParseBool(given); s.Negated && err == nil {
		return strconv.FormatBool(!on)
	}
	return given
}

// spellings has every whole name, with its dashes. A flag's own name wins over one that is derived from another's.
func spellings(set *pflag.FlagSet) map[string]Spelling {
	own, all := map[string]Spelling{}, map[string]Spelling{}
	set.VisitAll(func(flag *pflag.Flag) {
		own["--"+flag.Name] = Spelling{Flag: flag}
		for _, alias := range flag.Annotations[aliases] {
			name, keys, _ := strings.Cut(alias, "=")
			own[name] = Spelling{Flag: flag, Keys: keys}
		}
		if !IsSwitch(flag) || strings.HasPrefix(flag.Name, "no-") {
			return
		}
		off := Spelling{Flag: flag, Negated: true}
		all["--no-"+flag.Name] = off
		if feature, ok := strings.CutPrefix(flag.Name, "enable-"); ok {
			all["--disable-"+feature] = off
		} else if feature, ok := strings.CutPrefix(flag.Name, "disable-"); ok {
			all["--enable-"+feature] = off
		}
	})
	maps.Copy(all, own)
	return all
}

// Resolve takes a name with its dashes: whole or abbreviated, with dashes or underscores, and perhaps with keys after
// it. Its error says what may have been meant, and is nil only if the name stands for one thing.
func Resolve(set *pflag.FlagSet, written string) (Spelling, error) {
	name, keys, dotted := strings.Cut(written, ".")
	name = strings.ReplaceAll(name, "_", "-")
	all := spellings(set)
	s, found := all[name]
	if !found {
		switch names := completions(all, name); len(names) {
		case 0:
			return s, unknown(all, name)
		case 1:
			s = all[names[0]]
		default:
			return s, fmt.Errorf("it could be %s: write it out", listed(names))
		}
	}
	if !dotted {
		return s, nil
	} else if !IsJSON(s.Flag) {
		return s, fmt.Errorf("--%s takes no keys after a dot", s.Flag.Name)
	}
	s.Keys = strings.TrimPrefix(s.Keys+"."+keys, ".")
	return s, nil
}

// completions returns one name for each thing that an abbreviation may stand for.
func completions(all map[string]Spelling, start string) (names []string) {
	if !strings.HasPrefix(start, "--") || start == "--" {
		return nil
	}
	seen := map[Spelling]bool{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if strings.HasPrefix(name, start) && !seen[all[name]] {
			names, seen[all[name]] = append(names, name), true
		}
	}
	current := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		flag := all[name].Flag
		return has(flag, yields) || slices.Contains(flag.Annotations[yieldingAliases], name)
	})
	if len(current) == 1 {
		return current
	}
	return names
}

func listed(names []string) string {
	const most = 6
	if len(names) > most {
		return fmt.Sprintf("%s or %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
	}
	return strings.Join(names[:len(names)-1], ", ") + " or " + names[len(names)-1]
}

// unknown names what a name is most likely a slip for.
func unknown(all map[string]Spelling, slip string) error {
	err, least := errors.New("there is no such flag"), len(strings.TrimLeft(slip, "-"))/3+1
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if distance := levenshtein.ComputeDistance(strings.ToLower(slip), name); distance < least {
			err, least = fmt.Errorf("there is no such flag: did you mean %s?", name), distance
		}
	}
	return err
}

package cmdline

import (
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// levelForm is the one short flag whose value follows it directly, as in -O3.
var levelForm = regexp.MustCompile(`^-O(\w+)$`)

// Rewrite spells each flag of set as --name=value. What it cannot resolve stays as it is, for pflag to refuse.
func Rewrite(set *pflag.FlagSet, args []string) (rewritten []string) {
	for len(args) > 0 && args[0] != "--" {
		word := args[0]
		args = args[1:]
		if !strings.HasPrefix(word, "-") {
			rewritten = append(rewritten, word)
			continue
		}
		name, value, hasValue := strings.Cut(levelForm.ReplaceAllString(word, "-O=$1"), "=")
		s, err := Resolve(set, name)
		if err != nil {
			rewritten = append(rewritten, word)
			continue
		}
		values := []string{value}
		if !hasValue {
			values, args = takeValues(s.Flag, args)
		}
		if len(values) == 0 {
			rewritten = append(rewritten, "--"+s.Flag.Name)
		}
		for _, value := range values {
			rewritten = append(rewritten, "--"+s.Flag.Name+"="+s.Value(value))
		}
	}
	return append(rewritten, args...)
}

// takeValues divides the words after a flag. A flag that needs a value takes the first whatever it looks like,
// but one that looks like a flag is the last of a list.
func takeValues(flag *pflag.Flag, words []string) (values, rest []string) {
	if flag.NoOptDefVal != "" && (len(words) == 0 || !isOptionalValue(flag, words[0])) {
		return []string{flag.NoOptDefVal}, words
	}
	count := slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(word, "-") })
	switch {
	case !IsGreedy(flag) || IsSwitch(flag) || count == 0:
		count = min(1, len(words))
	case count < 0:
		count = len(words)
	}
	return words[:count], words[count:]
}

func isOptionalValue(flag *pflag.Flag, word string) bool {
	if IsSwitch(flag) {
		return IsGreedy(flag) && slices.Contains([]string{"true", "True", "false", "False"}, word)
	}
	return !strings.HasPrefix(word, "-")
}

package main

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"hunch/cmd/hunch/internal/cmdline"
)

// addChoice adds a flag that takes one of the keys of values.
func addChoice[T any](set *pflag.FlagSet, target *T, name string, values map[string]T, usage string) {
	keys := listChoices(values)
	set.Func(name, usage+"; the `name` is one of "+keys, func(key string) error {
		value, known := values[key]
		if !known && key != "" { // which is what a variable that is not set gives
			return errors.New("only these are supported: " + keys)
		}
		*target = value
		return nil
	})
}

func listChoices[T any](values map[string]T) string {
	return strings.Join(slices.Sorted(maps.Keys(values)), ", ")
}

// seconds is a bare number, as in vLLM's flags.
type seconds time.Duration

func (s *seconds) Type() string   { return "seconds" }
func (s *seconds) String() string { return fmt.Sprint(time.Duration(*s).Seconds()) }

func (s *seconds) Set(text string) error {
	d, err := time.ParseDuration(text + "s")
	if _, notNumber := strconv.ParseFloat(text, 64); err != nil || notNumber != nil || d < 0 {
		return errors.New("it must be a number of seconds")
	}
	*s = seconds(d)
	return nil
}

// tokenCount also reads suffixes, as in 32K.
type tokenCount int

func (c *tokenCount) Type() string   { return "tokens" }
func (c *tokenCount) String() string { return strconv.Itoa(int(*c)) }

func (c *tokenCount) Set(text string) error {
	count, err := cmdline.Count(text)
	if max(count, -count) > math.MaxInt32 {
		return fmt.Errorf("it must be at most %d", math.MaxInt32)
	}
	*c = tokenCount(count)
	return err
}

// byteTotal also reads suffixes, as in 8G.
type byteTotal int64

func (b *byteTotal) Type() string   { return "bytes" }
func (b *byteTotal) String() string { return strconv.FormatInt(int64(*b), 10) }

func (b *byteTotal) Set(text string) error {
	count, err := cmdline.Count(text)
	*b = byteTotal(count)
	return err
}

// contextLength is a tokenCount, or a word for the default.
type contextLength struct {
	tokens tokenCount
	auto   bool
}

func (l *contextLength) Type() string { return l.tokens.Type() }

func (l *contextLength) String() string {
	if l.auto {
		return "auto"
	}
	return l.tokens.String()
}

func (l *contextLength) Set(text string) error {
	*l = contextLength{auto: slices.Contains([]string{"auto", "-1", "none"}, strings.ToLower(text))}
	if l.auto {
		return nil
	}
	return l.tokens.Set(text)
}

// address is a server's URL, which may be given without its http://.
type address string

func (a *address) Type() string   { return "url" }
func (a *address) String() string { return string(*a) }

func (a *address) Set(text string) error {
	if *a = address(text); text != "" && !schemeForm.MatchString(text) {
		*a = "http://" + *a
	}
	return nil
}

var schemeForm = regexp.MustCompile(`^[a-zA-Z][\w+.-]*://`)

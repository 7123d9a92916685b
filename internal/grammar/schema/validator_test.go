package schema

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"pgregory.net/rapid"

	"hunch/internal/grammar/grammartest"
)

// validator is the independent judge of these tests.
type validator struct{ schema *jsonschema.Schema }

type noLoader struct{}

func (noLoader) Load(string) (any, error) { return nil, errors.New("nothing is fetched") }

type ecmaPattern struct{ *regexp2.Regexp }

func (p ecmaPattern) MatchString(text string) bool {
	found, err := p.Regexp.MatchString(text)
	if err != nil {
		panic(errSlowPattern)
	}
	return found
}

var errSlowPattern = errors.New("the validator backtracks for too long")

func compileECMA(source string) (jsonschema.Regexp, error) {
	p, err := regexp2.Compile(source, regexp2.ECMAScript|regexp2.Unicode)
	if err != nil {
		return nil, err
	}
	p.MatchTimeout = 2 * time.Second
	return ecmaPattern{p}, nil
}

func newValidator(schema string) (validator, error) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(schema))
	if err != nil {
		return validator{}, err
	}
	const address = "https://schemas.invalid/root"
	c := jsonschema.NewCompiler()
	c.UseLoader(noLoader{})
	c.UseRegexpEngine(compileECMA)
	c.AssertFormat()
	if err := c.AddResource(address, document); err != nil {
		return validator{}, err
	}
	compiled, err := c.Compile(address)
	return validator{compiled}, err
}

func (v validator) check(text string) (err error) {
	defer func() {
		if cause := recover(); cause == any(errSlowPattern) {
			err = errSlowPattern
		} else if cause != nil {
			panic(cause)
		}
	}()
	if !utf8.ValidString(text) {
		return errors.New("it is not UTF-8")
	}
	instance, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		return err
	}
	return v.schema.Validate(instance)
}

// checkWalks returns how many random texts came to an end, and the first fault among them.
func (v validator) checkWalks(rule grammartest.Compiled, seed uint64, count int) (judged int, err error) {
	random := rand.New(rand.NewPCG(seed, 0))
	for range count {
		text, ended, err := rule.Walk(random)
		if err != nil {
			return judged, err
		}
		if !ended {
			continue
		}
		if err := v.check(text); err == nil {
			judged++
		} else if !errors.Is(err, errSlowPattern) {
			return judged, fmt.Errorf("%w: %q: %w", errUnsound, text, err)
		}
	}
	return judged, nil
}

var errUnsound = errors.New("an invalid text is allowed")

func compile(schema string) (grammartest.Compiled, error) {
	rule, err := Parse([]byte(schema))
	if err != nil {
		return grammartest.Compiled{}, err
	}
	return grammartest.Compile(rule)
}

func mustCompile(t rapid.TB, schema string) (grammartest.Compiled, validator) {
	t.Helper()
	rule, err := compile(schema)
	if err != nil {
		t.Fatal(err)
	}
	judge, err := newValidator(schema)
	if err != nil {
		t.Fatal(err)
	}
	return rule, judge
}

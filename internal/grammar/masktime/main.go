// Masktime is Hunch's side of scripts/compare_llguidance.py. It reads JSON values, a vocabulary and then schemas with
// their instances as tokens, and writes the times of each schema.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"time"

	"hunch/internal/grammar"
	"hunch/internal/grammar/schema"
)

type vocabulary struct {
	// The first Special of the tokens are special.
	Special int
	Tokens  [][]byte
}

type instances struct {
	Schema string
	Tests  []struct {
		Valid  bool
		Tokens []int32
	}
}

// timing is in microseconds.
type timing struct {
	Passed  bool      `json:"passed"`
	Compile float64   `json:"compile"`
	Masks   []float64 `json:"masks,omitempty"`
}

func main() {
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var listed vocabulary
	check(in.Decode(&listed))
	tokens := make([]grammar.Token, len(listed.Tokens))
	for id, text := range listed.Tokens {
		tokens[id] = grammar.Token{Text: string(text), Special: id < listed.Special}
	}
	v := grammar.NewVocabulary(tokens)
	for in.More() {
		var c instances
		check(in.Decode(&c))
		check(out.Encode(measure(c, v)))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func since(t time.Time) float64 { return float64(time.Since(t)) / float64(time.Microsecond) }

func measure(c instances, v *grammar.Vocabulary) (t timing) {
	compile := func() (*grammar.Grammar, error) {
		read := func() (*grammar.Rule, error) { return schema.Parse([]byte(c.Schema)) }
		return grammar.NewCache(v, 128<<20).Compile(context.Background(), grammar.NewFormat(read, c.Schema))
	}
	began := time.Now()
	_, err := compile()
	if t.Compile, t.Passed = since(began), err == nil; err != nil {
		return t
	}
	mask := v.NewMask()
	for _, test := range c.Tests {
		g, err := compile()
		check(err)
		m, state := g.Begin()
		for i := 0; i < len(test.Tokens) && !state.Refused(); i++ {
			began = time.Now()
			if m.Mask(state, mask); mask.Has(test.Tokens[i]) {
				state = m.After(state, test.Tokens[i])
			} else {
				state = grammar.State{}
			}
			t.Masks = append(t.Masks, since(began))
		}
		t.Passed = t.Passed && m.Err() == nil && state.Complete() == test.Valid
	}
	return t
}

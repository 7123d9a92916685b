// Package grammartest tries rules as a model meets them: token by token, through masks.
package grammartest

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"

	"hunch/internal/grammar"
)

// bytes is the vocabulary in which a byte is its own id.
var bytes = sync.OnceValue(func() *grammar.Vocabulary {
	tokens := make([]grammar.Token, 256)
	for id := range tokens {
		tokens[id].Text = string([]byte{byte(id)})
	}
	return grammar.NewVocabulary(tokens)
})

// Compiled is a rule that is ready for many texts.
type Compiled struct{ grammar *grammar.Grammar }

// Compile fails for a rule that is past a limit, or has no text.
func Compile(r *grammar.Rule) (Compiled, error) {
	format := grammar.NewFormat(func() (*grammar.Rule, error) { return r, nil })
	g, err := grammar.NewCache(bytes(), 64<<20).Compile(context.Background(), format)
	return Compiled{g}, err
}

// Accepts reports whether masks allow a text, and its end.
func (c Compiled) Accepts(text string) (bool, error) {
	m, state := c.grammar.Begin()
	mask := bytes().NewMask()
	for i := range len(text) {
		if m.Mask(state, mask); !mask.Has(int32(text[i])) {
			return false, m.Err()
		}
		state = m.After(state, int32(text[i]))
	}
	return state.Complete(), m.Err()
}

// Accepts is [Compiled.Accepts] for a rule that must compile, or have no text.
func Accepts(t testing.TB, r *grammar.Rule, text string) bool {
	t.Helper()
	if empty, _ := grammar.IsEmpty(r); empty {
		return false
	}
	accepted, err := mustCompile(t, r).Accepts(text)
	if err != nil {
		t.Fatal(err)
	}
	return accepted
}

// Walks returns up to count texts of [Compiled.Walk], and at least one.
func Walks(t testing.TB, r *grammar.Rule, seed uint64, count int) (texts []string) {
	t.Helper()
	c, random := mustCompile(t, r), rand.New(rand.NewPCG(seed, 0))
	for tries := 0; len(texts) < count && tries < 4*count; tries++ {
		text, ended, err := c.Walk(random)
		if err != nil {
			t.Fatal(err)
		}
		if ended {
			texts = append(texts, text)
		}
	}
	if len(texts) == 0 {
		t.Fatal("no walk came to an end")
	}
	return texts
}

func mustCompile(t testing.TB, r *grammar.Rule) Compiled {
	t.Helper()
	c, err := Compile(r)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

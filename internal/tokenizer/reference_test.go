package tokenizer

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"hunch/internal/hub"
)

const smolLM, granite = "HuggingFaceTB/SmolLM2-135M-Instruct", "ibm-granite/granite-3.1-1b-a400m-instruct"

var fixtures = []string{"llama3", "qwen", "options", "llama2", "mistral", "gemma", "o200k", "qwen35", "opt"}

// referenceCase is a line of what scripts/text_reference.py wrote: facts, or ids with their text.
type referenceCase struct {
	Tokenizer string
	Facts     *struct {
		Size     int
		BOS, EOS *int32
		AroundA  []int32 `json:"around_a"`
	}
	Text             *string
	IDs              []int32
	Decoded, Skipped string
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func referenceCases(t testing.TB, name string) []referenceCase {
	var cases []referenceCase
	for line := range bytes.Lines(readFile(t, "testdata/reference.jsonl")) {
		var c referenceCase
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		if c.Tokenizer == name {
			cases = append(cases, c)
		}
	}
	if len(cases) == 0 {
		t.Fatalf("no reference for %s", name)
	}
	return cases
}

func load(t testing.TB, name string) *Tokenizer {
	t.Helper()
	dir := filepath.Join("testdata", name)
	if name == smolLM || name == granite {
		if testing.Short() {
			t.Skip("-short: needs a download")
		}
		var err error
		if dir, err = hub.Resolve(t.Context(), name, hub.Options{SkipWeights: true}); err != nil {
			t.Fatal(err)
		}
	}
	tok, err := Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	return tok
}

func TestEqualsReference(t *testing.T) {
	for _, name := range append([]string{smolLM, granite}, fixtures...) {
		t.Run(name, func(t *testing.T) {
			tok := load(t, name)
			var checks sync.WaitGroup // All at once, for the race detector.
			for _, c := range referenceCases(t, name) {
				checks.Go(func() { c.check(t, tok) })
			}
			checks.Wait()
		})
	}
}

func (c referenceCase) check(t *testing.T, tok *Tokenizer) {
	if c.Facts != nil {
		c.checkFacts(t, tok)
		return
	}
	if c.Text != nil {
		if got := tok.Encode(*c.Text, false); !slices.Equal(got, c.IDs) {
			t.Errorf("Encode(%+q)\n got %v\nwant %v", *c.Text, got, c.IDs)
		}
	}
	for skip, want := range map[bool]string{false: c.Decoded, true: c.Skipped} {
		if got := tok.Decode(c.IDs, skip); got != want {
			t.Errorf("Decode(%v, %t) = %+q, want %+q", c.IDs, skip, got, want)
		}
		if got := stream(t, tok, c.IDs, skip); got != tok.DecodeContinuation(c.IDs, skip) {
			t.Errorf("the deltas of %v join to %+q, want %+q", c.IDs, got, want)
		}
	}
}

func (c referenceCase) checkFacts(t *testing.T, tok *Tokenizer) {
	if got := tok.VocabSize(); got != c.Facts.Size {
		t.Errorf("VocabSize() = %d, want %d", got, c.Facts.Size)
	}
	if id, ok := tok.BOS(); ok != (c.Facts.BOS != nil) || ok && id != *c.Facts.BOS {
		t.Errorf("BOS() = %d, %t, unlike the reference", id, ok)
	}
	if id, ok := tok.EOS(); ok != (c.Facts.EOS != nil) || ok && id != *c.Facts.EOS {
		t.Errorf("EOS() = %d, %t, unlike the reference", id, ok)
	}
	if got := tok.Encode("a", true); !slices.Equal(got, c.Facts.AroundA) {
		t.Errorf(`Encode("a", true) = %v, want %v`, got, c.Facts.AroundA)
	}
}

// stream joins the deltas of ids, each of which must be fit to send alone.
func stream(t *testing.T, tok *Tokenizer, ids []int32, skipSpecial bool) string {
	decoder := tok.NewDecoder(skipSpecial)
	var text strings.Builder
	for _, id := range ids {
		delta := decoder.Next(id)
		if !utf8.ValidString(delta) {
			t.Errorf("a delta of %v is %+q", ids, delta)
		}
		text.WriteString(delta)
	}
	return text.String() + decoder.Flush()
}

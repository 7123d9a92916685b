package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"hunch/internal/grammar/grammartest"
)

var (
	corpus = flag.String("corpus", "", "a glob of files from maskbench or JSON-Schema-Test-Suite")
	walks  = flag.Int("walks", 0, "how many random texts of each schema in the corpus to validate")
)

type corpusCase struct {
	Description string
	Schema      json.RawMessage
	Tests       []struct {
		Valid bool
		Data  json.RawMessage
	}
}

// BenchmarkCorpus counts the schemas that compile, accept every valid instance and refuse every invalid one. It fails
// if any allows an invalid text. With -v it says what happened to the others.
func BenchmarkCorpus(b *testing.B) {
	files, _ := filepath.Glob(*corpus)
	if len(files) == 0 {
		b.Skip("-corpus names no file")
	}
	counts := map[string]int{}
	var times []time.Duration
	for _, file := range files {
		for _, c := range readCorpus(b, file) {
			start := time.Now()
			_, _ = Parse(c.Schema)
			times = append(times, time.Since(start))
			outcome, err := c.run(counts)
			counts[outcome]++
			if errors.Is(err, errUnsound) {
				b.Fail()
			}
			if errors.Is(err, errUnsound) || err != nil && testing.Verbose() {
				fmt.Printf("%s: %s %s: %.600q\n", outcome, filepath.Base(file), c.Description, err)
			}
		}
	}
	slices.Sort(times)
	fmt.Println(len(times), "schemas:", counts)
	fmt.Println("Parse: median", times[len(times)/2], "p99", times[len(times)*99/100], "most", times[len(times)-1])
}

func (c corpusCase) run(counts map[string]int) (outcome string, err error) {
	rule, err := compile(string(c.Schema))
	if err != nil {
		return "refused", err
	}
	outcome = "passed"
	for _, test := range c.Tests {
		switch accepted, failure := rule.Accepts(dumps(test.Data)); {
		case accepted && !test.Valid:
			return "unsound", fmt.Errorf("%w: %s", errUnsound, dumps(test.Data))
		case failure != nil:
			outcome, err = "costly", failure
		case !accepted && test.Valid:
			outcome, err = "narrower", errors.New(dumps(test.Data))
		}
	}
	if *walks > 0 {
		if failure := c.walk(rule, counts); errors.Is(failure, errUnsound) {
			return "unsound", failure
		} else if failure != nil && err == nil {
			counts["walks that failed"]++
			err = failure
		}
	}
	return outcome, err
}

func (c corpusCase) walk(rule grammartest.Compiled, counts map[string]int) error {
	judge, err := newValidator(string(c.Schema))
	if err != nil {
		counts["schemas that the validator refuses"]++
		return nil
	}
	judged, err := judge.checkWalks(rule, 1, *walks)
	counts["valid walks"] += judged
	return err
}

// suiteDrafts has the drafts whose folders in the suite leave $schema out.
var suiteDrafts = map[string]string{"draft4": "draft-04", "draft6": "draft-06", "draft7": "draft-07"}

func readCorpus(b *testing.B, file string) (cases []corpusCase) {
	text, err := os.ReadFile(file)
	if err != nil {
		b.Fatal(err)
	}
	if bytes.HasPrefix(text, []byte("{")) {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	if err := json.Unmarshal(text, &cases); err != nil {
		b.Fatal(file, err)
	}
	for i, c := range cases {
		schema := dumps(c.Schema)
		for folder, name := range suiteDrafts {
			if strings.Contains(filepath.ToSlash(file), "/"+folder+"/") && strings.HasPrefix(schema, `{"`) {
				schema = `{"$schema": "http://json-schema.org/` + name + `/schema#", ` + schema[1:]
			}
		}
		cases[i].Schema = []byte(schema)
	}
	return cases
}

// dumps writes JSON as Python's json.dumps does without ensure_ascii. Numbers stay as they are.
func dumps(text []byte) string {
	var out strings.Builder
	for len(text) > 0 {
		switch c := text[0]; c {
		case '"':
			var s string
			decoder := json.NewDecoder(bytes.NewReader(text))
			_ = decoder.Decode(&s)
			out.WriteString(`"` + quoted.text(s) + `"`)
			text = text[decoder.InputOffset():]
			continue
		case ',', ':':
			out.WriteString(string(c) + " ")
		case ' ', '\t', '\r', '\n':
		default:
			out.WriteByte(c)
		}
		text = text[1:]
	}
	return out.String()
}

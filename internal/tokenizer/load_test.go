package tokenizer

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// loadEdited loads a fixture whose tokenizer.json has one text replaced.
func loadEdited(t *testing.T, fixture, old, replacement string) (*Tokenizer, error) {
	t.Helper()
	text := string(readFile(t, filepath.Join("testdata", fixture, "tokenizer.json")))
	if !strings.Contains(text, old) {
		t.Fatalf("%s has no %s", fixture, old)
	}
	dir := t.TempDir()
	edited := strings.ReplaceAll(text, old, replacement)
	if err := os.WriteFile(filepath.Join(dir, "tokenizer.json"), []byte(edited), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(dir)
}

func TestWhatWouldGiveOtherIDsIsRefused(t *testing.T) {
	for _, c := range []struct{ old, replacement, want string }{
		{`"type":"BPE"`, `"type":"Unigram"`, `model "Unigram" is not supported`},
		{`"type":"NFC"`, `"type":"NFKC"`, `normalizer "NFKC" is not supported`},
		{`"type":"Split"`, `"type":"Metaspace"`, `pre_tokenizer "Metaspace" is not supported`},
		{`"Isolated"`, `"Removed"`, `"Removed" is not supported`},
		{`"dropout":null`, `"dropout":0.1`, `"dropout" is not supported`},
		{`"!":0`, `"!":2000000000`, "far outside the vocabulary"},
		{`"!":0`, `"!":1`, "both have the id 1"},
		{`"merges":[`, `"merges":["no such",`, "merge 0"},
		{`"merges":[`, `"merges":`, "damaged"},
	} {
		_, err := loadEdited(t, "qwen", c.old, c.replacement)
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "tokenizer.json") {
			t.Errorf("%s: got the error %v, want the file and %q", c.replacement, err, c.want)
		}
	}
}

func TestCompare(t *testing.T) {
	llama := load(t, "llama3")
	for old, compatible := range map[string]bool{"<|reserved_0|>": true, "<|end|>": false} {
		renamed, err := loadEdited(t, "llama3", old, "<|renamed|>")
		if err != nil {
			t.Fatal(err)
		}
		if err := Compare(llama, renamed); (err == nil) != compatible {
			t.Errorf("with %s renamed: %v", old, err)
		}
	}
}

// FuzzEncode holds that no text is lost, whether it is UTF-8 or not.
func FuzzEncode(f *testing.F) {
	tok := load(f, "llama3")
	f.Add("I'M  12345 <|end|>\r\n\xff e\u0301")
	f.Fuzz(func(t *testing.T, text string) {
		var spelt []byte
		for _, id := range tok.Encode(text, false) {
			spelt = append(spelt, tok.TokenBytes(id)...)
		}
		if string(spelt) != text {
			t.Errorf("%q became %q", text, spelt)
		}
	})
}

// FuzzParse holds that a file is either refused or usable.
func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"added_tokens":[{"id":3,"content":"<s>","lstrip":true,"rstrip":true}],"normalizer":{"type":"NFC"},
		"pre_tokenizer":{"type":"Sequence","pretokenizers":[
			{"type":"Split","behavior":"Isolated","pattern":{"Regex":"a|"}},{"type":"ByteLevel"}]},
		"post_processor":{"type":"TemplateProcessing","single":[{"SpecialToken":{"id":"s"}},{"Sequence":{}}],
			"special_tokens":{"s":{"ids":[3]}}},
		"decoder":{"type":"ByteLevel"},"model":{"vocab":{"a":0,"b":1,"ab":2},"merges":["a b"]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		tok, err := parse(data, Config{})
		if err != nil {
			return
		}
		for _, id := range tok.Encode("abab <s> c\u0301", true) {
			if id < 0 || int(id) >= tok.VocabSize() {
				t.Errorf("the id %d is outside the vocabulary", id)
			}
		}
	})
}

// One word of a megabyte would take hours if merging were quadratic.
func BenchmarkEncode(b *testing.B) {
	tok := load(b, "llama3")
	for name, unit := range map[string]string{"prose": "The ferry leaves at nine. ", "one word": "ab", "spaces": " "} {
		text := strings.Repeat(unit, 1<<20/len(unit))
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				tok.Encode(text, false)
			}
		})
	}
}

package tokenizer

import (
	"errors"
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
		{"Ã", "\xc3", "the text is not UTF-8"},
	} {
		_, err := loadEdited(t, "qwen", c.old, c.replacement)
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "tokenizer.json") {
			t.Errorf("%s: got the error %v, want the file and %q", c.replacement, err, c.want)
		}
	}
}

func TestAByteOrderMarkIsDropped(t *testing.T) {
	if _, err := loadEdited(t, "qwen", `{"version"`, "\ufeff"+`{"version"`); err != nil {
		t.Error(err)
	}
}

func TestOtherSentencePiecePipelinesAreRefused(t *testing.T) {
	for _, c := range []struct{ old, replacement, want string }{
		{`"prepend_scheme":"first"`, `"prepend_scheme":"last"`, `prepend_scheme "last"`},
		{`"replacement":"▁"`, `"replacement":"_"`, "Metaspace step that writes"},
		{`"type":"ByteFallback"`, `"type":"CTC"`, "ByteFallback and Fuse"},
		{`"start":1`, `"start":2`, "one leading space"},
		{`"<0xFF>"`, `"<0xff>"`, "a token for every byte"},
		{`"byte_fallback":true`, `"byte_fallback":false`, `"Metaspace" is not supported`},
	} {
		_, err := loadEdited(t, "mistral", c.old, c.replacement)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got the error %v, want %q", c.replacement, err, c.want)
		}
	}
}

func TestOlderFilesThatCannotServeAreNamed(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"tokenizer.model is not read": {"tokenizer.model": ""},
		"merges.txt: no such file":    {"vocab.json": `{"a":0}`},
		"vocab.json is damaged":       {"vocab.json": `{"a`, "merges.txt": ""},
		"merges.txt: merge 0":         {"vocab.json": `{"a":0}`, "merges.txt": "a b"},
		`"Qwen2Tokenizer", which`: {
			"vocab.json": "", "tokenizer_config.json": `{"tokenizer_class":"Qwen2Tokenizer"}`,
		},
	} {
		dir := t.TempDir()
		for name, text := range files {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := Load(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want %q", err, want)
		}
	}
}

func TestAContinuationKeepsItsSpace(t *testing.T) {
	tok := load(t, "mistral")
	prompt, whole := tok.Encode("The", true), tok.Encode("The ferry", true)
	rest := whole[len(prompt):]
	if got := tok.Decode(prompt, true) + stream(t, tok, rest, true); got != "The ferry" {
		t.Errorf("the prompt and its continuation are %q", got)
	}
}

func TestCompare(t *testing.T) {
	renamed, err := loadEdited(t, "llama3", "<|end|>", "<|renamed|>")
	if err != nil {
		t.Fatal(err)
	}
	swapped, err := loadEdited(t, "llama3", `"!":0,"\"":1`, `"!":1,"\"":0`)
	if err != nil {
		t.Fatal(err)
	}
	for name, other := range map[string]*Tokenizer{
		"a renamed end": renamed, "other special tokens": load(t, "qwen"), "vocab.json": load(t, "opt"),
	} {
		if err := errors.Join(Compare(load(t, "llama3"), other), Compare(other, load(t, "llama3"))); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	if err := Compare(load(t, "llama2"), load(t, "mistral")); err != nil {
		t.Errorf("another pipeline over the same tokens: %v", err)
	}
	for _, other := range []*Tokenizer{swapped, load(t, "mistral")} {
		if err := Compare(load(t, "llama3"), other); err == nil || !strings.Contains(err.Error(), `token 0 is "!"`) {
			t.Errorf("got the error %v, want one with the first token that differs", err)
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

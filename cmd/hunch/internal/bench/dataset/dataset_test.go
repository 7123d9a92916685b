package dataset

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// words has a token for each word, which is its length, and a template of one token 0.
type words struct{}

func (words) Encode(text string, asChat bool) (ids []int32, _ error) {
	if asChat {
		ids = []int32{0}
	}
	for word := range strings.FieldsSeq(text) {
		ids = append(ids, int32(len(word)))
	}
	return ids, nil
}

func (words) Decode(ids []int32) (string, error) { return fmt.Sprint(ids), nil }

func loadText(t *testing.T, text string, o Options) (Set, error) {
	t.Helper()
	o.Path, o.Tokenizer = filepath.Join(t.TempDir(), "data.json"), words{}
	if err := os.WriteFile(o.Path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(o)
}

func mustLoad(t *testing.T, text string, o Options) Set {
	t.Helper()
	set, err := loadText(t, text, o)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func conversation(turns ...string) string {
	var list []string
	for _, turn := range turns {
		from, value, _ := strings.Cut(turn, ": ")
		list = append(list, fmt.Sprintf(`{"from": %q, "value": %q}`, from, value))
	}
	return `{"id": "x", "conversations": [` + strings.Join(list, ", ") + `]}`
}

func TestEachKindGivesItsPromptAndLength(t *testing.T) {
	for _, c := range []struct {
		kind, text string
		want       Request
	}{
		{Custom, `{"prompt": "a bb"}`, Request{Text: "a bb", IDs: []int32{0, 1, 2}, MaxTokens: 256}},
		{SpecBench, `{"turns": ["ccc", "later"]}`, Request{Text: "ccc", IDs: []int32{0, 3}, MaxTokens: 256}},
		{InstructCoder, `{"input": "x=1", "instruction": "Fix."}`, Request{
			Text: "x=1\n\nFix. Reply with the code alone.", IDs: []int32{0, 3, 4, 5, 4, 3, 4, 6}, MaxTokens: 200,
		}},
		{ShareGPT, conversation("human: a b c dd", "gpt: 1 2 3 4 5", "human: more"), Request{
			Text: "a b c dd", IDs: []int32{1, 1, 1, 2}, MaxTokens: 5,
		}},
	} {
		for outputLen, want := range map[int]int{0: c.want.MaxTokens, 900: 900, UntilEOS: 4096 - len(c.want.IDs)} {
			c.want.MaxTokens = want
			set := mustLoad(t, c.text, Options{Kind: c.kind, Count: 1, OutputLen: outputLen, Context: 4096})
			if !reflect.DeepEqual(set.Requests, []Request{c.want}) {
				t.Errorf("%s, output length %d: got %+v, want %+v", c.kind, outputLen, set.Requests, c.want)
			}
		}
	}
}

func TestFilesAsPeopleSaveThemGiveTheSameRequests(t *testing.T) {
	var clean, untidy []string
	for i := range 20 {
		turns := []string{fmt.Sprintf("human: é question number %d", i), "gpt: 1 2 3 4 " + strings.Repeat("5 ", i)}
		clean = append(clean, conversation(turns...))
		untidy = append(untidy, conversation(), `{}`, conversation("gpt: 1 2 3 4"), conversation("human: 1 2 3 4"),
			conversation(append([]string{"system: be brief", "gpt: as I was saying"}, turns...)...))
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.Join(clean, "\r\n"))
	o := Options{Kind: ShareGPT, Count: 12, Seed: 3}
	want := mustLoad(t, "["+strings.Join(clean, ",")+"]", o)
	for name, text := range map[string]string{
		"lines":              strings.Join(clean, "\n"),
		"CRLF, blank lines":  "\r\n" + strings.Join(clean, "\r\n\r\n") + "\r\n \r\n",
		"a byte order mark":  "\ufeff\n[\r\n" + strings.Join(clean, ",\r\n") + "\r\n]\r\n",
		"UTF-16":             utf16,
		"unusable exchanges": strings.Join(untidy, "\n"),
	} {
		if got := mustLoad(t, text, o); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
	if o.Count = 3; !reflect.DeepEqual(mustLoad(t, strings.Join(clean, "\n"), o).Requests, want.Requests[:3]) {
		t.Error("fewer requests are not the first of more")
	}
	o.Count = 12
	if o.Seed++; mustLoad(t, strings.Join(clean, "\n"), o).Hash == want.Hash {
		t.Error("another seed gives the same hash")
	}
}

func TestShareGPTKeepsWhatVLLMKeeps(t *testing.T) {
	var lines []string
	for _, c := range [][2]int{{3, 9}, {4, 4}, {9, 3}, {1024, 1024}, {1025, 9}, {1000, 1049}} {
		lines = append(lines, conversation("human: "+strings.Repeat("w ", c[0]), "gpt: "+strings.Repeat("w ", c[1])))
	}
	set := mustLoad(t, strings.Join(lines, "\n"), Options{Kind: ShareGPT, Count: 5})
	var lengths, laps []int
	for _, r := range set.Requests {
		lengths, laps = append(lengths, r.MaxTokens), append(laps, r.Lap)
	}
	if set.Distinct != 2 || lengths[0]+lengths[1] != 1028 || !slices.Equal(laps, []int{0, 0, 1, 1, 2}) ||
		!slices.Equal(lengths[:3], lengths[2:]) {
		t.Errorf("%d distinct requests, of lengths %v in laps %v", set.Distinct, lengths, laps)
	}
}

func TestUnusableFilesGetTheirLineAndCause(t *testing.T) {
	const good = `{"prompt": "a"}`
	for text, want := range map[string]string{
		"\ufeff\r\n" + good + "\r\n\r\n{\"text\": 1}":        `line 4: its field "prompt" is missing`,
		good + "\n{\"prompt\": 7}":                           `line 2: the record's field "prompt" must not be`,
		good + "\n\n{'prompt': 'a'}":                         "line 3: the record that begins here is not JSON",
		"\n[\n" + good + ",\n\"text\"\n]":                    "line 4: the record is a JSON string",
		"[" + good + ",\n{\"prompt\": \"cu":                  "line 2: the file is cut short",
		"[" + good + "\n":                                    "cut short",
		"[" + good + "]\n[" + good + "]":                     "line 2: something follows",
		good + "\n]":                                         "line 2: something follows",
		"[" + strings.Repeat(good+",\n", 5000) + "{\"a\":}]": "line 5001: the record that begins here is not JSON",
		good + "\n{\"prompt\": \"caf\xe9 noir\"}":            "line 2: the text is not UTF-8",
		"prompt,category\n":                                  "line 1: the record that begins here is not JSON",
		"\n\r\n":                                             "has no custom record",
		"[]":                                                 "has no custom record",
	} {
		_, err := loadText(t, text, Options{Kind: Custom, Count: 1})
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "data.json") {
			t.Errorf("%.60q: error %v, want one with the file and %q", text, err, want)
		}
	}
}

func TestRandomPrompts(t *testing.T) {
	o := Options{Kind: Random, Count: 300, Warmups: 1, InputLen: 20, PrefixLen: 5, RangeRatio: 0.25, Vocabulary: 50}
	set := mustLoad(t, "", o)
	var inputs, outputs []int
	for _, r := range set.Requests {
		inputs, outputs = append(inputs, len(r.IDs)), append(outputs, r.MaxTokens)
		if !slices.Equal(r.IDs[:5], set.Requests[0].IDs[:5]) || slices.Max(r.IDs) >= 50 {
			t.Fatalf("%v lacks the prefix, or leaves the vocabulary", r.IDs)
		}
	}
	got := []int{slices.Min(inputs), slices.Max(inputs), slices.Min(outputs), slices.Max(outputs)}
	if !slices.Equal(got, []int{20, 30, 96, 160}) || slices.Equal(set.Warmups[0].IDs[:5], set.Requests[0].IDs[:5]) {
		t.Errorf("lengths range over %v, and the warm-up is %v", got, set.Warmups)
	}
	if o.Count = 7; !reflect.DeepEqual(mustLoad(t, "", o).Requests, set.Requests[:7]) {
		t.Error("fewer requests are not the first of more")
	}
}

func TestRunningToTheEndToken(t *testing.T) {
	o := Options{Kind: Builtin, Count: 1, OutputLen: UntilEOS}
	if _, err := loadText(t, "", o); err == nil || !strings.Contains(err.Error(), "--max-model-len") {
		t.Errorf("without a context: error %v", err)
	}
	if o.ForChat = true; mustLoad(t, "", o).Requests[0].MaxTokens != 0 {
		t.Error("a chat has a limit")
	}
}

func TestBuiltinCategories(t *testing.T) {
	for category, want := range map[string]int{"": 24, "chat": 8, "edit": 8, "summary": 8} {
		if got := mustLoad(t, "", Options{Kind: Builtin, Category: category, Count: 99}).Distinct; got != want {
			t.Errorf("%q has %d prompts, want %d", category, got, want)
		}
	}
	_, err := loadText(t, "", Options{Kind: Builtin, Category: "poems", Count: 1})
	if err == nil || !strings.Contains(err.Error(), "chat, edit, summary") {
		t.Errorf("an unknown category: error %v", err)
	}
}

// BenchmarkLargeShareGPT reads 700 MB in conversations of two turns.
func BenchmarkLargeShareGPT(b *testing.B) {
	path := filepath.Join(b.TempDir(), "sharegpt.json")
	file, err := os.Create(path)
	if err != nil {
		b.Fatal(err)
	}
	entry := conversation("human: "+strings.Repeat("question ", 300), "gpt: "+strings.Repeat("answer ", 700))
	out := bufio.NewWriter(file)
	fmt.Fprint(out, "["+entry)
	for range 700_000_000 / len(entry) {
		fmt.Fprint(out, ",\n"+entry)
	}
	if fmt.Fprint(out, "]"); out.Flush() != nil || file.Close() != nil {
		b.Fatal("the file could not be written")
	}
	for b.Loop() {
		if _, err := Load(Options{Kind: ShareGPT, Path: path, Count: 1000, Tokenizer: words{}}); err != nil {
			b.Fatal(err)
		}
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.Sys)/1e6, "peak-MB")
}

package dataset

import "testing"

// A file is refused, or else gives as many requests as were asked for, each with a prompt and a length.
func FuzzFile(f *testing.F) {
	kinds := []string{ShareGPT, InstructCoder, SpecBench, Custom}
	f.Add(uint8(0), "["+conversation("human: one two three four", "gpt: five six seven eight")+"]")
	f.Add(uint8(1), `{"input": "x = 1", "instruction": "Rename x."}`+"\r\n")
	f.Add(uint8(2), "\ufeff"+`{"turns": ["Hello there"], "category": "chat"}`)
	f.Add(uint8(3), `{"prompt": "one"}`+"\n\n"+`{"prompt": "two"}`)
	f.Fuzz(func(t *testing.T, kind uint8, text string) {
		const count = 3
		set, err := loadText(t, text, Options{Kind: kinds[int(kind)%len(kinds)], Count: count, Warmups: 1})
		if err != nil {
			return
		}
		if len(set.Requests) != count {
			t.Errorf("%d requests, not %d", len(set.Requests), count)
		}
		for _, r := range set.Requests {
			if len(r.IDs) == 0 || r.MaxTokens <= 0 {
				t.Errorf("%+v has no prompt or no length", r)
			}
		}
	})
}

package modeltest

import "testing"

const chatTemplate = "{% for m in messages %}<|start|>{{ m['role'] }}\n{{ m['content'] }}<|end|>{% endfor %}" +
	"{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"

// writeTokenizer writes a byte-level BPE of Vocabulary tokens.
func writeTokenizer(t testing.TB, dir string) {
	t.Helper()
	vocabulary := map[string]int{}
	standIn := rune(256) // byte-level BPE spells the bytes that do not print with the characters from here on
	for b := range rune(256) {
		spelling := b
		if b <= ' ' || b >= 0x7f && b <= 0xa0 || b == 0xad {
			spelling = standIn
			standIn++
		}
		vocabulary[string(spelling)] = int(b)
	}
	const letters = "etaoinsh"
	var merges []string
	for i := range StartID - 256 {
		left, right := string(letters[i/len(letters)]), string(letters[i%len(letters)])
		vocabulary[left+right] = 256 + i
		merges = append(merges, left+" "+right)
	}
	special := func(id int, content string) map[string]any {
		return map[string]any{
			"id": id, "content": content, "special": true,
			"single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
		}
	}
	byteLevel := map[string]any{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true}
	WriteJSON(t, dir, "tokenizer.json", map[string]any{
		"version":       "1.0",
		"added_tokens":  []any{special(StartID, "<|start|>"), special(EndID, "<|end|>")},
		"pre_tokenizer": byteLevel,
		"decoder":       byteLevel,
		"model":         map[string]any{"type": "BPE", "vocab": vocabulary, "merges": merges},
	})
	WriteJSON(t, dir, "tokenizer_config.json", map[string]any{
		"bos_token": "<|start|>", "eos_token": "<|end|>", "chat_template": chatTemplate,
	})
}

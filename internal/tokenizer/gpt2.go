package tokenizer

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"hunch/internal/textfile"
)

// readGPT2 describes the tokenizer of vocab.json and merges.txt, which OPT ships, as a tokenizer.json would. Those
// files leave the rest of the pipeline to a Python class, and this is GPT2Tokenizer's.
func readGPT2(dir string, config Config) (f file, err error) {
	if class := strings.TrimSuffix(config.class, "Fast"); class != "" && class != "GPT2Tokenizer" {
		return f, fmt.Errorf("%s has vocab.json for the tokenizer_class %q, which needs tokenizer.json: %s",
			dir, config.class, convertRemedy)
	}
	var added map[string]int32
	if err := readOptional(filepath.Join(dir, "vocab.json"), &f.Model.Vocab); err != nil {
		return f, err
	}
	if err := readOptional(filepath.Join(dir, "added_tokens.json"), &added); err != nil {
		return f, err
	}
	merges, err := textfile.Read(filepath.Join(dir, "merges.txt"))
	if err != nil {
		return f, fmt.Errorf("%w: add it from the original checkpoint", err)
	}
	for line := range strings.Lines(string(merges)) {
		if line = strings.TrimRight(line, "\r\n"); line != "" && !strings.HasPrefix(line, "#version") {
			f.Model.Merges = append(f.Model.Merges, strings.Split(line, " "))
		}
	}

	for _, role := range []string{"bos_token", "eos_token", "unk_token"} {
		if config.SpecialTokens[role] == "" {
			config.SpecialTokens[role] = "<|endoftext|>"
		}
	}
	special := slices.Collect(maps.Values(config.SpecialTokens))
	for _, text := range slices.Sorted(maps.Keys(added)) {
		// The configuration's own list has the flags, where there is one.
		if _, listed := config.added[added[text]]; !listed {
			token := addedToken{ID: added[text], Content: text, Special: slices.Contains(special, text)}
			f.AddedTokens = append(f.AddedTokens, token)
		}
	}
	f.PreTokenizer = &stage{Type: "ByteLevel", AddPrefixSpace: &config.addsPrefixSpace}
	f.Decoder = &stage{Type: "ByteLevel"}
	f.addsBOS, f.addsEOS = config.addsBOS, config.addsEOS
	return f, nil
}

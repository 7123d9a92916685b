package dataset

import (
	"embed"
	"strings"
)

// builtin has a file of prompts for each category. They were written for Hunch by a model, before any was measured.
//
//go:embed builtin/*.txt
var builtin embed.FS

func builtinRecords(yield func(record, error) bool) {
	files, _ := builtin.ReadDir("builtin") // embedded, so they are there
	for _, file := range files {
		text, _ := builtin.ReadFile("builtin/" + file.Name())
		for prompt := range strings.SplitSeq(strings.TrimSpace(string(text)), "\n====\n") {
			if !yield(record{prompt: prompt, category: strings.TrimSuffix(file.Name(), ".txt")}, nil) {
				return
			}
		}
	}
}

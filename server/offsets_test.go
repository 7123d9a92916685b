package server_test

import (
	"fmt"
	"testing"

	"hunch/internal/model/modeltest"
	"hunch/server"
)

func TestOffsetsCountCharactersOfTheText(t *testing.T) {
	s := newSite(t, parrot(t, "Ж1", "<|eom|>", "Жt", "op", "!!"), server.Options{})
	request := fields{"prompt": "\n", "temperature": 0, "logprobs": 2}
	for _, c := range []struct {
		changes fields
		text    string
		tokens  []string
		offsets []int
	}{
		{nil, "Ж1Жtop!!", []string{"Ж1", "<|eom|>", "Жt", "op", "!!", "<|end|>"}, []int{0, 2, 2, 4, 6, 8}},
		{
			fields{"skip_special_tokens": false, "max_tokens": 3}, "Ж1<|eom|>Жt",
			[]string{"Ж1", "<|eom|>", "Жt"}, []int{0, 2, 9},
		},
		{fields{"stop": "top!"}, "Ж1Ж", []string{"Ж1", "<|eom|>", "Жt", "op", "!!"}, []int{0, 2, 2, 3, 3}},
		{
			fields{"prompt": "é😀<|end|>\n", "echo": true, "max_tokens": 1}, "é😀<|end|>\nЖ1",
			[]string{"", "é", "", "", "", "😀", "<|end|>", "\n", "Ж1"}, []int{0, 0, 1, 1, 1, 1, 2, 9, 10},
		},
		{
			fields{"prompt": []int{modeltest.EndID, 0xe2, 0x82, 'Q', 0xc3}, "echo": true, "max_tokens": 0},
			"\uFFFDQ\uFFFD", []string{"<|end|>", "", "", "\uFFFDQ", "\uFFFD"}, []int{0, 0, 0, 0, 2},
		},
		{
			fields{"guided_choice": []string{"€é"}}, "€é",
			[]string{"", "", "€", "", "é", "<|end|>"}, []int{0, 0, 0, 1, 1, 2},
		},
	} {
		choices, _ := s.choices(t, completions, with(request, c.changes))
		got := choices[0].Logprobs
		expect(
			t,
			fmt.Sprint(c.changes),
			[]any{choices[0].Text, got.Tokens, got.Offsets},
			[]any{c.text, c.tokens, c.offsets},
		)
		for i, value := range got.Values {
			if value != nil {
				expect(t, "a token among its alternatives", got.Top[i][got.Tokens[i]], *value)
			}
		}
	}
}

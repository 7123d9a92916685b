package server

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"hunch/engine"
)

// leastLogprob stands for minus infinity, which JSON lacks.
const leastLogprob = -9999

// spelling is a token with its log-probability, in the form of a chat's reply.
type spelling struct {
	Token   string  `json:"token"`
	Logprob float64 `json:"logprob"`
	// Bytes are raw, so a client can join the parts of a character that Token has to replace.
	Bytes []int `json:"bytes"`
}

func (s *server) spell(t engine.TokenLogprob) spelling {
	raw := s.engine.TokenBytes(t.Token)
	spelt := spelling{Token: strings.ToValidUTF8(string(raw), "\uFFFD"), Logprob: leastLogprob, Bytes: []int{}}
	if !s.info.HasTokenizer {
		spelt.Token = "token_id:" + strconv.Itoa(int(t.Token))
	}
	if t.Logprob > leastLogprob {
		spelt.Logprob = t.Logprob
	}
	for _, b := range raw {
		spelt.Bytes = append(spelt.Bytes, int(b))
	}
	return spelt
}

type chatLogprobs struct {
	Content []chatPosition `json:"content"`
}

type chatPosition struct {
	spelling
	Top []spelling `json:"top_logprobs"`
}

func takeChatLogprobs(o object) *int {
	wanted, top := field(o, "logprobs", false), field(o, "top_logprobs", 0)
	if wanted {
		return &top
	}
	if top != 0 {
		o.refuse("top_logprobs", "needs logprobs to be true")
	}
	return nil
}

func (s *server) spellChatLogprobs(n news) any {
	var all chatLogprobs
	for _, p := range n.Logprobs {
		position := chatPosition{spelling: s.spell(p.TokenLogprob), Top: []spelling{}}
		for _, other := range p.Top {
			position.Top = append(position.Top, s.spell(other))
		}
		all.Content = append(all.Content, position)
	}
	return all
}

// completionLogprobs has an element for each token in each list. Those of a prompt's first token are null.
type completionLogprobs struct {
	Tokens   []string             `json:"tokens"`
	Logprobs []*float64           `json:"token_logprobs"`
	Top      []map[string]float64 `json:"top_logprobs"`
	// Offsets count the characters of the tokens before.
	Offsets []int `json:"text_offset"`
}

func takeCompletionLogprobs(o object) *int {
	if string(o.fields["logprobs"]) == "false" { // Some clients send a chat's default.
		o.take("logprobs")
	}
	return optional[int](o, "logprobs")
}

// completionSpeller returns the job's spellLogprobs. It keeps each choice's offset from chunk to chunk.
func (s *server) completionSpeller(j job, echo bool) func(news) any {
	offsets := make([]int, len(j.prompts)*j.n)
	return func(n news) any {
		var all completionLogprobs
		add := func(token string, logprob *float64, top map[string]float64) {
			all.Tokens, all.Logprobs = append(all.Tokens, token), append(all.Logprobs, logprob)
			all.Top, all.Offsets = append(all.Top, top), append(all.Offsets, offsets[n.index])
			offsets[n.index] += utf8.RuneCountInString(token)
		}
		positions := n.Logprobs
		if echo && n.first {
			add(s.spell(engine.TokenLogprob{Token: j.prompts[n.index/j.n].tokens[0]}).Token, nil, nil)
			positions = slices.Concat(n.PromptLogprobs, n.Logprobs)
		}
		for _, p := range positions {
			own := s.spell(p.TokenLogprob)
			top := map[string]float64{own.Token: own.Logprob}
			for _, t := range p.Top[:*j.Logprobs] {
				// Parts of characters share a spelling, which goes to the likeliest.
				other := s.spell(t)
				if best, taken := top[other.Token]; !taken || other.Logprob > best {
					top[other.Token] = other.Logprob
				}
			}
			add(own.Token, &own.Logprob, top)
		}
		return all
	}
}

// promptLogprobs has vLLM's form: for each token of a prompt, null or the tokens by their ids.
type promptLogprobs []map[int32]rankedToken

type rankedToken struct {
	Logprob float64 `json:"logprob"`
	Rank    int     `json:"rank"`
	Token   string  `json:"decoded_token"`
}

func (s *server) spellPromptLogprobs(positions []engine.Logprobs, alternatives int) promptLogprobs {
	all := promptLogprobs{nil}
	for _, p := range positions {
		tokens := map[int32]rankedToken{}
		add := func(t engine.TokenLogprob, rank int) {
			spelt := s.spell(t)
			tokens[t.Token] = rankedToken{spelt.Logprob, rank, spelt.Token}
		}
		add(p.TokenLogprob, p.Rank)
		for i, other := range p.Top[:alternatives] {
			add(other, i+1)
		}
		all = append(all, tokens)
	}
	return all
}

package server_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"hunch/internal/model/modeltest"
	"hunch/server"
)

const (
	costContext    = 131_072
	costVocabulary = 32_000
	fullBody       = server.DefaultMaxBodyBytes - 1024 // which leaves space for the fields around the bulk
	burst          = 1024                              // the most requests that are being sent at once
)

// BenchmarkCost measures what the dearest legal requests add to a server's resident memory, and how long they stall
// another stream.
func BenchmarkCost(b *testing.B) {
	setup := meteredSetup{Model: costModel(b), Slots: 64}
	for _, row := range []struct {
		name string
		run  func(b *testing.B, setup meteredSetup, scale int)
	}{
		{"waiting_prompts", waitingPrompts},
		{"long_waiting_prompts", longWaitingPrompts},
		{"choices", choicesOfALongPrompt},
		{"choices_with_settings", choicesWithLargeSettings},
		{"prompt_logprobs", choicesWithPromptLogprobs},
		{"clients_that_left", clientsThatLeft},
		{"slow_reader", slowReader},
		{"hard_formats", hardFormats},
	} {
		for _, scale := range []int{1, 10} {
			b.Run(fmt.Sprintf("%s/%dx", row.name, scale), func(b *testing.B) { row.run(b, setup, scale) })
		}
	}
	for _, bulk := range bulkyBodies {
		b.Run(bulk.name+"/1x", func(b *testing.B) { bulk.run(b, setup, 1, 1) })
		b.Run(bulk.name+"/10x", func(b *testing.B) { bulk.run(b, setup, 10, 1) })
		b.Run(bulk.name+"/10_at_once", func(b *testing.B) { bulk.run(b, setup, 1, 10) })
	}
}

// costModel has a real model's context and vocabulary, and is otherwise as small as can be, so the cost is the host's.
func costModel(b *testing.B) string {
	dir := modeltest.Write(b, "llama", modeltest.Options{
		Layers: 1, Context: costContext, Padding: costVocabulary - modeltest.Vocabulary,
		Shape: fields{"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 1},
	})
	words := fields{}
	for id := modeltest.Vocabulary; id < costVocabulary; id++ {
		words[strconv.Itoa(id)] = fields{"content": fmt.Sprint("#", id)}
	}
	words["999"] = fields{"content": strings.Repeat("-", 128)} // Real vocabularies have tokens this long.
	modeltest.WriteJSON(b, dir, "tokenizer_config.json",
		fields{"chat_template": toolTemplate, "added_tokens_decoder": words})
	return dir
}

// randomIDs has few repeats, which makes the lookup index largest.
func randomIDs(count int) []int32 {
	random, ids := rand.New(rand.NewPCG(1, 2)), make([]int32, count)
	for i := range ids {
		ids[i] = random.Int32N(costVocabulary)
	}
	return ids
}

// expectWhole reads a reply to its end without keeping it.
func (r response) expectWhole(b *testing.B) {
	b.Helper()
	if r.status != http.StatusOK {
		b.Fatalf("refused: %s", r.text(b, r.status, ""))
	}
	_, err := io.Copy(io.Discard, r.body)
	check(b, err)
}

func waitingPrompts(b *testing.B, setup meteredSetup, scale int) {
	fillQueue(b, setup, 4096*scale, 8000, 4096)
}

// The limit of 4,097 × 8,192 tokens holds 419 prompts of 80,000.
func longWaitingPrompts(b *testing.B, setup meteredSetup, scale int) {
	fillQueue(b, setup, 410*scale, 80_000, min(410*scale, 419))
}

// fillQueue sends requests while the watched stream has the only slot.
func fillQueue(b *testing.B, setup meteredSetup, requests, tokens, wantQueued int) {
	body := encode(b, with(greedy, fields{"prompt": randomIDs(tokens), "stream": true}))
	setup.Slots = 1
	measure(b, setup, func(c caller) {
		var sent, queued atomic.Int64
		together(min(requests, burst), func(int) {
			for sent.Add(1) <= int64(requests) && !b.Failed() {
				if r := c.post(b, completions, body); r.status == http.StatusOK {
					queued.Add(1)
				} else {
					r.expectError(b, http.StatusTooManyRequests, "", "--max-concurrent-requests")
				}
			}
		})
		expect(b, "queued requests", int(queued.Load()), wantQueued)
	})
}

func choicesOfALongPrompt(b *testing.B, setup meteredSetup, scale int) {
	body := encode(b, fields{"prompt": randomIDs(100_000 * scale), "n": 256, "max_tokens": 2})
	measure(b, setup, func(c caller) {
		if r := c.post(b, completions, body); 100_000*scale < costContext {
			r.expectWhole(b)
		} else {
			r.expectError(b, http.StatusBadRequest, "prompt", "maximum context length")
		}
	})
}

// Each setting is as large as it may be, and there are scale such requests.
func choicesWithLargeSettings(b *testing.B, setup meteredSetup, scale int) {
	bias, all := fields{}, make([]int, costVocabulary)
	for id := range all {
		bias[strconv.Itoa(id)], all[id] = 1, id
	}
	body := encode(b, fields{
		"prompt": randomIDs(2000), "n": 256, "max_tokens": 2, "min_tokens": 1, "repetition_penalty": 1.1,
		"logit_bias": bias, "allowed_token_ids": all, "stop_token_ids": all[1:],
		"stop":       slices.Repeat([]string{strings.Repeat("x", 1024)}, server.DefaultMaxStopStrings),
		"prediction": fields{"type": "content", "content": strings.Repeat("x", costContext)},
	})
	measure(b, setup, func(c caller) { together(scale, func(int) { c.post(b, completions, body).expectWhole(b) }) })
}

// scoring has a reply of about 1.4 kB for each token of each choice.
func scoring(tokens, n int) fields {
	return fields{"prompt": randomIDs(tokens), "n": n, "prompt_logprobs": 20, "max_tokens": 1}
}

func choicesWithPromptLogprobs(b *testing.B, setup meteredSetup, scale int) {
	body := encode(b, scoring(2000*scale, 256))
	measure(b, setup, func(c caller) { c.post(b, completions, body).expectWhole(b) })
}

// clientsThatLeft also times valid requests that come after them, and are large enough to share their lane.
func clientsThatLeft(b *testing.B, setup meteredSetup, scale int) {
	// Truncation needs the whole text tokenized, which takes seconds, so only the client's leaving ends that work.
	abandoned := encode(b, fields{"prompt": prose(fullBody), "truncate_prompt_tokens": 1})
	valid := encode(b, fields{"prompt": prose(300_000)}) + strings.Repeat(" ", 4<<20)
	var wait time.Duration
	measure(b, setup, func(c caller) {
		together(10*scale, func(int) {
			defer c.dial(b, abandoned, len(abandoned)).Close()
			time.Sleep(500 * time.Millisecond) // for the work to begin
		})
		for range 5 {
			start := time.Now()
			c.post(b, "/tokenize", valid).expectWhole(b)
			wait = max(wait, time.Since(start))
		}
	})
	if b.ReportMetric(wait.Seconds(), "wait-s"); wait > time.Second {
		b.Errorf("a valid request took %v, over the bar of a second", wait.Round(time.Millisecond))
	}
}

// hardFormats are short, all different, and refused only at the limit on work. Plain requests are timed among them.
func hardFormats(b *testing.B, setup meteredSetup, scale int) {
	var wait time.Duration
	measure(b, setup, func(c caller) {
		together(1+10*scale, func(i int) {
			if i > 0 {
				pattern := fmt.Sprintf(`(?=[ab]*a[ab]{%[1]d}$)[ab]*b[ab]{%[1]d}`, 30+i)
				c.post(b, completions, fields{"prompt": "a", "guided_regex": pattern}).
					expectError(b, http.StatusBadRequest, "guided_regex", "too long to compile")
			}
			for n := 0; i == 0 && n < 10; n++ {
				time.Sleep(100 * time.Millisecond)
				start := time.Now()
				c.post(b, completions, fields{"prompt": "a", "max_tokens": 1}).expectWhole(b)
				wait = max(wait, time.Since(start))
			}
		})
	})
	if b.ReportMetric(wait.Seconds(), "wait-s"); wait > time.Second {
		b.Errorf("a plain request took %v, over the bar of a second", wait.Round(time.Millisecond))
	}
}

// slowReader takes 45 MB, or ten times that, at under 16 MB a second, with a timeout of one second.
func slowReader(b *testing.B, setup meteredSetup, scale int) {
	body := encode(b, scoring(2000, 16*scale))
	setup.ClientTimeout = time.Second
	measure(b, setup, func(c caller) {
		r := c.post(b, completions, body)
		r.body = slowly{r.body, 16 << 10, time.Millisecond}
		r.expectWhole(b)
	})
}

func prose(bytes int) string { return fill("The tide is high at noon. ", bytes) }

func fill(unit string, bytes int) string { return strings.Repeat(unit, bytes/len(unit)) }

// bulkyBody is a body that one repeated part fills.
type bulkyBody struct {
	name, path          string
	before, part, after string
	// field and limit are in the refusal of a full body. They are empty if it is answered.
	field, limit string
}

const (
	toolPart = `{"type":"function","function":{"name":"tide","description":"Gives the tide.",` +
		`"parameters":{"type":"object","properties":{}}}},`
	lastTool = `{"function":{"name":"f"}}],"messages":[{"role":"user","content":"Q"}]}`
)

var bulkyBodies = []bulkyBody{
	{"detokenize", "/detokenize", `{"tokens":[`, "0,999,", "0]}", "", ""},
	{"tools", chats, `{"tools":[`, toolPart, lastTool, "tools", "JSON values"},
	{"messages", chats, `{"messages":[`, "0,", "0]}", "messages", "JSON values"},
	{
		// These are few enough to reach the chat template.
		"messages_within_the_limit", chats, `{"messages":[`, `{"role":"user","content":"` + prose(240) + `"},`,
		`{"role":"user"}]}`, "messages", "maximum context length",
	},
	{
		"items", responses, `{"input":[`, `{"role":"user","content":"` + prose(240) + `"},`, `{"role":"user"}]}`,
		"input", "maximum context length",
	},
	{"repeated_field", responses, `{"input":"Q","max_output_tokens":1,"metadata":{"a":"`, "<", `"}}`, "", ""},
	{
		"tool_description", responses, `{"input":"Q","tool_choice":"none","tools":[{"name":"f","description":"`, "<",
		`"}]}`, "input", "maximum context length",
	},
	{
		"count_tokens", countTokens, `{"messages":[{"role":"user","content":[`,
		`{"type":"text","text":"` + prose(240) + `"},`, `{"type":"text","text":""}]}]}`, "", "",
	},
	{"one_word", completions, `{"prompt":"`, "e", `"}`, "prompt", "maximum context length"},
	{"tokenize", "/tokenize", `{"prompt":"`, prose(26), `"}`, "", ""},
}

func (bulk bulkyBody) run(b *testing.B, setup meteredSetup, scale, clients int) {
	body := bulk.before + fill(bulk.part, scale*fullBody) + bulk.after
	measure(b, setup, func(c caller) {
		together(clients, func(int) {
			switch r := c.post(b, bulk.path, body); {
			case scale > 1 && bulk.path == countTokens:
				r.expectAnthropicError(b, http.StatusRequestEntityTooLarge, "request_too_large", "--max-body-bytes")
			case scale > 1:
				r.expectError(b, http.StatusRequestEntityTooLarge, "", "--max-body-bytes")
			case bulk.limit != "":
				r.expectError(b, http.StatusBadRequest, bulk.field, bulk.limit)
			default:
				r.expectWhole(b)
			}
		})
	})
}

// Package dataset draws a benchmark's requests from a file, from the built-in prompts or at random.
package dataset

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
)

// The kinds of data.
const (
	Random        = "random"
	Builtin       = "builtin"
	ShareGPT      = "sharegpt"
	InstructCoder = "instructcoder"
	SpecBench     = "spec_bench"
	Custom        = "custom"
)

// UntilEOS as an output length leaves the end to the model.
const UntilEOS = -1

// Request is one prompt and what is asked for it.
type Request struct {
	// Text is the user's message. IDs is the prompt as a completion takes it, unless Options.ForChat is set.
	Text string
	IDs  []int32
	// MaxTokens is 0 only for a chat that runs to the end token.
	MaxTokens int
	// Lap is how often the data had been used up before this request.
	Lap int
}

// Tokenizer is asked only where the data needs it, so its methods may report that there is none.
type Tokenizer interface {
	// Encode returns the prompt of a plain text, or of a chat whose one message it is.
	Encode(text string, asChat bool) ([]int32, error)
	Decode(ids []int32) (string, error)
}

// Options choose the requests. The same options and data give the same requests, and a larger Count only adds to them.
type Options struct {
	Kind, Path string
	// Category, if set, keeps only the records that have it.
	Category       string
	Count, Warmups int
	Seed           int64
	// OutputLen is a number of tokens, UntilEOS, or 0 for what the kind of data has.
	OutputLen int
	// A random prompt has PrefixLen shared tokens and InputLen of its own. Lengths vary by up to RangeRatio either way.
	InputLen, PrefixLen int
	RangeRatio          float64

	Tokenizer Tokenizer
	// Vocabulary bounds random ids, and Context, if it is known, a prompt and its output.
	Vocabulary, Context int
	// ForChat says that the requests go to a chat route, which applies the template itself.
	ForChat bool
	// NoTemplate sends a record's prompt to a completion as it is.
	NoTemplate bool
}

// Set is the requests of a benchmark.
type Set struct {
	Requests []Request
	// Warmups share no prompt with Requests, so they leave nothing of use in a prefix cache.
	Warmups []Request
	// Distinct counts the requests of the first lap. Hash covers every prompt and output length.
	Distinct int
	Hash     string
	// Inexact counts the random chats whose length is not the one that was drawn for them.
	Inexact int
}

var defaultOutputLens = map[string]int{Random: 128, Builtin: 256, InstructCoder: 200, SpecBench: 256, Custom: 256}

const warmupTokens = 16

// Load draws the requests.
func Load(o Options) (set Set, err error) {
	o.OutputLen = cmp.Or(o.OutputLen, defaultOutputLens[o.Kind])
	if o.Kind == Random {
		set, err = o.random()
	} else {
		set, err = o.recorded()
	}
	if err != nil {
		return Set{}, err
	}
	set.Distinct = len(set.Requests)
	for i := 0; len(set.Requests) < o.Count; i++ {
		again := set.Requests[i]
		again.Lap++
		set.Requests = append(set.Requests, again)
	}
	hash := sha256.New()
	for _, r := range set.Requests {
		if r.Text != "" {
			r.IDs = nil // so that the hash is of the data, whatever the model
		}
		fmt.Fprintf(hash, "%q %v %d\n", r.Text, r.IDs, r.MaxTokens)
	}
	set.Hash = "sha256:" + hex.EncodeToString(hash.Sum(nil))
	return set, nil
}

func (o Options) stream(purpose uint64) *rand.Rand {
	return rand.New(rand.NewPCG(uint64(o.Seed), purpose))
}

func (o Options) warmupLen() int {
	if o.OutputLen > 0 {
		return min(o.OutputLen, warmupTokens)
	}
	return warmupTokens
}

// recorded gives each record a random rank and keeps the first few, so its memory does not grow with the file.
func (o Options) recorded() (set Set, err error) {
	type ranked struct {
		Request
		rank uint64
	}
	var kept []ranked
	var categories []string
	random, cutOff, seen := o.stream(0), uint64(math.MaxUint64), false
	trim := func() {
		slices.SortFunc(kept, func(a, b ranked) int { return cmp.Compare(a.rank, b.rank) })
		if len(kept) > o.Count {
			kept, cutOff = kept[:o.Count], kept[o.Count].rank
		}
	}
	for record, err := range o.records() {
		if err != nil {
			return set, err
		}
		if o.Category != "" && record.category != o.Category {
			if record.category != "" && len(categories) < 20 && !slices.Contains(categories, record.category) {
				categories = append(categories, record.category)
			}
			continue
		}
		rank := random.Uint64()
		if seen = true; rank > cutOff {
			continue
		}
		if r, fits, err := o.request(record); err != nil {
			return set, err
		} else if fits {
			kept = append(kept, ranked{r, rank})
		}
		if len(kept) > 2*o.Count {
			trim()
		}
	}
	switch trim(); {
	case !seen && o.Category != "":
		return set, fmt.Errorf("no record has the category %q: the data has %s", o.Category,
			cmp.Or(strings.Join(categories, ", "), "none"))
	case !seen:
		return set, fmt.Errorf("%s has no %s record: check the file and --dataset-name", o.Path, o.Kind)
	case len(kept) == 0:
		return set, fmt.Errorf("%s has no conversation with a prompt of %d to %d tokens, a reply of at least %d, and "+
			"at most %d in all", o.Path, shortestTurn, longestPrompt, shortestTurn, longestExchange)
	}
	for _, r := range kept {
		set.Requests = append(set.Requests, r.Request)
	}
	set.Warmups, err = o.textWarmups()
	return set, err
}

func (o Options) records() iter.Seq2[record, error] {
	if o.Kind == Builtin {
		return builtinRecords
	}
	return func(yield func(record, error) bool) {
		if err := readRecords(o.Path, o.Kind, func(r record) bool { return yield(r, nil) }); err != nil {
			yield(record{}, err)
		}
	}
}

func (o Options) textWarmups() (warmups []Request, err error) {
	for i := range o.Warmups {
		r := Request{Text: fmt.Sprintf("%d. Write a few lines about the sea.", i+1), MaxTokens: o.warmupLen()}
		if r.IDs, err = o.encode(r.Text); err != nil {
			return nil, err
		}
		warmups = append(warmups, r)
	}
	return warmups, nil
}

// ShareGPT is filtered as vLLM filters it, in tokens.
const shortestTurn, longestPrompt, longestExchange = 4, 1024, 2048

func (o Options) request(record record) (r Request, fits bool, err error) {
	r.Text = record.prompt
	if r.IDs, err = o.encode(r.Text); err != nil {
		return r, false, err
	}
	outputLen := o.OutputLen
	if o.Kind == ShareGPT {
		// The recorded reply decides even under another output length, so that the prompts stay the same.
		reply, err := o.Tokenizer.Encode(record.reply, false)
		if err != nil || min(len(r.IDs), len(reply)) < shortestTurn || len(r.IDs) > longestPrompt ||
			len(r.IDs)+len(reply) > longestExchange {
			return r, false, err
		}
		outputLen = cmp.Or(outputLen, len(reply))
	}
	r.MaxTokens, err = o.maxTokens(r, outputLen)
	return r, true, err
}

// encode gives ShareGPT's prompts no template, as vLLM does not.
func (o Options) encode(text string) ([]int32, error) {
	if o.ForChat && o.Kind != ShareGPT {
		return nil, nil
	}
	return o.Tokenizer.Encode(text, o.Kind != ShareGPT && !o.NoTemplate)
}

// maxTokens spells out "no limit" for a completion, where a server would otherwise stop at its default of 16.
func (o Options) maxTokens(r Request, outputLen int) (int, error) {
	switch {
	case outputLen != UntilEOS:
		return outputLen, nil
	case o.ForChat:
		return 0, nil
	case o.Context == 0:
		return 0, errors.New("--output-len eos needs the model's context, which the server does not give: pass " +
			"--max-model-len, or use --backend openai-chat")
	}
	return max(o.Context-len(r.IDs), 1), nil // a prompt that is too long is the server's to refuse
}

package grammar

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func TestGrammarsThatAreRefused(t *testing.T) {
	deep, doubled, texts := Text("a"), Text("a"), make([]string, maxNodes+1)
	for range maxDepth + 1 {
		deep = Sequence(Text("("), deep)
	}
	for i := range texts {
		texts[i] = strconv.Itoa(i)
	}
	for range 100 {
		doubled = Sequence(doubled, doubled)
	}
	undefined, _ := Forward()
	endless, define := Forward()
	define(Sequence(Text("a"), endless))
	ab := Chars('a', 'b')
	// To see that no text has both an a and a b at a place, a search has to remember all the places since.
	from := func(letter string) *Rule {
		return Sequence(Repeat(ab, 0, Unbounded), Text(letter), Repeat(ab, 30, 30))
	}
	for name, c := range map[string]struct {
		rule *Rule
		want error
	}{
		"deep":         {deep, errTooDeep},
		"big":          {anyText(texts), errTooBig},
		"undefined":    {undefined, errUndefined},
		"endless":      {endless, errNoText},
		"irregular":    {Both(endless, ab), errIrregular},
		"disjoint":     {Both(Repeat(ab, 0, 5), Repeat(ab, 6, 9)), errNoText},
		"hard to tell": {Both(from("a"), from("b")), errCompile},
		"shared":       {doubled, nil},
	} {
		_, err := NewCache(vocabularyOf("a"), 1<<30).Compile(t.Context(), formatOf(c.rule))
		if !errors.Is(err, c.want) {
			t.Errorf("%s: the error is %v, want %v", name, err, c.want)
		}
	}
}

// follow masks and takes a token so many times, and returns how often that worked.
func follow(m *Matcher, state State, id int32, times int) (end State, done int) {
	mask := m.grammar.cache.vocabulary.NewMask()
	for ; done < times; done++ {
		if m.Mask(state, mask); !mask.Has(id) {
			break
		}
		state = m.After(state, id)
	}
	return state, done
}

func TestDepthCostsNothing(t *testing.T) {
	nested, define := Forward()
	define(Sequence(Text("("), Optional(nested), Text(")")))
	m, state := begin(t, nested, vocabularyOf("(", ")"))
	state, _ = follow(m, state, 0, 50_000)
	if state, closed := follow(m, state, 1, 50_001); closed != 50_000 || !state.Complete() || m.Err() != nil {
		t.Errorf("%d brackets were closed: %v", closed, m.Err())
	}
}

func TestACostlyGrammarFailsOnlyTheOutputThatItIsCostlyFor(t *testing.T) {
	// Each a may open a pair or close one.
	pairs, define := Forward()
	define(Choice(Text("a"), Sequence(Text("a"), pairs, pairs, Text("a")), Sequence(pairs, Text("a"), pairs)))
	m, start := begin(t, Choice(pairs, Repeat(Text("b"), 0, Unbounded)), vocabularyOf("a", "b"))
	if _, done := follow(m, start, 0, 10_000); done < 20 || !errors.Is(m.Err(), errCostly) {
		t.Errorf("after %d tokens the error is %v", done, m.Err())
	}
	other, start := m.grammar.Begin()
	if _, done := follow(other, start, 1, 100); done != 100 {
		t.Errorf("another output ended after %d tokens: %v", done, other.Err())
	}
}

func TestALongCountedTextThatAvoidsTagsIsNotCostly(t *testing.T) {
	counted := Repeat(Chars(0, 0x10ffff), 0, 100_000)
	rule := Sequence(Both(counted, Avoiding("\n</parameter>", "</parameter>", "\n<parameter=")), Text("\n"))
	m, start := begin(t, rule, vocabularyOf(" several", "</parameter", ">"))
	state, done := follow(m, start, 0, 2000)
	if done != 2000 {
		t.Fatalf("the text ended after %d tokens: %v", done, m.Err())
	}
	if _, done = follow(m, m.After(state, 1), 2, 1); done != 0 || m.Err() != nil {
		t.Errorf("%d tokens completed the tag, and the error is %v", done, m.Err())
	}
}

func TestTheCacheSharesGrammarsWithinItsSize(t *testing.T) {
	var reads atomic.Int32
	counted := func() *Format {
		return NewFormat(func() (*Rule, error) {
			reads.Add(1)
			return Repeat(Text("a"), 0, 1_000_000), nil
		}, "count", "ed")
	}
	c := NewCache(vocabularyOf("a"), 1<<20)
	use := func(tokens int) {
		var users sync.WaitGroup
		for range 4 {
			users.Go(func() {
				g, err := c.Compile(t.Context(), counted())
				if err != nil {
					t.Error(err)
					return
				}
				m, start := g.Begin()
				if _, done := follow(m, start, 0, tokens); done != tokens {
					t.Errorf("%d tokens were taken: %v", done, m.Err())
				}
				g.use(0, func(a *automaton) {
					if bytes := 4 * len(a.table); bytes > 1<<20 {
						t.Errorf("the table has %d bytes", bytes)
					}
				})
			})
		}
		users.Wait()
	}
	if use(10); reads.Load() > Compilers {
		t.Errorf("the format was read %d times", reads.Load())
	}
	if use(20_000); c.Find(counted()) != nil {
		t.Error("a full cache has kept its grammar")
	}
	if NewFormat(nil, "coun", "ted").key == counted().key {
		t.Error("two identities have one key")
	}
}

func TestTheCacheKeepsNoFailure(t *testing.T) {
	c := NewCache(vocabularyOf("a"), 1<<20)
	if _, err := c.Compile(t.Context(), formatOf(Choice())); err == nil || len(c.grammars) > 0 {
		t.Errorf("%d grammars are kept after the error %v", len(c.grammars), err)
	}
}

func TestACheckersAnswersShareOneBound(t *testing.T) {
	nested, define := Forward()
	define(Choice(Text("a"), Sequence(nested, Text("b"))))
	var c Checker
	for _, r := range []*Rule{nested, Sequence(Optional(Text("c")), nested)} {
		if fits, err := c.Matches(r, "abb"); !fits || err != nil {
			t.Errorf("abb fits: %v, %v", fits, err)
		}
	}
	long, answers := "a"+strings.Repeat("b", compileSteps/100), 0
	for fits := true; fits && answers <= 100; answers++ {
		fits, _ = c.Matches(nested, long)
	}
	if _, err := c.IsEmpty(nested); answers < 5 || !errors.Is(err, errCompile) {
		t.Errorf("after %d answers the error is %v", answers, err)
	}
}

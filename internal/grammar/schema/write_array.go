package schema

import (
	"fmt"
	"slices"
	"strings"

	"hunch/internal/grammar"
)

// maxUnique bounds the values that the items of a unique array are drawn from.
const maxUnique = 64

func (w *writer) array(a *arrayShape) *grammar.Rule {
	if a.repeats {
		return nil
	}
	l := &listWriter{writer: w, arrayShape: a, settled: max(len(a.prefix), 1), written: map[string]*grammar.Rule{}}
	for _, t := range a.tallies {
		l.settled = max(l.settled, t.from)
	}
	rule := l.after(0, make([]int, len(a.tallies)))
	if rule == nil || a.unique == nil || a.size.most < 2 || a.rest == w.never && len(a.prefix) < 2 {
		return rule
	}
	return w.distinct(rule, a)
}

// listWriter follows an array item by item, for as long as the index or a tally matters.
type listWriter struct {
	*writer
	*arrayShape
	settled int // the index from which all items are alike
	written map[string]*grammar.Rule
}

// after is what may follow n items, with these counts for the tallies.
func (l *listWriter) after(n int, counts []int) *grammar.Rule {
	if l.size.most == unlimited {
		n = min(n, max(l.settled, l.size.least))
	}
	var key string
	if len(counts) > 0 {
		key = fmt.Sprint(n, counts)
		if rule, known := l.written[key]; known {
			return rule
		}
	}
	defer l.leave(l.enter(l.always))
	lead, end := arrayLayout.around(n)
	var open []int // the tallies that an item can still change
	for i, t := range l.tallies {
		if counts[i] < t.count.least {
			end = nil
		}
		if counts[i] < t.count.least || t.count.most != unlimited {
			open = append(open, i)
		}
	}
	if n == l.size.most {
		return end
	}
	if n >= l.settled && open == nil {
		return sequence(repeat(sequence(lead, l.value(l.item(l.solver, n))), l.size.after(n)), end)
	}
	if n < l.size.least {
		end = nil
	}
	var staying, moving *grammar.Rule
	l.split(l.item(l.solver, n), n, open, counts, func(item *grammar.Rule, next []int) {
		if l.size.most == unlimited && n >= max(l.settled, l.size.least) && slices.Equal(next, counts) {
			staying = choice(staying, item)
		} else {
			moving = choice(moving, sequence(item, l.after(n+1, next)))
		}
	})
	l.written[key] = sequence(repeat(sequence(lead, staying), anySize), choice(end, sequence(lead, moving)))
	return l.written[key]
}

// split visits the ways in which item n can count. It need miss a tally only if that has a most.
func (l *listWriter) split(item *formula, n int, open, counts []int, visit func(*grammar.Rule, []int)) {
	l.spend(4 + len(counts))
	if len(open) == 0 {
		if rule := l.value(item); rule != nil {
			visit(rule, counts)
		}
		return
	}
	i, t := open[0], l.tallies[open[0]]
	if n >= t.from && counts[i] < t.count.most {
		next := slices.Clone(counts)
		next[i]++
		l.split(l.both(item, t.match), n, open[1:], next, visit)
	}
	if n >= t.from && t.count.most != unlimited {
		item = l.both(item, l.not(t.match))
	}
	l.split(item, n, open[1:], counts, visit)
}

// distinct keeps the arrays in which no item comes twice, which is regular for listed items of one spelling each.
func (w *writer) distinct(arrays *grammar.Rule, a *arrayShape) *grammar.Rule {
	var spellings []string
	for i := range min(len(a.prefix)+1, a.size.most) {
		for _, shapes := range w.solve(a.item(w.solver, i).target()) {
			for _, s := range shapes {
				listed := w.listed(s)
				if listed == nil || len(spellings)+len(listed) > maxUnique {
					refuse(a.unique, "can be enforced only on items from an enum of up to %d strings or numbers; "+
						"leave it out, and remove repeats from the reply", maxUnique)
				}
				spellings = append(spellings, listed...)
			}
		}
	}
	var listed []*grammar.Rule
	for _, item := range newSet(spellings).list {
		w.spend(1 + len(item)/16)
		if content, isString := strings.CutPrefix(item, `"`); isString {
			listed = append(listed, w.notation.enclose(text(w.notation.chars().text(content))))
		} else {
			listed = append(listed, text(item))
		}
	}
	all := choice(listed...)
	if all == nil {
		return arrays
	}
	// A rule for each item dies at its repeat. To subtract the arrays with a repeat would take a search of all subsets.
	for _, item := range listed {
		w.spend(16)
		other := grammar.Without(all, item)
		others := repeat(sequence(comma, other), anySize)
		once := sequence(item, others)
		items := choice(once, sequence(other, others, grammar.Optional(sequence(comma, once))))
		arrays = grammar.Both(arrays, choice(arrayLayout.empty, sequence(arrayLayout.open, items, arrayLayout.close)))
	}
	return arrays
}

// listed returns the spellings of a shape's values, or nil if it does not list them. A string is a quote and then its
// content as it is.
func (w *writer) listed(s shape) (spellings []string) {
	switch s := s.(type) {
	case literal:
		return []string{w.notation.literals[s]}
	case *numberShape:
		if s.only != nil {
			return s.only.list
		}
	case *textShape:
		for i := 0; s.only != nil && i < len(s.only.list); i++ {
			spellings = append(spellings, `"`+s.only.list[i])
		}
	}
	return spellings
}

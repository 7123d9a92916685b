package grammar

import "slices"

// slicedClasses are the characters of which grammars allow long runs, widest first, as ranges for [Chars].
var slicedClasses = [][]rune{
	// What a JSON string holds unescaped, and a pattern's dot matches; less '<', which may begin the tag that ends it.
	{' ', '!', '#', ';', '=', '[', ']', '~', 0xa0, 0x2027, 0x202a, 0x10ffff},
	// What patterns for names, ids and addresses share.
	{'0', '9', 'A', 'Z', 'a', 'z'},
	{'a', 'z'},
}

// slicedLength is the most characters of a token in a slice.
const slicedLength = 24

// slice is the tokens that are a run of one class of characters, the last of which may be unfinished. Inside a string
// they are all allowed, and they are nearly all the tokens there are, so only the rest need a walk.
type slice struct {
	class []encoding
	// upTo[n] has the tokens of at most n characters.
	upTo [slicedLength + 1]Mask
	rest trie
}

func (v *Vocabulary) newSlice(ranges []rune) slice {
	s := slice{class: encodings(ranges)}
	for n := range s.upTo {
		s.upTo[n] = v.NewMask()
	}
	var rest []int32
	for _, id := range v.sorted {
		n := s.count(v.spellings[id])
		if n > slicedLength {
			rest = append(rest, id)
		}
		for ; n <= slicedLength; n++ {
			s.upTo[n].Set(id, true)
		}
	}
	s.rest = v.newTrie(rest)
	return s
}

// count returns the number of characters in a run of the class, and more than slicedLength for any other text.
func (s *slice) count(text string) (n int) {
	for ; text != ""; n++ {
		i := slices.IndexFunc(s.class, func(e encoding) bool { return e.begins(text) })
		if i < 0 {
			return slicedLength + 1
		}
		text = text[min(len(text), len(s.class[i])):]
	}
	return n
}

func (e encoding) begins(text string) bool {
	for i := range min(len(e), len(text)) {
		if !e[i].has(text[i]) {
			return false
		}
	}
	return true
}

// crossing is where one character of a slice's class leads from a node.
type crossing struct {
	// all is set if each character is allowed, and none if no byte that begins one is. Only then is next complete.
	all, none bool
	next      []*node
}

type crossingKey struct {
	from  *node
	slice *slice
}

// widestFront bounds the states that a run is followed through at once. With more, a walk is cheaper.
const widestFront = 16

// allowedRun returns a number of characters such that the tokens of a slice are allowed just if they have no more.
func (a *automaton) allowedRun(n *node, s *slice) (length int, known bool) {
	if a.takesAnyRun(n, s, slicedLength) {
		return slicedLength, true
	}
	front, next := append(make([]*node, 0, widestFront), n), make([]*node, 0, widestFront)
	for ; length < slicedLength; length++ {
		all, none := true, true
		for _, from := range front {
			c := a.cross(from, s)
			all, none, next = all && c.all, none && c.none, appendNew(next, c.next...)
		}
		if !all || len(next) > widestFront {
			return length, none && length > 0
		}
		if slices.Equal(front, next) {
			break
		}
		front, next = next, front[:0]
	}
	return slicedLength, true
}

// takesAnyRun reports whether each run of up to a length is allowed, and may miss. It sees from a node's form what
// would take long to find by following runs, such as that an object's key can be anything, however many are named.
func (a *automaton) takesAnyRun(n *node, s *slice, length int32) bool {
	a.spend(1)
	switch n.op {
	case opSequence:
		return !n.dead() && a.takesAnyRun(n.a, s, length)
	case opChoice:
		return slices.ContainsFunc(n.parts, func(part *node) bool {
			return part.first.covers(&s.class[0][0]) && a.takesAnyRun(part, s, length)
		})
	case opWithout:
		return n.b.finite && a.takesAnyRun(n.a, s, Unbounded)
	case opRepeat:
		if n.max == Unbounded || length != Unbounded && n.max >= length {
			c := a.cross(n.a, s)
			return c.all && !slices.ContainsFunc(c.next, func(next *node) bool { return !next.nullable })
		}
	}
	return false
}

func (a *automaton) cross(from *node, s *slice) crossing {
	c := crossing{all: true, none: true}
	for i := range s.class {
		lead := &s.class[i][0]
		c.all, c.none = c.all && from.first.covers(lead), c.none && !from.first.meets(lead)
	}
	if !c.all {
		return c
	}
	if known, ok := a.crossings[crossingKey{from, s}]; ok {
		return known
	}
	for i := 0; i < len(s.class) && c.all; i++ {
		c.all = a.follow(from, s.class[i], &c.next)
	}
	a.crossings[crossingKey{from, s}], a.grown = c, a.grown+nodeBytes
	return c
}

// follow adds the nodes that the characters of an encoding lead to, and reports whether all are allowed.
func (a *automaton) follow(from *node, e encoding, reached *[]*node) bool {
	if len(e) == 0 {
		*reached = appendNew(*reached, from)
		return from != a.nothing && len(*reached) <= widestFront
	}
	if !from.first.covers(&e[0]) {
		return false
	}
	for next := range a.derivatives(from, e[0], false) {
		if !a.follow(next, e[1:], reached) {
			return false
		}
	}
	return true
}

func appendNew(list []*node, nodes ...*node) []*node {
	for _, n := range nodes {
		if !slices.Contains(list, n) {
			list = append(list, n)
		}
	}
	return list
}

package regex

import "regexp"

type flags uint8

const (
	foldCase flags = 1 << iota
	dotAll
	multiline
	verbose
)

// The flags a, u and U are known and change nothing.
var flagOfLetter = map[rune]flags{'i': foldCase, 's': dotAll, 'm': multiline, 'x': verbose}

var (
	groupName   = regexp.MustCompile(`^\?P?<[\pL_$][\pL\pN_$]*>`)
	flagSetting = regexp.MustCompile(`^\?([aimsuxU]*)(?:-([imsuxU]+))?([:)])`)
)

var refusedGroups = []struct{ opening, cause string }{
	{"?<=", "lookbehinds cannot be enforced: match the text before instead"},
	{"?<!", "lookbehinds cannot be enforced: match the text before instead"},
	{"?>", "atomic groups cannot be enforced: use (?:...)"},
	{"?P=", backReferences},
	{"?(", "conditional groups cannot be enforced: write out the alternatives"},
	{"?R", "recursion cannot be enforced in a regular expression: use a grammar"},
	{"?", "this kind of group is not known: use (?:, (?=, (?!, (?<name> or the flags i, m, s and x"},
}

// group reads what follows an opening parenthesis. It returns nil if that sets flags for the rest of the outer group.
func (p *parser) group(start int) *node {
	outer := p.flags
	switch {
	case p.take("?="):
		return assertionNode(ahead, p.groupBody(start, outer))
	case p.take("?!"):
		return assertionNode(notAhead, p.groupBody(start, outer))
	case !p.sees("?"), p.match(groupName) != nil:
		return p.groupBody(start, outer)
	}
	if setting := p.match(flagSetting); setting != nil {
		p.flags = (p.flags | flagsOf(setting[1])) &^ flagsOf(setting[2])
		if setting[3] == ")" {
			return nil
		}
		return p.groupBody(start, outer)
	}
	for _, refused := range refusedGroups {
		if p.sees(refused.opening) {
			p.fail(start, "%s", refused.cause)
		}
	}
	return nil
}

func (p *parser) groupBody(start int, outer flags) *node {
	if p.depth++; p.depth > maxDepth {
		p.fail(start, "groups are nested more than %d deep: flatten them", maxDepth)
	}
	n := p.choice()
	if !p.take(")") {
		p.fail(start, `this ( is never closed: write \( for the character`)
	}
	p.depth--
	p.flags = outer
	return n
}

func flagsOf(letters string) (all flags) {
	for _, letter := range letters {
		all |= flagOfLetter[letter]
	}
	return all
}

package regex

import "hunch/internal/grammar"

type kind uint8

const (
	class kind = iota
	sequence
	choice
	repeat
	lazyRepeat

	// The assertions, which take no character.
	textStart
	textEnd
	lineStart
	lineEnd
	wordBorder
	noWordBorder
	ahead
	notAhead
)

// kinds is a set of those whose texts depend on what is around them.
type kinds uint16

const (
	anchors     kinds = 1<<textStart | 1<<textEnd
	lookingBack kinds = 1<<textStart | 1<<lineStart | 1<<wordBorder | 1<<noWordBorder
)

type node struct {
	kind        kind
	parts       []*node
	ranges      []rune // of a class
	least, most int    // of a repeat
	offset      int    // of a repeat

	asserts kinds // here or below
	width   width
}

// width is the number of characters that every text has, or varying.
type width int

const varying width = -1

func (w width) plus(other width) width {
	if w == varying || other == varying || w+other > maxCount {
		return varying
	}
	return w + other
}

func (w width) or(other width) width {
	if w != other {
		return varying
	}
	return w
}

func (w width) times(least, most int) width {
	if w == 0 {
		return 0
	}
	if w == varying || least != most || least > 0 && int(w) > maxCount/least {
		return varying
	}
	return w * width(least)
}

func classNode(ranges []rune) *node { return &node{kind: class, ranges: ranges, width: 1} }

func assertionNode(k kind, parts ...*node) *node {
	n := &node{kind: k, parts: parts, asserts: 1 << k}
	for _, part := range parts {
		n.asserts |= part.asserts
	}
	return n
}

func groupNode(k kind, parts ...*node) *node {
	if len(parts) == 1 {
		return parts[0]
	}
	n := &node{kind: k, parts: parts}
	for i, part := range parts {
		n.asserts |= part.asserts
		if k == choice && i > 0 {
			n.width = n.width.or(part.width)
		} else {
			n.width = n.width.plus(part.width)
		}
	}
	return n
}

func repeatNode(body *node, least, most, offset int) *node {
	if body.width == 0 { // an assertion holds twice where it holds once
		least = min(least, 1)
		if most > 1 || most == grammar.Unbounded {
			most = 1
		}
	}
	return &node{
		kind: repeat, parts: []*node{body}, least: least, most: most, offset: offset,
		asserts: body.asserts &^ (1 << lazyRepeat), width: body.width.times(least, most),
	}
}

// Package grammar says which tokens may come next in a text that has to fit a [Rule].
//
// What may follow a text is again a rule: the derivative of the first by that text. A state is such a rule, interned,
// so it never changes and going back is keeping an older one. States and their transitions make an automaton that is
// built only as far as it is used, and is shared by all the users of a [Grammar]. A mask is a walk of that automaton
// over a trie of the vocabulary. There is no separate lexer, so no text is lost to a longest match.
package grammar

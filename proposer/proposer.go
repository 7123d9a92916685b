// Package proposer drafts tokens. A [Copier] does so on the host, from text, and a [Drafter] on the device. The engine
// knows only those two contracts. This is a part of package engine, and free to change.
package proposer

// Origin is where a draft comes from, as the metrics name it.
type Origin uint8

// Model is any [Drafter]. The others are copiers.
const (
	Model Origin = iota + 1
	Lookup
	Prediction
	// Grammar is a draft that begins with what a format forces.
	Grammar
	// Suffix is a draft from earlier replies.
	Suffix
	// Origins is above them all.
	Origins
)

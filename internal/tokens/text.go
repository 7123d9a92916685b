// Package tokens holds token ids: a sequence's on the host, and a step's on the device.
package tokens

// Text is a sequence's tokens. It is in two parts so that all the continuations of a prompt share one copy of it.
type Text struct {
	Prompt, Output []int32
}

func (t Text) Len() int { return len(t.Prompt) + len(t.Output) }

func (t Text) At(position int) int32 {
	if position < len(t.Prompt) {
		return t.Prompt[position]
	}
	return t.Output[position-len(t.Prompt)]
}

// Copy fills dst with the tokens from a position on, as far as there are any, and returns their number.
func (t Text) Copy(dst []int32, position int) int {
	copied := copy(dst, t.Prompt[min(position, len(t.Prompt)):])
	return copied + copy(dst[copied:], t.Output[max(position-len(t.Prompt), 0):])
}

package turn

// output gathers what the parser has found since the last pieces were taken.
type output struct {
	pieces []Piece
	// The piece that is being made. Its last call's arguments are kept apart.
	reasoning, content, arguments []byte
	parts                         []Call

	// calls counts those that have begun.
	calls int
	// While muted is set, calls are read and dropped.
	muted bool
}

func (o *output) addReasoning(text ...byte) {
	if len(o.content) > 0 || o.parts != nil {
		o.endPiece()
	}
	o.reasoning = append(o.reasoning, text...)
}

func (o *output) addContent(text ...byte) {
	if len(text) > 0 && o.parts != nil {
		o.endPiece()
	}
	o.content = append(o.content, text...)
}

func (o *output) addCall(id, name string) {
	o.endPart()
	o.parts = append(o.parts, Call{Index: o.calls, ID: id, Name: name})
	o.calls++
}

// addArguments continues the last call.
func (o *output) addArguments(text ...byte) {
	if o.muted || len(text) == 0 {
		return
	}
	if o.parts == nil {
		o.parts = []Call{{Index: o.calls - 1}}
	}
	o.arguments = append(o.arguments, text...)
}

func (o *output) addArgumentText(text string) { o.addArguments([]byte(text)...) }

func (o *output) endPart() {
	if o.parts != nil {
		o.parts[len(o.parts)-1].Arguments, o.arguments = string(o.arguments), o.arguments[:0]
	}
}

func (o *output) endPiece() {
	o.endPart()
	o.pieces = append(o.pieces, Piece{Reasoning: string(o.reasoning), Content: string(o.content), Calls: o.parts})
	o.reasoning, o.content, o.parts = o.reasoning[:0], o.content[:0], nil
}

func (o *output) takePieces() (pieces []Piece) {
	o.endPiece()
	pieces, o.pieces = o.pieces, nil
	return pieces
}

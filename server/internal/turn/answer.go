package turn

// readAnswer reads all that follows the thinking.
func (r *reading) readAnswer() {
	if r.syntax == nil {
		r.readRest()
		return
	}
	for atStart := true; r.more(); {
		start := r.at
		r.span(space)
		switch {
		case r.readCalls(atStart):
			r.span(space) // White space beside a call is not content.
			atStart = true
		case r.answerHeld && r.calls == 0:
			r.at = start
			r.readRest() // It is in the format, whatever its strings may hold.
		default:
			r.addContent(r.text[start:r.at]...)
			if r.more() && !r.takeAny(r.hidden...) {
				r.addContent(r.next())
				atStart = false
			}
		}
	}
}

func (r *reading) readRest() {
	for r.more() {
		if r.answerHeld || !r.takeAny(r.hidden...) {
			r.addContent(r.next())
		}
	}
}

// readCalls reads those that come next, if any do. Without their tag they can only start the answer, or follow others.
func (r *reading) readCalls(atStart bool) bool {
	return r.try(func() bool {
		return (r.takeAny(r.syntax.openings...) || atStart && r.syntax.untagged != nil) && r.syntax.read(r)
	})
}

// callable reports whether a name can begin a call. One that no tool has is left to the client, which can tell the
// model so. But a grammar has none such, so there it is part of the answer.
func (r *reading) callable(name string) bool {
	_, known := r.tools[name]
	return known || name != "" && !r.callsHeld
}

// beginCall is the point of no return: the client hears of the call, however it goes on.
func (r *reading) beginCall(name string) {
	r.broken = false
	if r.muted = r.muted || r.oneCall && r.calls > 0; !r.muted {
		r.addCall(r.syntax.newID(), name)
	}
}

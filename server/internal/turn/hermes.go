package turn

const callOpen, callClose = "<tool_call>", "</tool_call>"

// Hermes is the syntax of Qwen and the Hermes models: any number of these, among other text.
//
//	<tool_call>{"name": "f", "arguments": {...}}</tool_call>
var Hermes = &Syntax{opening: callOpen, tags: []string{callOpen, callClose}, read: readHermes}

// readHermes lets the JSON say where the call ends, since a string in it may hold the closing tag.
func readHermes(r *reading, _ bool) bool {
	if !r.readJSONCall(true) {
		return false
	}
	r.try(func() bool {
		r.span("}" + space) // Models often write a brace too many.
		return r.closing(callClose)
	})
	return true
}

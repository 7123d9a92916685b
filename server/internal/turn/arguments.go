package turn

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	"hunch/internal/grammar"
)

// argumentsOf narrows a tool's schema by what its author most often leaves unsaid: that the arguments are an object,
// and that there are none but those listed. A model that may invent more is slow to stop.
func (s *Syntax) argumentsOf(tool Tool) (*grammar.Rule, error) {
	written := tool.Parameters
	if written == nil {
		written = []byte(`{"properties":{}}`)
	}
	var keywords map[string]json.RawMessage
	if json.Unmarshal(written, &keywords) != nil {
		return nil, errors.New("it must be a JSON Schema, as an object")
	}
	var added []byte
	if kind, given := keywords["type"]; !given {
		added = append(added, `"type":"object",`...)
	} else if string(kind) != `"object"` {
		return nil, errors.New(`#/type: it must be "object"`)
	}
	if listsAll(keywords) {
		added = append(added, `"additionalProperties":false,`...)
	}
	if len(keywords) == 0 {
		added = bytes.TrimSuffix(added, []byte(","))
	}
	_, members, _ := bytes.Cut(written, []byte("{"))
	return s.arguments(slices.Concat([]byte("{"), added, members))
}

// plainKeywords say nothing of arguments that are not listed.
var plainKeywords = []string{
	"type", "properties", "required", "title", "description", "examples", "$schema", "$defs", "definitions",
}

// listsAll reports whether a schema has a list of arguments, and no sign of others.
func listsAll(keywords map[string]json.RawMessage) bool {
	for keyword := range keywords {
		if !slices.Contains(plainKeywords, keyword) {
			return false
		}
	}
	var listed map[string]json.RawMessage
	var required []string
	_ = json.Unmarshal(keywords["required"], &required) // If it is at fault, the schema is refused.
	unlisted := func(name string) bool { return listed[name] == nil }
	return json.Unmarshal(keywords["properties"], &listed) == nil && !slices.ContainsFunc(required, unlisted)
}

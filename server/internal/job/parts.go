package job

import (
	"strings"

	"hunch/engine"
	"hunch/server/internal/wire"
)

// TakeText takes a field that is a string, or a list of parts whose texts read gives.
func TakeText(o wire.Object, name string, read func(part wire.Object) string) string {
	value := o.Take(name)
	if text, isText := value.Text(); isText {
		return text
	}
	if value != nil && !value.IsList() {
		o.Refuse(name, "must be a string or a list")
	}
	var texts []string
	o.EachObject(name, value, func(part wire.Object) {
		if text := read(part); text != "" {
			texts = append(texts, text)
		}
	})
	return strings.Join(texts, "\n")
}

// TakeTool takes the definition of a function, whose schema is in the named field.
func TakeTool(o wire.Object, schema string) Tool {
	name := wire.Field(o, "name", "")
	if name == "" {
		o.Refuse("name", "is missing or empty")
	}
	return TakeFunction(o, name, schema)
}

// TakeFunction is [TakeTool] for a definition that has no name of its own.
func TakeFunction(o wire.Object, name, schema string) Tool {
	parameters := o.Take(schema)
	if parameters != nil && !parameters.IsObject() {
		o.Refuse(schema, "must be an object")
	}
	return Tool{
		Name: name, Description: wire.Field(o, "description", ""), Strict: wire.Field(o, "strict", false),
		Parameters: parameters, Field: o.Path(schema),
	}
}

// TakeSchema takes the JSON Schema that an answer is held to.
func TakeSchema(o wire.Object, name string) Answer {
	o.Require(name)
	return Answer{Format: engine.JSONFormat(o.Take(name)), Field: o.Path(name)}
}

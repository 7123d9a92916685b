package openai

import (
	"strings"

	"hunch/engine"
	"hunch/server/internal/job"
	"hunch/server/internal/structural"
	"hunch/server/internal/wire"
)

// formatReader takes a field that is present. It returns nil if that is at fault, or asks for nothing.
type formatReader func(o wire.Object, name string) *engine.Format

// constraints are the fields of structured_outputs. Older clients send the first four on their own, as guided_NAME.
var constraints = []struct {
	name string
	take formatReader
}{
	{"json", takeSchema},
	{"regex", takeRegex},
	{"choice", takeChoice},
	{"grammar", takeGrammar},
	{"json_object", takeAnyObject},
	{"structural_tag", takeStructuralTag},
}

const guidedConstraints = 4

var anyObject = engine.JSONFormat([]byte(`{"type":"object"}`))

// takeAnswer takes the one field, of the many that can, that gives the answer a format.
func takeAnswer(o wire.Object) (answer job.Answer) {
	take := func(o wire.Object, name string, read formatReader) {
		if o.Peek(name) == nil {
			return
		}
		switch format := read(o, name); {
		case format == nil:
		case answer.Format != nil:
			o.Refuse(name, "cannot be combined with %s: an answer has one format", answer.Field)
		default:
			answer = job.Answer{Format: format, Field: o.Path(name)}
		}
	}
	take(o, "response_format", takeResponseFormat)
	outputs := o.Child("structured_outputs")
	for i, constraint := range constraints {
		if take(outputs, constraint.name, constraint.take); i < guidedConstraints {
			take(o, "guided_"+constraint.name, constraint.take)
		}
	}
	outputs.RefuseRest(unreadInStructuredOutputs)
	return answer
}

func takeResponseFormat(o wire.Object, name string) (format *engine.Format) {
	value := o.Take(name)
	f := o.Nested(name, value)
	switch kind := wire.Field(f, "type", ""); kind {
	case "text":
	case "json_object":
		format = anyObject
	case "json_schema":
		f.Require("json_schema")
		described := f.Child("json_schema")
		described.Require("schema")
		format = takeSchema(described, "schema")
		described.RefuseRest(unreadInJSONSchema)
	case "structural_tag":
		return structural.Format(value)
	default:
		f.Refuse("type", "is %.40q: use text, json_object, json_schema or structural_tag", kind)
	}
	f.RefuseRest(nil)
	return format
}

// takeJSON takes an object, or a string that holds one.
func takeJSON(o wire.Object, name string) []byte {
	value := o.Take(name)
	if text, isText := value.Text(); isText {
		return []byte(text)
	}
	if !value.IsObject() {
		o.Refuse(name, "must be an object, or a string that holds one")
	}
	return value
}

func takeSchema(o wire.Object, name string) *engine.Format {
	return engine.JSONFormat(takeJSON(o, name))
}

func takeStructuralTag(o wire.Object, name string) *engine.Format {
	return structural.Format(takeJSON(o, name))
}

func takeRegex(o wire.Object, name string) *engine.Format {
	return engine.RegexFormat(wire.Field(o, name, ""))
}

func takeGrammar(o wire.Object, name string) *engine.Format {
	return engine.GrammarFormat(wire.Field(o, name, ""))
}

func takeChoice(o wire.Object, name string) *engine.Format {
	return engine.ChoiceFormat(takeTexts(o, name))
}

func takeAnyObject(o wire.Object, name string) *engine.Format {
	if wire.Field(o, name, false) {
		return anyObject
	}
	return nil
}

func takeTexts(o wire.Object, name string) []string {
	value := o.Take(name)
	texts, ok := value.Texts()
	if value != nil && !ok {
		o.Refuse(name, "must be a list of strings")
	}
	return texts
}

// These keep the grammar of bad words small.
const maxBadWords, maxBadWordBytes = 1024, 256

// takeBadWords drops the spaces before each, as vLLM does: a word is as bad after a space as without one.
func takeBadWords(o wire.Object) []string {
	const name = "bad_words"
	words := takeTexts(o, name)
	if len(words) > maxBadWords {
		o.Refuse(name, "holds %d, over the limit of %d", len(words), maxBadWords)
	}
	for i, word := range words {
		if trimmed := strings.TrimLeft(word, " "); trimmed != "" {
			words[i] = trimmed
		}
		if word == "" || len(word) > maxBadWordBytes {
			o.Refuse(name, "holds a word of %d bytes: each must have from 1 to %d", len(word), maxBadWordBytes)
		}
	}
	if len(words) > 0 && o.Peek("allowed_token_ids") != nil {
		o.Refuse(name, "cannot be combined with allowed_token_ids, since the two might leave no token")
	}
	return words
}

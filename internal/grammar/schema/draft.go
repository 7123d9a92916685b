package schema

import "strings"

type draft int

const (
	undeclared draft = 0 // has the keywords of every draft, and means by them what the newest does
	draft4     draft = 4
	draft6     draft = 6
	draft7     draft = 7
	draft2019  draft = 2019
	draft2020  draft = 2020
)

var metaschemas = map[string]draft{
	"json-schema.org/schema":               undeclared,
	"json-schema.org/draft-04/schema":      draft4,
	"json-schema.org/draft-06/schema":      draft6,
	"json-schema.org/draft-07/schema":      draft7,
	"json-schema.org/draft/2019-09/schema": draft2019,
	"json-schema.org/draft/2020-12/schema": draft2020,
}

func draftOf(schema *value) draft {
	declared := schema.get("$schema")
	if declared == nil {
		return undeclared
	}
	_, address, _ := strings.Cut(strings.TrimSuffix(declared.string(), "#"), "://")
	d, known := metaschemas[address]
	if !known {
		refuse(declared, "only drafts 4, 6, 7, 2019-09 and 2020-12 are known; name one of them, or leave $schema out")
	}
	return d
}

// introduced has the assertions that are newer than draft 4.
var introduced = map[string]draft{
	"const": draft6, "contains": draft6, "propertyNames": draft6,
	"if":                draft7,
	"dependentRequired": draft2019, "dependentSchemas": draft2019, "minContains": draft2019, "maxContains": draft2019,
	"unevaluatedItems": draft2019, "unevaluatedProperties": draft2019,
	"prefixItems": draft2020,
}

// lacks says whether a keyword belongs only to other drafts.
func (d draft) lacks(keyword string) bool {
	if d == undeclared {
		return false
	}
	return d < introduced[keyword] || keyword == "dependencies" && d >= draft2019
}

// refStandsAlone says whether whatever is beside a $ref means nothing.
func (d draft) refStandsAlone() bool { return draft4 <= d && d <= draft7 }

func (d draft) idKeyword() string {
	if d == draft4 {
		return "id"
	}
	return "$id"
}

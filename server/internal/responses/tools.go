package responses

import (
	"encoding/json"
	"slices"
	"strings"

	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

const (
	// maxNameBytes bounds the name of a tool or of a namespace, which each of its tools repeats.
	maxNameBytes = 128
	// searchName is the function that stands for the client's search for more tools.
	searchName = "tool_search"
	// inputSchema makes a function of a custom tool, which takes free text.
	inputSchema = `{"type":"object","properties":{"input":{"type":"string"}},"required":["input"]}`
)

// A callee is a tool as the client knows it. Models know only functions, with one name each.
type callee struct {
	// item is the type of its calls.
	item            string
	namespace, name string
}

// callees finds them by the names of their functions.
type callees map[string]callee

func (c callee) function() string {
	if c.namespace == "" {
		return c.name
	}
	return strings.TrimSuffix(c.namespace, "__") + "__" + c.name
}

// takeName returns the name of the function that a call or a choice means.
func takeName(o wire.Object) string {
	return callee{namespace: wire.Field(o, "namespace", ""), name: wire.Required[string](o, "name")}.function()
}

func wrapInput(text string) string { return `{"input":` + string(wire.Quote(text)) + "}" }

// unwrapInput leaves arguments of another shape as they are, for the tool to object to.
func unwrapInput(arguments string) string {
	var wrapped struct{ Input *string }
	if json.Unmarshal([]byte(arguments), &wrapped) != nil || wrapped.Input == nil {
		return arguments
	}
	return *wrapped.Input
}

// toolset gathers a request's tools as functions.
type toolset struct {
	list    []job.Tool
	callees callees
}

// take takes the field "tools", and returns the names of their functions.
func (s *toolset) take(o wire.Object) (names []string) {
	o.EachObject("tools", o.Take("tools"), func(tool wire.Object) {
		switch kind, _ := tool.Peek("type").Text(); {
		case kind == "namespace":
			names = append(names, s.takeNamespace(tool)...)
		case kind == "web_search" && tool.Peek("external_web_access") != nil:
			// Codex offers this unasked, in this form. A model is free not to search.
		default:
			names = append(names, s.takeTool(tool, "", ""))
		}
	})
	return names
}

// takeNamespace gives the namespace's description to its first tool.
func (s *toolset) takeNamespace(group wire.Object) (names []string) {
	namespace, description := wire.Required[string](group, "name"), wire.Field(group, "description", "")
	group.EachObject("tools", group.Take("tools"), func(tool wire.Object) {
		names, description = append(names, s.takeTool(tool, namespace, description)), ""
	})
	return names
}

func (s *toolset) takeTool(o wire.Object, namespace, preface string) (name string) {
	kind := wire.Field(o, "type", "function")
	var tool job.Tool
	switch {
	case kind == "function":
		tool = job.TakeTool(o, "parameters")
	case kind == "custom":
		kind, tool = "custom_tool", takeCustom(o)
	case kind == "tool_search" && wire.Field(o, "execution", "") == "client":
		tool = job.TakeFunction(o, searchName, "parameters")
	default:
		o.Refuse("type", "is %.40q, a tool that only OpenAI defines or hosts: give a function in its place, or "+
			"leave it out", kind)
	}
	if max(len(namespace), len(tool.Name)) > maxNameBytes {
		o.Refuse("name", "or its namespace is over the limit of %d bytes: shorten it", maxNameBytes)
	}
	c := callee{kind + "_call", namespace, tool.Name}
	if tool.Name = c.function(); preface != "" {
		tool.Description = preface + "\n\n" + tool.Description
	}
	// Two searches may well find the same tool.
	if other, known := s.callees[tool.Name]; !known {
		s.list, s.callees[tool.Name] = append(s.list, tool), c
	} else if other != c {
		o.Refuse("name", "reaches the model as %q, and so does another tool: rename one", tool.Name)
	}
	return tool.Name
}

// takeCustom shows the model the grammar of the tool's text, but does not hold it to that.
func takeCustom(o wire.Object) job.Tool {
	tool := job.TakeTool(o, "parameters")
	tool.Parameters = []byte(inputSchema)
	tool.Description += "\n\nGive the tool's whole text as the argument `input`."
	if grammar := wire.Field(o.Child("format"), "definition", ""); grammar != "" {
		tool.Description += " It must follow this grammar:\n" + grammar
	}
	return tool
}

var toolChoices = map[string]job.ToolChoice{
	"auto": job.ChooseAuto, "none": job.ChooseNone, "required": job.ChooseRequired,
}

// choose takes what a request says of calls.
func (s *toolset) choose(o wire.Object) job.Tools {
	tools := job.Tools{List: s.list, OneCall: !wire.Field(o, "parallel_tool_calls", true)}
	if !o.Peek("tool_choice").IsObject() {
		tools.Choice = takeMode(o, "tool_choice")
		return tools
	}
	switch choice := o.Child("tool_choice"); wire.Field(choice, "type", "") {
	case "function", "custom":
		tools.Choice, tools.Name = job.ChooseNamed, takeName(choice)
	case "allowed_tools":
		tools.Choice, tools.List = takeMode(choice, "mode"), s.takeAllowed(choice)
	default:
		choice.Refuse("type", `must be "function", "custom" or "allowed_tools"`)
	}
	return tools
}

func takeMode(o wire.Object, name string) job.ToolChoice {
	choice, known := toolChoices[wire.Field(o, name, "auto")]
	if !known {
		o.Refuse(name, `must be "auto", "none" or "required"`)
	}
	return choice
}

// takeAllowed narrows the tools that can be called. The model still sees them all, so its prompt stays cached.
func (s *toolset) takeAllowed(choice wire.Object) []job.Tool {
	allowed := map[string]bool{}
	choice.EachObject("tools", choice.Take("tools"), func(tool wire.Object) {
		name := takeName(tool)
		if _, allowed[name] = s.callees[name]; !allowed[name] {
			tool.Refuse("name", "is %.40q, which is not among the tools", name)
		}
	})
	return slices.DeleteFunc(slices.Clone(s.list), func(tool job.Tool) bool { return !allowed[tool.Name] })
}

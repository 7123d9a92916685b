package anthropic

import (
	"hunch/server/internal/job"
	"hunch/server/internal/wire"
)

var toolChoices = map[string]job.ToolChoice{
	"auto": job.ChooseAuto, "none": job.ChooseNone, "any": job.ChooseRequired, "tool": job.ChooseNamed,
}

func takeTools(o wire.Object) (tools job.Tools) {
	o.EachObject("tools", o.Take("tools"), func(tool wire.Object) {
		if kind := wire.Field(tool, "type", "custom"); kind != "custom" {
			tool.Refuse("type", "is %.40q, a tool that only Anthropic defines or hosts: give it an input_schema and "+
				"no type, or leave it out", kind)
		}
		tool.Require("input_schema")
		tools.List = append(tools.List, job.TakeTool(tool, "input_schema"))
	})

	choice, known := o.Child("tool_choice"), false
	if tools.Choice, known = toolChoices[wire.Field(choice, "type", "auto")]; !known {
		choice.Refuse("type", `must be "auto", "any", "tool" or "none"`)
	}
	if tools.Choice == job.ChooseNamed {
		tools.Name = wire.Required[string](choice, "name")
	}
	tools.OneCall = wire.Field(choice, "disable_parallel_tool_use", false)
	choice.RefuseRest(nil)
	return tools
}

"""The conversations that chat_reference.py renders."""

import json
from typing import Any

Json = dict[str, Any]


def call(name: str, arguments: str) -> Json:
    """Mistral's templates want ids of nine characters."""
    return {"id": name.rjust(9, "0"), "type": "function", "function": {"name": name, "arguments": arguments}}


def result(name: str, content: str) -> Json:
    return {"role": "tool", "tool_call_id": name.rjust(9, "0"), "name": name, "content": content}


def says(content: str | None, *calls: Json, **more: str) -> Json:
    return {"role": "assistant", "content": content, **({"tool_calls": list(calls)} if calls else {}), **more}


def tool(name: str, required: list[str], **properties: Json) -> Json:
    parameters = {"type": "object", "properties": properties, "required": required}
    description = 'It\'s <a> & "é".\nMore 🙂'
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


QUESTION = {"role": "user", "content": 'Is <b> & é "fine"? {{ 1 + 1 }}'}
TOOL = {
    "type": "function",
    "function": {
        "name": "tide",
        "description": "Height at <port> & café\u2028\x7f\x01\n🙂",
        "parameters": {"type": "object", "properties": {"z": {"minimum": 1.0, "maximum": 2**64 - 1}, "a": {}}},
        "required": [],
    },
}
TIDE, CLOCK = call("tide", '{"port":"Bø","Hour":3}'), call("now", "")
HEIGHT, NOON = result("tide", "3"), result("now", "noon")
SYSTEM, WHY = {"role": "system", "content": " Be brief. Größe <b> & 你好\n"}, {"role": "user", "content": "Why?"}

# "single_calls" is the same history for a template that takes one call a turn.
REQUESTS: dict[str, Json] = {
    "question": {"messages": [QUESTION]},
    "finished": {"messages": [QUESTION, {"role": "assistant", "content": "Yes."}], "add_generation_prompt": False},
    "padded": {"messages": [{"role": "system", "content": " \x1f\u00a0Be brief.\r\n"}, {**QUESTION, "name": "first"}]},
    "continued": {
        "messages": [QUESTION, {"role": "assistant", "content": "Yes. Yes, \n"}],
        "add_generation_prompt": False,
        "continue_final_message": True,
    },
    "kwargs": {"messages": [QUESTION], "kwargs": {"enable_thinking": False, "builtin_tools": ["shell", "map", "web"]}},
    "reasoning": {
        "messages": [
            QUESTION,
            {"role": "assistant", "content": "<think>\nOld.\n</think>\n\nYes."},
            {"role": "user", "content": "Why?"},
            {"role": "assistant", "content": "Well,", "reasoning_content": "\nNew.\n"},
            {"role": "assistant", "content": "because."},
        ]
    },
    "one call": {
        "tools": [TOOL],
        "messages": [
            QUESTION,
            {"role": "assistant", "content": None, "tool_calls": [call("tide", '{"z":2.50,"a":["<é>",null]}')]},
            {"role": "tool", "tool_call_id": "00000tide", "content": '{"m": "1 < 2"}'},
        ],
    },
    "two calls": {
        "tools": [TOOL, TOOL],
        "messages": [QUESTION, says("Wait.", TIDE, CLOCK), HEIGHT, NOON],
        "single_calls": [QUESTION, says("Wait.", TIDE), HEIGHT, says("", CLOCK), NOON],
    },
    "results out of order": {
        "messages": [SYSTEM, QUESTION, says(None, TIDE, CLOCK), NOON, HEIGHT, says("Yes."), WHY],
        "single_calls": [SYSTEM, QUESTION, says("", TIDE), HEIGHT, says("", CLOCK), NOON, says("Yes."), WHY],
    },
}

STOP = {"type": "object", "properties": {"at": {"type": "number", "minimum": 0.5, "maximum": 2**64 - 1}}}
TOOL_SETS: dict[str, list[Json] | None] = {
    "no tools": None,
    "flat": [
        tool(
            "tide", ["port"], port={"type": "string", "description": "Où?"}, Hour={"type": "integer", "description": ""}
        ),
        tool("now", []),
    ],
    "nested": [
        tool(
            "plan",
            ["stops"],
            stops={"type": "array", "description": "Stops", "items": STOP},
            tags={"type": "array", "items": {"type": "string", "enum": ["a", "é"]}, "description": "Tags"},
            unit={"type": "string", "enum": ["m", "ft"], "default": "m", "description": "Unit"},
            deep={"type": "object", "description": "D", "properties": {"items": {"type": "boolean", "default": False}}},
        )
    ],
    "unions": [
        tool(
            "odd",
            [],
            a={"type": ["string", "null"], "description": "A", "default": None},
            b={"anyOf": [{"type": "integer"}, {"type": "null"}], "title": "B"},
            c={"oneOf": [{"type": "string"}, {"type": "array", "items": {"type": ["integer", "string"]}}]},
            d={"$ref": "#/$defs/D"},
            keys={"type": "array"},
            type={"type": "integer", "enum": [1, 2], "nullable": True},
        )
    ],
}
PLAN = call("plan", json.dumps({"stops": [{"at": 2.5}, {"at": 1e21}], "N": 'it\'s "<é>"\n', "deep": {"items": None}}))
THINKING = [QUESTION, says(None, TIDE, reasoning_content="Hm."), HEIGHT, says("", CLOCK, reasoning_content="So."), NOON]
ON = {"enable_thinking": True, "thinking": True, "reasoning_effort": "high", "thinking_budget": 2000}
MORE_REQUESTS: dict[str, Json] = {
    "turns": {"messages": [SYSTEM, QUESTION, says(" Yes. ", reasoning_content="\nHm é.\n"), WHY]},
    "nested arguments": {"messages": [QUESTION, says("Wait.", PLAN), result("plan", "é"), says("Done."), WHY]},
    "thinking between calls": {"messages": THINKING},
    "thinking on": {"messages": THINKING, "kwargs": ON},
    "variables": {
        "messages": [QUESTION],
        "kwargs": {"functions": "[]", "datetime": "now", "builtin_tools": ["python"]},
    },
    "documents": {"messages": [QUESTION], "kwargs": {"documents": [{"doc_id": 1, "title": "T", "text": "é"}]}},
}
# Every conversation with every set of tools.
WIDE_REQUESTS = {
    f"{name}, {kind}": {**request, "tools": tools}
    for name, request in (REQUESTS | MORE_REQUESTS).items()
    for kind, tools in TOOL_SETS.items()
}

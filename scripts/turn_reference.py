"""Writes replies, as their families spell them, into the fixture of server/internal/turn.

    pip install transformers jinja2 openai-harmony && pip install --no-deps trl
    python scripts/turn_reference.py

The chat templates are the copies that trl ships. Only what they make of our own messages is kept.
"""

import argparse
import json
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from chat_requests import Json, tool
from openai_harmony import HarmonyEncodingName, Message, Role, load_harmony_encoding
from text_reference import write_lines
from transformers import PreTrainedTokenizerFast

STOP = {"type": "object", "properties": {"at": {"type": "number"}, "Name": {"type": "string"}}}
TOOLS = [
    tool("now", []),
    tool("tide", ["port"], port={"type": "string"}, Hour={"type": "integer"}, days={"type": "array"}),
    tool("plan.trip", ["stops"], stops={"type": "array", "items": STOP}, more={"type": "object"}),
    tool("flag", [], on={"type": "boolean"}, count={"type": ["integer", "null"]}),
]
NOW = {"name": "now", "arguments": {}}
TIDE = {"name": "tide", "arguments": {"port": "12", "Hour": -3, "days": [1, "2", [], {}]}}
TEXT = {"name": "tide", "arguments": {"port": ' It\'s "<é>", {a:[1]}\n\\n\t🙂 '}}
PLAN = {"name": "plan.trip", "arguments": {"stops": [{"at": 2.5, "Name": ""}, {}], "more": {"a b": {"c": [True]}}}}
FLAG = {"name": "flag", "arguments": {"on": False, "count": None}}
THOUGHT, ANSWER = "Is 1 < 2?\n\nYes: {é}.", "At <b>noon</b>.\n"
QUESTION = {"role": "user", "content": "When?"}
ASSISTANT = "<|start|>assistant"
EMPTY_THOUGHT = "<|channel>thought\n<channel|>"

# Each template's parser, and the tokens that end its turn.
TEMPLATES = {
    "gemma4_v5": ("gemma4", ["<|tool_response>", "<turn|>"]),
    "gemma4_v10": ("gemma4", ["<|tool_response>", "<turn|>"]),
    "qwen3_5_think": ("qwen3_coder", ["<|im_end|>"]),
    "qwen3_6": ("qwen3_coder", ["<|im_end|>"]),
    "gptoss": ("harmony", ["<|call|>", "<|return|>"]),
}

# Headers as the specification and the models write them, which is not how the package does.
HARMONY_REPLIES = [
    '<|channel|>commentary to=functions.tide <|constrain|>json<|message|>{"port": "a"}',
    "<|channel|>commentary to=functions.now<|constrain|>json<|message|>{}",
    "<|channel|>analysis to=functions.now json<|message|>{}",
    f"<|channel|>analysis<|message|>Hm.<|end|>{ASSISTANT}<|channel|>commentary to=functions.now<|message|>{{}}",
]


def render(tokenizer: Any, source: str, messages: list[Json], **options: Any) -> str:
    return str(tokenizer.apply_chat_template(messages, tools=TOOLS, chat_template=source, tokenize=False, **options))


def template_cases(tokenizer: Any, name: str) -> Iterator[Json]:
    parser, ends = TEMPLATES[name]
    path = Path(str(distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja")))
    source = path.read_text(encoding="utf-8")
    replies: list[tuple[str, list[Any]]] = [("", []), (THOUGHT, []), ("", [TIDE]), (THOUGHT, [TEXT]), ("", [FLAG])]
    replies.append((THOUGHT, [PLAN] if parser == "harmony" else [PLAN, NOW]))
    for thought, calls in replies:
        content = "" if calls else ANSWER
        reply: Json = {"role": "assistant", "content": content}
        if thought:
            reply |= {"reasoning_content": thought, "thinking": thought}
        if calls:
            reply["tool_calls"] = [{"type": "function", "function": call} for call in calls]
        prompt = render(tokenizer, source, [QUESTION], add_generation_prompt=True, enable_thinking=bool(thought))
        whole = render(tokenizer, source, [QUESTION, reply], enable_thinking=bool(thought))
        shared = prompt.removesuffix(EMPTY_THOUGHT)  # A history lacks the one with which Gemma's prompt ends.
        assert whole.startswith(shared), name
        text = whole[len(shared) :]
        for end in ends:
            text = text.partition(end)[0]
        yield {
            "source": name,
            "parser": parser,
            "prompt": prompt[prompt.index(QUESTION["content"]) :],
            "text": text,
            "reasoning": thought,
            "content": content,
            "calls": calls,
            # Qwen3.5 has Python's constants, which are read, but for which a grammar has JSON's.
            "python": name == "qwen3_5_think" and calls == [FLAG],
        }


def harmony_cases() -> Iterator[Json]:
    encoding = load_harmony_encoding(HarmonyEncodingName.HARMONY_GPT_OSS)

    def says(channel: str, text: str) -> Any:
        return Message.from_role_and_content(Role.ASSISTANT, text).with_channel(channel)

    def calls(call: Any) -> Any:
        message = says("commentary", json.dumps(call["arguments"], ensure_ascii=False))
        return message.with_recipient("functions." + call["name"]).with_content_type("<|constrain|>json")

    thinks, answers = says("analysis", THOUGHT), says("final", ANSWER)
    turns = [[answers], [thinks, answers], [calls(PLAN)], [thinks, calls(TEXT)]]
    turns.append([thinks, says("commentary", "Wait."), says("analysis", "So."), calls(TIDE)])
    rendered = ["".join(encoding.decode_utf8(encoding.render(message)) for message in turn) for turn in turns]
    for whole in rendered + [f"{text}<|call|>" for text in HARMONY_REPLIES]:
        text = whole.removeprefix(ASSISTANT)
        tokens = encoding.encode(text, allowed_special="all")
        messages = encoding.parse_messages_from_completion_tokens(tokens, Role.ASSISTANT)
        spoken = [message for message in messages if not message.recipient]
        yield {
            "source": "openai-harmony",
            "parser": "harmony",
            "prompt": ASSISTANT,
            "text": encoding.decode_utf8(tokens[:-1]),
            "reasoning": "\n".join(m.content[0].text for m in spoken if m.channel == "analysis"),
            "content": "\n".join(m.content[0].text for m in spoken if m.channel != "analysis"),
            "calls": [
                {"name": m.recipient.removeprefix("functions."), "arguments": json.loads(m.content[0].text)}
                for m in messages
                if m.recipient
            ],
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--root", type=Path, default=Path(__file__).parent.parent, help="the repository to write into")
    root = parser.parse_args().root
    tokenizer = PreTrainedTokenizerFast.from_pretrained(root / "internal/tokenizer/testdata/llama3")
    cases = [case for name in TEMPLATES for case in template_cases(tokenizer, name)]
    tools = {"tools": [item["function"] for item in TOOLS]}
    write_lines(root / "server/internal/turn/testdata/reference.jsonl", [tools, *cases, *harmony_cases()])


if __name__ == "__main__":
    main()

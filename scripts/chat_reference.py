"""Writes the prompts that transformers gives into the fixture of internal/chat.

    python scripts/chat_reference.py

To compare other templates, put them in internal/chat/testdata of a copy of the repository, and run the Go tests there:

    python scripts/chat_reference.py --root COPY --wide
"""

import argparse
import copy
import json
import re
from datetime import datetime
from pathlib import Path
from typing import Any
from unittest import mock

from chat_requests import REQUESTS, WIDE_REQUESTS, Json
from chat_snippets import SNIPPETS, VALUES
from huggingface_hub import snapshot_download
from text_reference import SMOLLM, write_lines
from transformers import PreTrainedTokenizerFast

NOW = datetime(2031, 3, 7, 15, 4, 9)


def for_transformers(message: Json) -> Json:
    """Converts a message of the OpenAI API as vLLM does."""
    message = copy.deepcopy(message)
    if "reasoning_content" in message:
        message["reasoning"] = message["reasoning_content"]
    for item in message.get("tool_calls", []):
        item["function"]["arguments"] = json.loads(item["function"]["arguments"] or "{}")
    return message


def render(reference: Any, source: str | None, request: Json) -> Json:
    """Takes the first form of the history that the template accepts: as given, without nulls, or in single calls."""
    request = {"add_generation_prompt": True, **request}
    without_nulls = [{**message, "content": message["content"] or ""} for message in request["messages"]]
    for messages in (request["messages"], without_nulls, request.pop("single_calls", without_nulls)):
        try:
            with mock.patch("transformers.utils.chat_template_utils.datetime", now=lambda: NOW):
                prompt = reference.apply_chat_template(
                    [for_transformers(message) for message in messages],
                    tools=request.get("tools"),
                    chat_template=source,
                    add_generation_prompt=request["add_generation_prompt"],
                    continue_final_message=request.get("continue_final_message", False),
                    tokenize=False,
                    **request.get("kwargs", {}),
                )
            return {**request, "prompt": prompt}
        except Exception as error:
            failure = str(error)
    return {**request, "error": failure}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--root", type=Path, default=Path(__file__).parent.parent, help="the repository to write into")
    parser.add_argument("--wide", action="store_true", help="more conversations, less those that transformers refuses")
    args = parser.parse_args()
    folder = args.root / "internal/chat/testdata"
    real = PreTrainedTokenizerFast.from_pretrained(snapshot_download(SMOLLM, allow_patterns=["*.json"]))
    ours = PreTrainedTokenizerFast.from_pretrained(args.root / "internal/tokenizer/testdata/llama3")

    cases = [{"name": name, "model": SMOLLM, **render(real, None, request)} for name, request in REQUESTS.items()]
    for path in sorted(folder.glob("*.jinja")):
        source = path.read_text(encoding="utf-8")
        for name, request in (WIDE_REQUESTS if args.wide else REQUESTS).items():
            case = {"name": name, "file": path.name, **render(ours, source, request)}
            if "prompt" in case or not args.wide:
                cases.append(case)
    for source in SNIPPETS:
        variables = {name: value for name, value in VALUES.items() if re.search(rf"\b{name}\b", source)}
        request = {"messages": [{"role": "user", "content": ""}], "kwargs": variables}
        cases.append({"name": "snippet", "source": source, **render(ours, source, request)})
    write_lines(folder / "reference.jsonl", cases)


if __name__ == "__main__":
    main()

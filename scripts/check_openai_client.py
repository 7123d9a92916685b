"""Runs the official OpenAI client for Python against a real model: python scripts/check_openai_client.py bin/hunch"""

import json
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY = "secret"
TEMPLATE = Path(__file__).parent.parent / "server/testdata/smollm2_tools.jinja"


@contextmanager
def serve(program: str) -> Iterator[str]:
    flags = ["--port=0", "--device=cpu", "--max-model-len=512", "--max-num-seqs=4", f"--api-key={KEY}"]
    flags += ["--speculative-model=ngram", "--tool-call-parser=llama3_json", f"--chat-template={TEMPLATE}"]
    with subprocess.Popen([program, MODEL, *flags], stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        try:
            for line in server.stderr:
                if '"message":"serving"' in line:
                    threading.Thread(target=server.stderr.read, daemon=True).start()
                    yield json.loads(line)["url"] + "/v1"
                    return
                print(line, end="")
            sys.exit("the server did not start")
        finally:
            server.terminate()
            server.wait()


def expect(what: str, got: object, want: object) -> None:
    if got != want:
        sys.exit(f"{what}: got {got!r}, want {want!r}")
    print("ok:", what)


def ask(client: openai.OpenAI, **request: Any) -> tuple[Any, Any]:
    """Returns the reply to a request, whole and as the client joins it from a stream."""
    request = {"model": MODEL, "temperature": 0, "max_completion_tokens": 40, **request}
    chunks = ChatCompletionStreamState()
    for chunk in client.chat.completions.create(stream=True, stream_options={"include_usage": True}, **request):
        chunks.handle_chunk(chunk)
    return client.chat.completions.create(**request), chunks.current_completion_snapshot


def check_text(client: openai.OpenAI) -> None:
    expect("models", [model.id for model in client.models.list()], [MODEL])
    # The text and the counts are those of transformers.
    question = {"role": "user", "content": "What is the capital of France? Answer in one sentence."}
    for reply in ask(client, messages=[question], logprobs=True):
        choice = reply.choices[0]
        expect("chat", (choice.message.content, choice.finish_reason), ("The capital of France is Paris.", "stop"))
        expect("usage", (reply.usage.prompt_tokens, reply.usage.completion_tokens), (42, 8))
        expect("logprobs", [position.token for position in choice.logprobs.content][-3:], [" Paris", ".", "<|im_end|>"])
    completion = client.completions.create(model=MODEL, prompt=["1 2 3 4", "a b c d"], max_tokens=2, n=2, echo=True)
    expect("completions", [choice.text[:7] for choice in completion.choices], ["1 2 3 4"] * 2 + ["a b c d"] * 2)


def check_tools(client: openai.OpenAI) -> None:
    tools = [{"type": "function", "function": {"name": "get_tide", "parameters": {"type": "object"}}}]
    messages: list[Any] = []
    for port in ("Dover", "Oslo"):  # A model this small calls a tool only by example.
        function = {"name": "get_tide", "arguments": json.dumps({"port": port})}
        messages.append({"role": "user", "content": f"Get the tide in {port}."})
        messages.append({"role": "assistant", "tool_calls": [{"id": port, "type": "function", "function": function}]})
    messages.append({"role": "user", "content": "Get the tide in Lisbon."})
    for reply in ask(client, messages=messages, tools=tools):
        choice = reply.choices[0]
        expect("finish", choice.finish_reason, "tool_calls")
        call = choice.message.tool_calls[0]
        expect("call", (call.function.name, json.loads(call.function.arguments)), ("get_tide", {"port": "Lisbon"}))
    whole, _ = ask(client, messages=messages, tools=tools)
    asked = whole.choices[0].message
    messages += [asked, {"role": "tool", "tool_call_id": asked.tool_calls[0].id, "content": "The tide is high."}]
    answer, _ = ask(client, messages=messages, tools=tools, tool_choice="none")
    expect("the result reaches the prompt", answer.usage.prompt_tokens > whole.usage.total_tokens, True)


def check_errors(client: openai.OpenAI) -> None:
    cases: list[tuple[openai.OpenAI, dict[str, Any], type[openai.APIStatusError], str | None]] = [
        (client, {"top_p": 0}, openai.BadRequestError, "top_p"),
        (client, {"max_tokens": 512, "stream": True}, openai.BadRequestError, "max_tokens"),
        (client, {"model": "other"}, openai.NotFoundError, "model"),
        (client.with_options(api_key="wrong"), {}, openai.AuthenticationError, None),
    ]
    for caller, changes, kind, param in cases:
        try:
            caller.completions.create(**{"model": MODEL, "prompt": "a", **changes})
        except kind as error:
            expect(kind.__name__, error.param, param)
        else:
            sys.exit(f"{changes} was not refused")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with serve(sys.argv[1]) as url:
        client = openai.OpenAI(base_url=url, api_key=KEY, max_retries=0)
        check_text(client)
        check_tools(client)
        check_errors(client)


if __name__ == "__main__":
    main()

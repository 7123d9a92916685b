"""Runs the official OpenAI client for Python against a real model: python scripts/check_openai_client.py bin/hunch"""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import openai
import pydantic
from openai.lib.streaming.chat import ChatCompletionStreamState
from servers import HOST, running

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY = "secret"
PATIENCE_SECONDS = 900  # the model may have to be downloaded
TEMPLATE = Path(__file__).parent.parent / "server/testdata/smollm2_tools.jinja"


@contextmanager
def serve(program: str) -> Iterator[str]:
    flags = ["--device=cpu", "--max-model-len=512", "--max-num-seqs=4", f"--api-key={KEY}"]
    flags += ["--speculative-model=ngram", "--tool-call-parser=llama3_json", f"--chat-template={TEMPLATE}"]
    with running([program, "serve", MODEL, *flags], PATIENCE_SECONDS) as server:
        yield f"http://{HOST}:{server.port}/v1"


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


class Capital(pydantic.BaseModel):
    city: Literal["Lisbon", "Oslo", "Paris"]
    letters: int = pydantic.Field(ge=1, le=20)


def check_parsing(client: openai.OpenAI) -> None:
    question = {"role": "user", "content": "What is the capital of France?"}
    request: dict[str, Any] = {"model": MODEL, "messages": [question], "temperature": 0, "max_completion_tokens": 80}
    tool = openai.pydantic_function_tool(Capital)
    for changes in ({"response_format": Capital}, {"tools": [tool], "tool_choice": "required"}):
        with client.chat.completions.stream(**request, **changes) as stream:
            streamed = stream.get_final_completion()
        for reply in (client.chat.completions.parse(**request, **changes), streamed):
            message = reply.choices[0].message
            parsed = message.tool_calls[0].function.parsed_arguments if message.tool_calls else message.parsed
            expect("a typed object", isinstance(parsed, Capital) and parsed.city, "Paris")


def check_completions(client: openai.OpenAI, lenient: openai.OpenAI) -> None:
    request: dict[str, Any] = {"model": MODEL, "prompt": "é😀 1 2 3", "max_tokens": 3, "temperature": 0, "logprobs": 1}
    client.completions.create(**request)
    # The client's types lack two nulls that vLLM sends too: the finish reason before a stream's end, and the
    # scores of a prompt's first token. With those filled in, all the rest must pass.
    text = ""
    tokens: list[str] = []
    offsets: list[int] = []
    for chunk in lenient.completions.create(**request, echo=True, stream=True):
        fields: Any = chunk.to_dict()
        choice, scores = fields["choices"][0], fields["choices"][0]["logprobs"]
        if not tokens:
            scores["token_logprobs"][0], scores["top_logprobs"][0] = 0.0, {}
        choice["finish_reason"] = choice["finish_reason"] or "stop"
        openai.types.Completion.model_validate(fields, strict=True)
        text, tokens, offsets = text + choice["text"], tokens + scores["tokens"], offsets + scores["text_offset"]
    expect("offsets", [text[start:end] for start, end in zip(offsets, [*offsets[1:], None], strict=True)], tokens)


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
        client = openai.OpenAI(base_url=url, api_key=KEY, max_retries=0, _strict_response_validation=True)
        check_text(client)
        check_tools(client)
        check_parsing(client)
        check_completions(client, openai.OpenAI(base_url=url, api_key=KEY, max_retries=0))
        check_errors(client)


if __name__ == "__main__":
    main()

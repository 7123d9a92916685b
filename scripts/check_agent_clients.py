"""Has the official clients for Python call a tool on each route, and validate every reply and event strictly.

The server at the URL must have the scripted model of server/agent_test.go: go test -tags python ./server -run Python
"""

import json
import sys
from typing import Any

import anthropic
import openai

MODEL, KEY = "agent", "secret"
QUESTION = {"role": "user", "content": "When is high tide in Dover?"}
SCHEMA = {"type": "object", "properties": {"port": {"type": "string"}}}
THOUGHT, PREFACE, CALL = "Look it up.", "One moment.", ("get_tide", {"port": "Dover"})
RESULT, ANSWER = "at noon", "High tide is at twelve."


def expect(what: str, got: object, want: object) -> None:
    if got != want:
        sys.exit(f"{what}: got {got!r}, want {want!r}")


def expect_cached(first_prompt: int, cached: int) -> None:
    expect(f"{cached} cached tokens cover a prompt of {first_prompt}", cached >= first_prompt - 16 > 0, True)


def check_chat(client: Any, streamed: bool) -> None:
    def ask() -> Any:
        tools = [{"type": "function", "function": {"name": "get_tide", "parameters": SCHEMA}}]
        request = {"model": MODEL, "messages": history, "tools": tools}
        if not streamed:
            return client.chat.completions.create(**request)
        with client.chat.completions.stream(stream_options={"include_usage": True}, **request) as stream:
            return stream.get_final_completion()

    history: list[Any] = [QUESTION]
    first = ask()
    said = first.choices[0].message
    call = said.tool_calls[0]
    expect("chat", (said.content, (call.function.name, json.loads(call.function.arguments))), (PREFACE, CALL))
    history += [said, {"role": "tool", "tool_call_id": call.id, "content": RESULT}]
    second = ask()
    expect("chat's answer", second.choices[0].message.content, ANSWER)
    expect_cached(first.usage.prompt_tokens, second.usage.prompt_tokens_details.cached_tokens)


def check_responses(client: Any, streamed: bool) -> None:
    def ask() -> Any:
        tools = [{"type": "function", "name": "get_tide", "parameters": SCHEMA}]
        request = {"model": MODEL, "input": history, "tools": tools}
        if not streamed:
            return client.responses.create(**request)
        with client.responses.stream(**request) as stream:
            return stream.get_final_response()

    history: list[Any] = [QUESTION]
    first = ask()
    thought, _, call = first.output
    got = thought.content[0].text, first.output_text, (call.name, json.loads(call.arguments))
    expect("response", got, (THOUGHT, PREFACE, CALL))
    history += [*first.output, {"type": "function_call_output", "call_id": call.call_id, "output": RESULT}]
    second = ask()
    expect("response's answer", second.output_text, ANSWER)
    expect_cached(first.usage.input_tokens, second.usage.input_tokens_details.cached_tokens)


def check_messages(client: Any, streamed: bool) -> None:
    def ask() -> Any:
        if not streamed:
            return client.messages.create(max_tokens=100, **request)
        with client.messages.stream(max_tokens=100, **request) as stream:
            return stream.get_final_message()

    history: list[Any] = [QUESTION]
    request = {"model": MODEL, "messages": history, "tools": [{"name": "get_tide", "input_schema": SCHEMA}]}
    first, prompt = ask(), client.messages.count_tokens(**request).input_tokens
    thought, said, call = first.content
    expect("message", (thought.thinking, said.text, (call.name, call.input)), (THOUGHT, PREFACE, CALL))
    expect("count", first.usage.input_tokens + first.usage.cache_read_input_tokens, prompt)
    result = {"type": "tool_result", "tool_use_id": call.id, "content": RESULT}
    history += [{"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}]
    second = ask()
    expect("message's answer", (second.content[0].text, second.stop_reason), (ANSWER, "end_turn"))
    expect_cached(prompt, second.usage.cache_read_input_tokens)


def check_other_responses(client: Any) -> None:
    """Covers the events of a custom tool, and those of an output that is cut short."""
    tools = [{"type": "custom", "name": "get_tide"}]
    for limit, last in ((100, "response.completed"), (2, "response.incomplete")):
        stream = client.responses.create(model=MODEL, input="Q", tools=tools, max_output_tokens=limit, stream=True)
        expect("last event", list(stream)[-1].type, last)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    settings: dict[str, Any] = {"api_key": KEY, "max_retries": 0, "_strict_response_validation": True}
    openais = openai.OpenAI(base_url=sys.argv[1] + "/v1", **settings)
    anthropics = anthropic.Anthropic(base_url=sys.argv[1], **settings)
    for streamed in (True, False):
        check_chat(openais, streamed)
        check_responses(openais, streamed)
        check_messages(anthropics, streamed)
    check_other_responses(openais)
    expect("model", openais.models.retrieve(MODEL).id, MODEL)


if __name__ == "__main__":
    main()

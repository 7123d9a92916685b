#!/usr/bin/env python3
"""Measures what speculation gains on real text, against a running Hunch server on loopback.

Each prompt is sent alone, with and without drafts in turn, so that a change in the machine's speed meets both alike.
One line of JSON is printed for each kind of prompt.

    measure_speculation.py --rounds 3 --kinds chat edit

gain is the ratio of output tokens over wall time, prompts included, and decode_gain that of tokens over the time from
the first token to the last. Both are means over the rounds, and gain_error is the standard error of gain.

If a text of the first round differs with drafts, all prompts are sent once more, untimed. For each pair that then
differs, parting_margins has the log-probability by which the plain token led the other one where they part.
"""

import argparse
import http.client
import json
import statistics
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"
ALTERNATIVES = 5
CONNECTION_ERRORS = (OSError, http.client.HTTPException)


class ServerError(Exception):
    """The server answered, but not as asked."""


@dataclass(frozen=True)
class Timing:
    """One complete reply; times are seconds from sending the request."""

    first_token: float
    last_token: float
    tokens: int


def get(port: int, path: str) -> str:
    with closing(http.client.HTTPConnection(HOST, port, timeout=5)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        if response.status != 200:
            raise ServerError(f"GET {path}: status {response.status}")
        return response.read().decode()


def wait_until_healthy(port: int, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while True:
        try:
            get(port, "/health")
            return
        except (ServerError, *CONNECTION_ERRORS) as error:
            if time.monotonic() > deadline:
                sys.exit(
                    f"port {port} was not healthy within {seconds:g} s ({error}): start the server or raise --wait"
                )
            time.sleep(0.2)


def read_metrics(port: int) -> dict[str, float]:
    """Returns each series of /metrics, summed over its labels."""
    totals: dict[str, float] = {}
    for line in get(port, "/metrics").splitlines():
        if line and not line.startswith("#"):
            series, value = line.rsplit(" ", 1)
            name = series.partition("{")[0]
            totals[name] = totals.get(name, 0.0) + float(value)
    return totals


@dataclass(frozen=True)
class Reply:
    text: str
    timing: Timing


def stream(args: argparse.Namespace, prompt: str, speculate: bool, **fields: object) -> Iterator[dict[str, Any]]:
    """Yields the chunks of a greedy reply."""
    request = {
        "messages": [{"role": "user", "content": prompt}],
        "max_tokens": args.max_tokens,
        "temperature": 0,
        "num_speculative_tokens": None if speculate else 0,
        # Each prompt comes several times, and must be read anew.
        "cache_salt": uuid.uuid4().hex,
        "stream": True,
        **fields,
    }
    with closing(http.client.HTTPConnection(HOST, args.port, timeout=300)) as connection:
        connection.request("POST", "/v1/chat/completions", json.dumps(request), {"Content-Type": "application/json"})
        response = connection.getresponse()
        if response.status != 200:
            raise ServerError(f"status {response.status}: {response.read().decode().strip()}")
        for line in response:
            if line.startswith(b"data: {"):
                chunk = json.loads(line.removeprefix(b"data: "))
                if "error" in chunk:
                    raise ServerError(chunk["error"]["message"])
                yield chunk


def chat(args: argparse.Namespace, prompt: str, speculate: bool) -> Reply:
    text, tokens = "", 0
    arrivals: list[float] = []
    start = time.perf_counter()
    for chunk in stream(args, prompt, speculate, stream_options={"include_usage": True}):
        if not chunk["choices"]:
            tokens = chunk["usage"]["completion_tokens"]
        elif (choice := chunk["choices"][0])["delta"].get("content") or choice["finish_reason"]:
            arrivals.append(time.perf_counter() - start)
            text += choice["delta"].get("content") or ""
    return Reply(text, Timing(arrivals[0], arrivals[-1], tokens))


def ranked_tokens(args: argparse.Namespace, prompt: str, speculate: bool) -> list[dict[str, Any]]:
    """Returns a reply's tokens, each with its likeliest alternatives."""
    chunks = stream(args, prompt, speculate, logprobs=True, top_logprobs=ALTERNATIVES)
    return [token for chunk in chunks if (ranks := chunk["choices"][0].get("logprobs")) for token in ranks["content"]]


def parting_margins(args: argparse.Namespace, prompts: list[str]) -> list[float | None]:
    """A margin is None if the other token is not even among the plain one's alternatives."""
    margins: list[float | None] = []
    for prompt in prompts:
        for plain, drafted in zip(ranked_tokens(args, prompt, False), ranked_tokens(args, prompt, True), strict=False):
            if plain["bytes"] != drafted["bytes"]:
                other = [token["logprob"] for token in plain["top_logprobs"] if token["bytes"] == drafted["bytes"]]
                margins.append(round(plain["logprob"] - other[0], 4) if other else None)
                break
    return margins


def speeds(rounds: list[list[Reply]], seconds: Callable[[Timing], float]) -> list[float]:
    """Returns the tokens a second of each round."""
    return [sum(r.timing.tokens for r in replies) / sum(seconds(r.timing) for r in replies) for replies in rounds]


def measure(args: argparse.Namespace, prompts: list[str]) -> dict[str, object]:
    before = read_metrics(args.port)
    replies: dict[bool, list[list[Reply]]] = {s: [[] for _ in range(args.rounds)] for s in (False, True)}
    for round_number in range(args.rounds):
        for i, prompt in enumerate(prompts):
            for speculate in (False, True) if (round_number + i) % 2 else (True, False):
                replies[speculate][round_number].append(chat(args, prompt, speculate))
    plain, drafted = (speeds(replies[s], lambda t: t.last_token) for s in (False, True))
    decode_plain, decode_drafted = (speeds(replies[s], lambda t: t.last_token - t.first_token) for s in (False, True))
    gains = [a / b for a, b in zip(drafted, plain, strict=True)]
    after = read_metrics(args.port)
    drafts, accepted = (
        after[name] - before[name]
        for name in ("vllm:spec_decode_num_drafts_total", "vllm:spec_decode_num_accepted_tokens_total")
    )
    differing = sum(a.text != b.text for a, b in zip(replies[False][0], replies[True][0], strict=True))
    return {
        "plain_tokens_per_s": round(statistics.mean(plain), 2),
        "tokens_per_s": round(statistics.mean(drafted), 2),
        "gain": round(statistics.mean(gains), 3),
        "gain_error": round(statistics.stdev(gains) / args.rounds**0.5, 3) if args.rounds > 1 else None,
        "decode_gain": round(statistics.mean(a / b for a, b in zip(decode_drafted, decode_plain, strict=True)), 3),
        "output_tokens": sum(reply.timing.tokens for reply in replies[True][0]),
        "texts_differing": differing,
        "parting_margins": parting_margins(args, prompts) if differing else [],
        "acceptance_length": round(1 + accepted / drafts, 3) if drafts else None,
        "dummy_weights": bool(after["hunch_dummy_weights"]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=8000, help="the server's port (default 8000)")
    parser.add_argument(
        "--prompts",
        type=Path,
        default=Path(__file__).with_name("speculation_prompts.json"),
        help="a JSON object with a list of prompts for each kind",
    )
    parser.add_argument("--kinds", nargs="+", help="the kinds to send (default all)")
    parser.add_argument("--rounds", type=int, default=1, help="times to send each prompt each way (default 1)")
    parser.add_argument("--max-tokens", type=int, default=160, help="most tokens in a reply (default 160)")
    parser.add_argument("--wait", type=float, default=300, help="seconds to wait for /health (default 300)")
    args = parser.parse_args()
    kinds: dict[str, list[str]] = json.loads(args.prompts.read_text(encoding="utf-8"))
    if args.rounds < 1 or not set(args.kinds or ()) <= kinds.keys():
        parser.error(f"--rounds must be at least 1, and --kinds among {', '.join(kinds)}")

    wait_until_healthy(args.port, args.wait)
    for kind in args.kinds or kinds:
        try:
            print(json.dumps({"kind": kind, **measure(args, kinds[kind])}), flush=True)
        except ServerError as error:
            sys.exit(f"{kind}: {error}")


if __name__ == "__main__":
    main()

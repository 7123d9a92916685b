#!/usr/bin/env python3
"""Measures a running Hunch server on loopback and prints one line of JSON.

Prompts are distinct random token ids, and every request ignores end tokens, so the lengths are exact.

    measure_serving.py --concurrency 1 --requests 8 --input-len 1024 --output-len 512
    measure_serving.py --concurrency 100 --requests 100 --input-len 1024 --output-len 128

stream_tokens_per_s is 1 / mean TPOT, where TPOT is (latency - TTFT) / (output tokens - 1).
output_tokens_per_s is output tokens over wall time. Failed requests enter neither, and make the exit status 1.
"""

import argparse
import http.client
import json
import random
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

HOST = "127.0.0.1"
CONNECTION_ERRORS = (OSError, http.client.HTTPException)


class ServerError(Exception):
    """The server answered, but not as asked."""


@dataclass(frozen=True)
class Timing:
    """One complete reply; times are seconds from sending the request."""

    first_token: float
    last_token: float
    tokens: int

    @property
    def tpot(self) -> float:
        return (self.last_token - self.first_token) / (self.tokens - 1)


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


def stream(args: argparse.Namespace, prompt: list[int], output_len: int) -> Timing:
    request = {
        "prompt": prompt,
        "max_tokens": output_len,
        "temperature": args.temperature,
        # Given even when neutral, so that a checkpoint's own sampling defaults play no part.
        "top_p": args.top_p,
        "top_k": 0,
        "ignore_eos": True,
        "num_speculative_tokens": args.speculative_tokens,
        "return_token_ids": True,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    body = json.dumps(request).encode()
    arrivals: list[float] = []
    received, counted = 0, None
    with closing(http.client.HTTPConnection(HOST, args.port, timeout=args.timeout)) as connection:
        start = time.perf_counter()
        connection.request("POST", "/v1/completions", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        if response.status != 200:
            raise ServerError(f"status {response.status}: {response.read().decode().strip()}")
        for line in response:
            if not line.startswith(b"data: {"):
                continue
            chunk = json.loads(line.removeprefix(b"data: "))
            if "error" in chunk:
                raise ServerError(chunk["error"]["message"])
            if not chunk["choices"]:
                counted = chunk["usage"]["completion_tokens"]
            elif ids := chunk["choices"][0].get("token_ids"):
                arrivals.append(time.perf_counter() - start)
                received += len(ids)
    if not received == counted == output_len:
        raise ServerError(f"asked for {output_len} tokens, received {received}, usage says {counted}")
    return Timing(arrivals[0], arrivals[-1], received)


def attempt(args: argparse.Namespace, prompt: list[int], output_len: int) -> Timing | str:
    """Returns the timing, or why the request failed."""
    try:
        return stream(args, prompt, output_len)
    except (ServerError, *CONNECTION_ERRORS) as error:
        return f"{type(error).__name__}: {error}"


def speed(timings: list[Timing], wall: float) -> dict[str, float | None]:
    if not timings:
        return {}
    tpot = statistics.fmean(t.tpot for t in timings)
    return {
        "stream_tokens_per_s": round(1 / tpot, 2) if tpot else None,
        "output_tokens_per_s": round(sum(t.tokens for t in timings) / wall, 2),
        "mean_ttft_ms": round(1000 * statistics.fmean(t.first_token for t in timings), 1),
        "max_ttft_ms": round(1000 * max(t.first_token for t in timings), 1),
    }


def engine_figures(before: dict[str, float], after: dict[str, float]) -> dict[str, object]:
    def added(name: str) -> float:
        return after[name] - before[name]

    drafts = added("vllm:spec_decode_num_drafts_total")
    accepted = added("vllm:spec_decode_num_accepted_tokens_total")
    return {
        "acceptance_length": round(1 + accepted / drafts, 3) if drafts else None,
        "preemptions": int(added("vllm:num_preemptions_total")),
        "dummy_weights": bool(after["hunch_dummy_weights"]),
        "synthetic_acceptance": after.get("hunch_synthetic_acceptance"),
    }


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for flag, kind, default, meaning in [
        ("--port", int, 8000, "the server's port"),
        ("--concurrency", int, 1, "requests in flight"),
        ("--requests", int, 8, "requests in all"),
        ("--input-len", int, 1024, "tokens in each prompt"),
        ("--output-len", int, 512, "tokens in each reply"),
        ("--temperature", float, 0.0, "0 is greedy"),
        ("--top-p", float, 1.0, "1 is off"),
        ("--speculative-tokens", int, None, "lowers the longest draft; 0 turns speculation off"),
        ("--seed", int, None, "seed of the prompts; a server that has seen them may have them cached"),
        ("--vocab-size", int, 32000, "prompts draw ids below this"),
        ("--warmup", int, 1, "short untimed requests to send first"),
        ("--wait", float, 300.0, "seconds to wait for /health"),
        ("--timeout", float, 300.0, "seconds of silence after which a request fails"),
    ]:
        parser.add_argument(flag, type=kind, default=default, help=f"{meaning} (default {default})")
    args = parser.parse_args()
    if min(args.concurrency, args.requests, args.input_len, args.vocab_size) < 1 or args.output_len < 2:
        parser.error("--concurrency, --requests, --input-len and --vocab-size must be at least 1, --output-len 2")
    return args


def main() -> int:
    args = parse_arguments()
    generator = random.Random(args.seed)

    def new_prompt() -> list[int]:
        return generator.choices(range(args.vocab_size), k=args.input_len)

    prompts = [new_prompt() for _ in range(args.requests)]
    wait_until_healthy(args.port, args.wait)
    for _ in range(args.warmup):
        if isinstance(failure := attempt(args, new_prompt(), min(8, args.output_len)), str):
            sys.exit(f"warm-up failed: {failure}")

    before = read_metrics(args.port)
    start = time.perf_counter()
    with ThreadPoolExecutor(args.concurrency) as pool:
        outcomes = list(pool.map(lambda prompt: attempt(args, prompt, args.output_len), prompts))
    wall = time.perf_counter() - start

    timings = [outcome for outcome in outcomes if isinstance(outcome, Timing)]
    failures = [outcome for outcome in outcomes if isinstance(outcome, str)]
    result: dict[str, object] = {
        **{name: getattr(args, name) for name in ("concurrency", "input_len", "output_len", "temperature", "top_p")},
        "speculative_tokens": args.speculative_tokens,
        "completed": len(timings),
        "failed": len(failures),
        "wall_s": round(wall, 2),
        **speed(timings, wall),
    }
    try:
        result |= engine_figures(before, read_metrics(args.port))
    except (ServerError, *CONNECTION_ERRORS) as error:
        failures.append(f"/metrics after the run: {error}")
    print(json.dumps(result), flush=True)
    for failure in sorted(set(failures)):
        print(f"{failures.count(failure)} x {failure}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

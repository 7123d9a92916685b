#!/usr/bin/env python3
"""Measures what a JSON Schema costs and what its drafts gain, against a running Hunch server on loopback.

    measure_structured.py --streams 1 32

The same greedy chats are sent in three ways, in turn: held to a nested schema without drafts, as free text of the same
lengths without drafts, and held to the schema with drafts. One line of JSON is printed for each number of streams. It
has output tokens a second for each way, prompts included, as medians over the rounds, and the tokens that a step with
the schema and drafts gave.
"""

import argparse
import json
import statistics
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from typing import Any

Json = dict[str, Any]
TEXT: Json = {"type": "string", "maxLength": 60}
COUNT: Json = {"type": "integer", "minimum": 0, "maximum": 9999}


def record(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


ORDER = record(
    order_id=COUNT,
    customer=record(full_name=TEXT, email_address=TEXT, address=record(street=TEXT, city=TEXT, postal_code=TEXT)),
    items={
        "type": "array",
        "minItems": 2,
        "maxItems": 4,
        "items": record(product_name=TEXT, quantity=COUNT, unit_price=COUNT, gift_wrapped={"type": "boolean"}),
    },
    status={"enum": ["pending", "shipped", "delivered"]},
)
SHOPS = ["garden", "book", "bicycle", "music", "kitchen", "camping", "toy", "tea"]
COUNTRIES = ["Canada", "Ireland", "India", "Australia", "Kenya", "Spain", "Japan", "Brazil"]
HELD: Json = {"response_format": {"type": "json_schema", "json_schema": {"name": "order", "schema": ORDER}}}
UNDRAFTED: Json = {"num_speculative_tokens": 0}


def chat(url: str, number: int, fields: Json) -> int:
    """Returns the number of output tokens."""
    shop, country = SHOPS[number % len(SHOPS)], COUNTRIES[number // len(SHOPS) % len(COUNTRIES)]
    prompt = f"Invent an order from a {shop} shop in {country}, with a customer, items and a status. Answer in JSON."
    body = {"messages": [{"role": "user", "content": prompt}], "temperature": 0, "max_tokens": 512} | fields
    request = urllib.request.Request(
        f"{url}/v1/chat/completions", json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    with urllib.request.urlopen(request) as response:
        return int(json.load(response)["usage"]["completion_tokens"])


def send(url: str, streams: int, fields: list[Json]) -> tuple[list[int], float]:
    """Returns each chat's output tokens, and all of them over the time taken."""
    began = time.perf_counter()
    with ThreadPoolExecutor(streams) as pool:
        lengths = list(pool.map(lambda number: chat(url, number, fields[number]), range(len(fields))))
    return lengths, sum(lengths) / (time.perf_counter() - began)


def accepted_tokens(url: str) -> float:
    with urllib.request.urlopen(f"{url}/metrics") as response:
        lines = response.read().decode().splitlines()
    return sum(
        float(line.split()[-1]) for line in lines if line.startswith("vllm:spec_decode_num_accepted_tokens_total")
    )


def measure(url: str, streams: int, rounds: int) -> Json:
    chats = max(streams, len(SHOPS))
    send(url, streams, [HELD | {"max_tokens": 4}] * chats)  # so that every way finds its prompts in the prefix cache
    speeds: dict[str, list[float]] = {"free": [], "held": [], "drafted": []}
    tokens, accepted_before = 0, accepted_tokens(url)
    for _ in range(rounds):
        lengths, held = send(url, streams, [HELD | UNDRAFTED] * chats)
        _, free = send(url, streams, [UNDRAFTED | {"max_tokens": n, "ignore_eos": True} for n in lengths])
        lengths, drafted = send(url, streams, [HELD] * chats)
        tokens += sum(lengths)
        for way, speed in (("free", free), ("held", held), ("drafted", drafted)):
            speeds[way].append(speed)
    median = {way: statistics.median(each) for way, each in speeds.items()}
    figures = median | {
        "held_over_free": median["held"] / median["free"],
        "drafted_over_held": median["drafted"] / median["held"],
        "tokens_a_step": tokens / (tokens - (accepted_tokens(url) - accepted_before)),
    }
    return {"streams": streams} | {name: round(value, 3) for name, value in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--streams", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    for streams in args.streams:
        print(json.dumps(measure(f"http://127.0.0.1:{args.port}", streams, args.rounds)), flush=True)


if __name__ == "__main__":
    main()

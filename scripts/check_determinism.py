#!/usr/bin/env python3
"""Counts the replies whose ids or log-probabilities change with the load, the drafter, the cache or a restart.

    check_determinism.py --drafts ngram DRAFT -- MODEL --deterministic --kv-cache-dtype fp8

What follows -- goes to `hunch serve`. Half of the replies are greedy and half seeded. They are first asked for one at a
time, and each later trial starts a new server. The status is 1 if any differs.
"""

import argparse
import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from measure_speculation import read_metrics
from servers import HOST, running

PREEMPTIONS, ACCEPTED = "vllm:num_preemptions_total", "vllm:spec_decode_num_accepted_tokens_total"
DRAFTED, HITS = "vllm:spec_decode_num_draft_tokens_total", "vllm:prefix_cache_hits_total"
BLOCK_TOKENS = 16
Request = dict[str, Any]


@dataclass(frozen=True)
class Reply:
    ids: list[int]
    logprobs: list[float]


@dataclass(frozen=True)
class Trial:
    name: str
    flags: list[str]
    # The counter that must have risen, or the trial has shown nothing.
    witness: str


def prompts(count: int, as_ids: bool) -> list[str] | list[list[int]]:
    """Prompts of many lengths, of which several begin alike."""
    kinds = json.loads(Path(__file__).with_name("speculation_prompts.json").read_text(encoding="utf-8"))
    known = [prompt for kind in kinds.values() for prompt in kind]
    texts = [f"{known[i % len(known)]}\n\n{random.Random(i).choice(known)}\n\n{i}." for i in range(count)]
    return [list(text.encode()[::3]) for text in texts] if as_ids else texts


def make_requests(args: argparse.Namespace) -> list[Request]:
    # A stop token leaves the length open, so that admission can overcommit.
    common = {"max_tokens": args.tokens, "min_tokens": args.tokens, "stop_token_ids": [0]}
    common |= {"logprobs": 0, "return_token_ids": True}
    return [
        {
            "prompt": prompt,
            **common,
            **({"temperature": 0.8, "top_p": 0.95, "seed": i} if i % 2 else {"temperature": 0}),
        }
        for i, prompt in enumerate(prompts(args.replies, "--skip-tokenizer-init" in args.serve))
    ]


def complete(port: int, request: Request) -> Reply:
    with closing(HTTPConnection(HOST, port, timeout=3600)) as connection:
        connection.request("POST", "/v1/completions", json.dumps(request), {"Content-Type": "application/json"})
        response = connection.getresponse()
        body = response.read().decode()
    if response.status != 200:
        sys.exit(f"the server answered {response.status}: {body}")
    choice = json.loads(body)["choices"][0]
    return Reply(choice["token_ids"], choice["logprobs"]["token_logprobs"])


def complete_all(port: int, requests: list[Request], at_once: int) -> list[Reply]:
    with ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(lambda request: complete(port, request), requests))


def make_trials(args: argparse.Namespace) -> list[Trial]:
    # Room for the longest prompt, and for a quarter of the replies.
    blocks = (1024 + max(args.at_once // 4, 2) * args.tokens) // BLOCK_TOKENS
    small = f"--block-size {BLOCK_TOKENS} --num-gpu-blocks-override {blocks}"
    return [
        Trial("restarted", [], HITS),
        Trial("small cache", [*small.split(), "--max-num-batched-tokens", "100"], PREEMPTIONS),
        *(
            Trial(draft, ["--speculative-model", draft, "--speculative-policy", "fixed"], DRAFTED)
            for draft in args.drafts
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("serve", nargs="+", help="the model and flags")
    parser.add_argument("--drafts", nargs="*", default=["ngram"], help="values of --speculative-model")
    parser.add_argument("--replies", type=int, default=200)
    parser.add_argument("--tokens", type=int, default=256)
    parser.add_argument("--at-once", type=int, default=64)
    parser.add_argument("--hunch", default="bin/cuda/hunch", help="the program")
    parser.add_argument("--patience", type=float, default=900, help="seconds that a server may take to start")
    args = parser.parse_args()
    requests, command, passed = make_requests(args), [args.hunch, "serve", *args.serve], True

    with running([*command, "--no-enable-prefix-caching"], args.patience) as server:
        alone = complete_all(server.port, requests, 1)
    for trial in make_trials(args):
        with running([*command, *trial.flags], args.patience) as server:
            # After short replies, admission expects more of those.
            complete_all(server.port, [r | {"max_tokens": 2, "min_tokens": 2} for r in requests], args.at_once)
            replies = complete_all(server.port, requests, args.at_once)
            counters = read_metrics(server.port)
        pairs = list(zip(alone, replies, strict=True))
        other_ids, other_bits = sum(a.ids != b.ids for a, b in pairs), sum(a != b for a, b in pairs)
        print(
            f"{trial.name}: of {len(pairs)} replies {other_ids} differ in ids and {other_bits} in any bit; "
            f"{counters[PREEMPTIONS]:.0f} preemptions, {counters[HITS]:.0f} cached tokens, "
            f"{counters.get(ACCEPTED, 0):.0f} of {counters.get(DRAFTED, 0):.0f} drafts accepted",
            flush=True,
        )
        if not counters.get(trial.witness):
            print(f"{trial.name}: {trial.witness} is 0, so ask for more replies or tokens")
        passed = passed and not other_bits and bool(counters.get(trial.witness))
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()

"""Teacher-forces the greedy output of a running `hunch serve` through the reference.

A near-tie is a token that is not the reference's best, but within the bound of testdata/bounds.json of it. Any other
difference is a mismatch. The exit status is 1 if there are more of those than the bound allows.
"""

import argparse
import functools
import json
import math
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import transformers
from reference import CACHES, TESTDATA, Reference, locate

QUESTIONS = [
    "Why is the sky blue?",
    "Write a Python function that reverses a list.",
    "Count from 1 to 40.",
    "Tell a short story about a lighthouse.",
    "What is 17 times 23? Show your work.",
    "Translate into French: the train leaves at noon.",
    "List five uses of copper.",
    "Summarise this: " + "The river rose overnight, and by morning the lower road was closed. " * 12,
]


def complete(url: str, max_tokens: int, prompt: list[int]) -> list[int]:
    body = {"prompt": prompt, "max_tokens": max_tokens, "temperature": 0, "return_token_ids": True}
    request = urllib.request.Request(
        f"{url}/v1/completions", json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    try:
        with urllib.request.urlopen(request) as response:
            ids: list[int] = json.load(response)["choices"][0]["token_ids"]
    except urllib.error.HTTPError as error:
        sys.exit(f"{url} answered {error.code}: {error.read().decode()}")
    except urllib.error.URLError as error:
        sys.exit(f"{url} does not answer ({error.reason}): start hunch serve first")
    if not ids:
        sys.exit(f"{url} returned no tokens")
    return ids


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="name or folder of the checkpoint that the server runs")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--device", choices=("cpu", "cuda"), required=True, help="the server's")
    parser.add_argument("--kv-cache-dtype", choices=CACHES, default=CACHES[0], help="the server's")
    parser.add_argument("--max-tokens", type=int, default=64)
    args = parser.parse_args()

    activations = "f16" if args.device == "cuda" else "f32"
    bound = json.loads((TESTDATA / "bounds.json").read_text())["real"][activations][args.kv_cache_dtype]
    margin = bound["largest"]
    folder = locate(args.model)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
    prompts = [
        tokenizer.apply_chat_template([{"role": "user", "content": question}], add_generation_prompt=True)["input_ids"]
        for question in QUESTIONS
    ]
    with ThreadPoolExecutor(len(prompts)) as pool:
        answers = list(pool.map(functools.partial(complete, args.url, args.max_tokens), prompts))

    reference = Reference(folder)
    gaps = []
    for prompt, answer in zip(prompts, answers, strict=True):
        tokens = prompt + answer[:-1]
        rows = reference.logits(tokens, range(len(prompt) - 1, len(tokens)), args.kv_cache_dtype)
        gaps += [float(row.max() - row[token]) for row, token in zip(rows, answer, strict=True)]
        print(repr(tokenizer.decode(answer))[:110])
    near_ties, mismatches = sum(0 < gap <= margin for gap in gaps), sum(not gap <= margin for gap in gaps)
    print(f"{len(gaps)} tokens, {near_ties} near-ties, {mismatches} mismatches, gaps up to {max(gaps):.4f} of {margin}")
    sys.exit(mismatches > math.ceil(bound.get("outliers", 0) * len(gaps)))


if __name__ == "__main__":
    main()

"""Starts `hunch serve`, and holds its greedy answers to some chats against transformers.

The prompt's ids and the answer's text must be the reference tokenizer's, and the answer is teacher-forced through the
reference model. A near-tie is a token that is not the reference's best, but within the bound of testdata/bounds.json
of it. Any other difference is a mismatch. Flags that this script does not know go to the server.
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
from servers import HOST, running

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
PATIENCE_SECONDS = 120
NEAR_TIE_SHARE = 0.1  # the margin of an FP8 cache is so wide that a poor model could stay inside it


def fetch(url: str, body: Any = None) -> str:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(request, timeout=PATIENCE_SECONDS) as response:
            return str(response.read().decode())
    except urllib.error.HTTPError as error:
        sys.exit(f"{url} answered {error.code}: {error.read().decode()}")


def chat(url: str, max_tokens: int, question: str) -> Any:
    body = {"messages": [{"role": "user", "content": question}], "temperature": 0, "max_tokens": max_tokens}
    return json.loads(fetch(f"{url}/v1/chat/completions", body | {"return_token_ids": True}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("hunch", help="the binary")
    parser.add_argument("model", help="name or folder of a chat model")
    parser.add_argument("--device", choices=("cpu", "cuda"), required=True)
    parser.add_argument("--kv-cache-dtype", choices=("auto", "fp8_e4m3"), default="auto")
    parser.add_argument("--max-tokens", type=int, default=64)
    args, server_flags = parser.parse_known_args()

    folder = locate(args.model)
    # These limits keep the cache small, which leaves the rest of a GPU to the reference.
    command = [args.hunch, "serve", str(folder), "--device", args.device, "--kv-cache-dtype", args.kv_cache_dtype]
    command += ["--max-model-len=1024", f"--max-num-seqs={len(QUESTIONS)}", *server_flags]
    with running(command, PATIENCE_SECONDS) as server, ThreadPoolExecutor(len(QUESTIONS)) as pool:
        url = f"http://{HOST}:{server.port}"
        replies = list(pool.map(functools.partial(chat, url, args.max_tokens), QUESTIONS))
        metrics = fetch(f"{url}/metrics").splitlines()

    cache = CACHES[0] if args.kv_cache_dtype == "auto" else args.kv_cache_dtype
    bound = json.loads((TESTDATA / "bounds.json").read_text())["real"]["f16" if args.device == "cuda" else "f32"][cache]
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
    reference, margin = Reference(folder), bound["largest"]
    gaps, failures = [], []
    for question, reply in zip(QUESTIONS, replies, strict=True):
        messages = [{"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        choice = reply["choices"][0]
        answer, text = choice["token_ids"], choice["message"]["content"]
        if choice["prompt_token_ids"] != prompt:
            failures.append(f"{question!r} has ids {choice['prompt_token_ids']}, not {prompt}")
        if text != (want := tokenizer.decode(answer, skip_special_tokens=True)):
            failures.append(f"{question!r} has the answer {text!r}, whose ids spell {want!r}")
        tokens = prompt + answer[:-1]
        rows = reference.logits(tokens, range(len(prompt) - 1, len(tokens)), cache)
        gaps += [float(row.max() - row[token]) for row, token in zip(rows, answer, strict=True)]
        print(repr(text)[:110])

    near_ties, mismatches = sum(0 < gap <= margin for gap in gaps), sum(not gap <= margin for gap in gaps)
    print(f"{len(gaps)} tokens, {near_ties} near-ties, {mismatches} mismatches, gaps up to {max(gaps):.4f} of {margin}")
    if mismatches > math.ceil(bound.get("outliers", 0) * len(gaps)):
        failures.append("too many mismatches")
    if near_ties > NEAR_TIE_SHARE * len(gaps):
        failures.append("too many near-ties")
    if "--speculative-model" in server_flags:
        counters = [line for line in metrics if not line.startswith("#") and "num_accepted_tokens_total" in line]
        print(*counters)
        if not any(float(line.split()[-1]) for line in counters):
            failures.append("no draft was accepted")
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    main()

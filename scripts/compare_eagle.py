#!/usr/bin/env python3
"""Compares the tokens a step that a head from train_eagle.py gives in Hunch, and in PyTorch on the same replies.

    hunch serve MODEL --speculative-model head --speculative-policy fixed --num-speculative-tokens 3 &
    compare_eagle.py MODEL head

Each held-out question is sent twice, greedily, so that its second reply follows a prefix hit. It prints a line of JSON
for each of the two, and fails if Hunch is over 3% from the reference. The prefill's token is not counted.
"""

import argparse
import http.client
import importlib
import json
import sys
import uuid
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import torch
import transformers
from eagle_head import DEVICE, Head
from measure_speculation import HOST, wait_until_healthy

TOLERANCE = 0.03

# Takes the target's hidden_states and the ids of a text. Returns the rounds of logits, as Head.rounds does.
Rounds = Callable[[list[torch.Tensor], torch.Tensor], list[torch.Tensor]]


def by_own_code(head: Head, table: Any, count: int) -> Rounds:
    return lambda streams, ids: head.rounds(streams, table(ids), count)


def by_speculators(head: Head, table: Any, count: int) -> Rounds:
    package = importlib.import_module("speculators.models.eagle3")
    config = package.Eagle3SpeculatorConfig(**head.config)
    config.transformer_layer_config._attn_implementation = "eager"
    model = package.Eagle3DraftModel(config).float().to(DEVICE).eval()
    for module, weight in (head.weights | {"embed_tokens": table.weight}).items():
        model.get_submodule(module).weight.copy_(weight)
    logits: list[torch.Tensor] = []
    model.lm_head.register_forward_hook(lambda _, __, out: logits.append(out))
    torch.compiler.set_stance("force_eager")

    def rounds(streams: list[torch.Tensor], ids: torch.Tensor) -> list[torch.Tensor]:
        logits.clear()
        states = torch.cat([streams[tap] for tap in config.eagle_aux_hidden_state_layer_ids], -1)
        model(states, ids.roll(-1, 1), torch.zeros_like(ids), ttt_steps=count)
        return logits

    return rounds


def count_steps(text: list[int], prompt: int, drafts: list[list[int]]) -> int:
    """drafts[n][i] is draft n after token i + 1, if those before it were accepted. Each step adds a token more."""
    length, steps = prompt + 1, 0
    while length < len(text):
        accepted, longest = 0, min(len(drafts), len(text) - length - 1)
        while accepted < longest and drafts[accepted][length - 2] == text[length + accepted]:
            accepted += 1
        length, steps = length + accepted + 1, steps + 1
    return steps


def ask(args: argparse.Namespace, question: str, salt: str) -> dict[str, Any]:
    request = {"messages": [{"role": "user", "content": question}], "max_tokens": args.max_tokens, "temperature": 0}
    request |= {"num_speculative_tokens": args.drafts, "cache_salt": salt, "return_token_ids": True}
    with closing(http.client.HTTPConnection(HOST, args.port, timeout=300)) as connection:
        body = json.dumps(request | {"return_steps": True})
        connection.request("POST", "/v1/chat/completions", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        if response.status != 200:
            sys.exit(f"status {response.status}: {response.read().decode().strip()}")
        return dict(json.load(response))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a folder or a Hugging Face name")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--prompts", type=Path, help="a JSON list of questions in place of the folder's")
    parser.add_argument("--drafts", type=int, default=3, help="at most the server's --num-speculative-tokens")
    parser.add_argument("--max-tokens", type=int, default=128)
    parser.add_argument("--speculators", action="store_true", help="run the head with that package's code")
    parser.add_argument("--port", type=int, default=8000)
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    target = transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32).to(DEVICE)
    head, table = Head.load(args.folder), target.get_input_embeddings()
    rounds = (by_speculators if args.speculators else by_own_code)(head, table, args.drafts)
    questions = json.loads((args.prompts or args.folder / "held_out.json").read_text())
    wait_until_healthy(args.port, 120)

    salts, agree = [uuid.uuid4().hex for _ in questions], True
    for _ in range(2):
        tokens = cached = steps = reference_steps = 0
        for question, salt in zip(questions, salts, strict=True):
            reply = ask(args, question, salt)
            choice = reply["choices"][0]
            prompt, output = choice["prompt_token_ids"], choice["token_ids"]
            ids = torch.tensor([prompt + output], device=DEVICE)
            logits = rounds(target.model(ids, output_hidden_states=True, use_cache=False).hidden_states, ids)
            drafts = [head.ids[each[0].argmax(-1)].tolist() for each in logits]
            reference_steps += count_steps(prompt + output, len(prompt), drafts)
            tokens += len(output) - 1
            steps += len(output) - 1 - sum(step["accepted"] for step in choice["steps"])
            cached += reply["usage"]["prompt_tokens_details"]["cached_tokens"]
        figures = {"hunch": round(tokens / steps, 4), "reference": round(tokens / reference_steps, 4)}
        print(json.dumps({"cached_tokens": cached, "tokens": tokens} | figures), flush=True)
        agree &= abs(reference_steps / steps - 1) <= TOLERANCE
    if not agree:
        sys.exit("they differ: is the server's policy fixed, and its head this one, unquantised?")


if __name__ == "__main__":
    main()

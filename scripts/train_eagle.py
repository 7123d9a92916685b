#!/usr/bin/env python3
"""Trains a small EAGLE-3 head for a chat model on that model's own replies. It needs no data set.

    train_eagle.py HuggingFaceTB/SmolLM2-135M-Instruct head

The model also writes the questions, by continuing an empty user's turn, unless --prompts has some. The folder gets the
head, and held_out.json: questions that it was not trained on, for compare_eagle.py.
"""

import argparse
import json
import math
import random
import sys
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from eagle_head import DEVICE, Head, configure

QUESTION_TOKENS, HELD_OUT, ROUNDS = 64, 32, 3
# The loss of each round counts for this much of the one before.
DECAY = 0.8
WARM_UP = 0.03

# A text's tokens, and the number of them that are its prompt.
Text = tuple[list[int], int]


class Writer:
    def __init__(self, target: Any, tokenizer: Any, at_once: int) -> None:
        self.target, self.tokenizer, self.at_once = target, tokenizer, at_once
        tokenizer.padding_side, tokenizer.pad_token = "left", tokenizer.pad_token or tokenizer.eos_token

    def chat(self, question: str) -> str:
        messages = [{"role": "user", "content": question}]
        return str(self.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True))

    def write(self, prompts: list[str], tokens: int, temperature: float) -> list[Text]:
        texts, end = [], self.tokenizer.eos_token_id
        for first in range(0, len(prompts), self.at_once):
            batch = self.tokenizer(prompts[first : first + self.at_once], padding=True, add_special_tokens=False)
            ids, mask = (torch.tensor(batch[key], device=DEVICE) for key in ("input_ids", "attention_mask"))
            settings = {"do_sample": True, "temperature": temperature, "top_k": 0, "top_p": 1.0, "eos_token_id": end}
            rows = self.target.generate(ids, attention_mask=mask, max_new_tokens=tokens, pad_token_id=end, **settings)
            for row, length in zip(rows.tolist(), mask.sum(1).tolist(), strict=True):
                prompt, reply = row[ids.shape[1] - length : ids.shape[1]], row[ids.shape[1] :]
                texts.append((prompt + reply[: reply.index(end) + 1 if end in reply else None], length))
        return texts

    def questions(self, count: int) -> list[str]:
        opening = self.chat("\0").partition("\0")[0]
        texts = self.write([opening] * count, QUESTION_TOKENS, 1.0)
        return [self.tokenizer.decode(ids[length:], skip_special_tokens=True).strip() for ids, length in texts]


def commonest(texts: list[Text], count: int, vocabulary: int) -> torch.Tensor:
    replies = torch.tensor([token for ids, length in texts for token in ids[length:]], device=DEVICE)
    return replies.bincount(minlength=vocabulary).argsort(descending=True, stable=True)[:count].sort().values


def losses(target: Any, head: Head, texts: list[Text]) -> tuple[torch.Tensor, torch.Tensor]:
    """The cross-entropy with the target's distribution, and how often each round has its likeliest drafted id."""
    # The padding keeps the last tokens from meeting the first when rows are rolled.
    rows = max(len(ids) for ids, _ in texts) + ROUNDS
    ids = torch.tensor([ids + [0] * (rows - len(ids)) for ids, _ in texts], device=DEVICE)
    bounds = torch.tensor([[length, len(ids)] for ids, length in texts], device=DEVICE)
    with torch.no_grad():
        out = target.model(ids, output_hidden_states=True, use_cache=False)
        wanted = (out.last_hidden_state @ target.get_output_embeddings().weight[head.ids].T).float().softmax(-1)
        embeddings = target.get_input_embeddings()(ids)
    total, agreed = torch.zeros([], device=DEVICE), []
    for n, logits in enumerate(head.rounds(out.hidden_states, embeddings, ROUNDS)):
        labels, predicted = wanted.roll(-n - 1, 1), torch.arange(rows, device=DEVICE) + n + 2
        counted = (predicted >= bounds[:, :1]) & (predicted < bounds[:, 1:])
        shares = counted / counted.sum()
        total = total - DECAY**n * ((labels * logits.float().log_softmax(-1)).sum(-1) * shares).sum()
        agreed.append(((logits.argmax(-1) == labels.argmax(-1)) * shares).sum())
    return total, torch.stack(agreed)


def train(target: Any, head: Head, texts: list[Text], args: argparse.Namespace) -> None:
    """The rate of learning follows the clock, so the schedule ends on time on any machine."""
    weights = list(head.weights.values())
    optimiser = torch.optim.AdamW(weights, betas=(0.9, 0.95), weight_decay=0.01)
    began, steps, reports = time.monotonic(), 0, 0
    while (progress := (time.monotonic() - began) / args.seconds) < 1:
        optimiser.param_groups[0]["lr"] = args.rate * min(progress / WARM_UP, (1 + math.cos(math.pi * progress)) / 2)
        with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
            loss, agreed = losses(target, head, random.choices(texts, k=args.batch))
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        steps += 1
        if progress * 10 >= reports:
            reports += 1
            shares = " ".join(f"{share:.2f}" for share in agreed.tolist())
            print(f"step {steps}: loss {loss.item():.2f}, agreement by round {shares}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a folder or a Hugging Face name")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--prompts", type=Path, help="a JSON list of questions, best from your own traffic")
    parser.add_argument("--questions", type=int, default=6144, help="how many the model writes otherwise")
    parser.add_argument("--reply-tokens", type=int, default=192)
    parser.add_argument("--at-once", type=int, default=2048, help="texts that are written together")
    parser.add_argument("--vocabulary", type=int, default=8192, help="the number of ids that the head can draft")
    parser.add_argument("--seconds", type=float, default=90, help="of training")
    parser.add_argument("--batch", type=int, default=32, help="texts in a step of training")
    parser.add_argument("--rate", type=float, default=2e-3, help="the highest rate of learning")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    random.seed(0)
    torch.manual_seed(0)
    # cuDNN plans attention anew for every shape, and here each step has another.
    torch.backends.cuda.enable_cudnn_sdp(False)

    began, dtype = time.monotonic(), torch.bfloat16 if DEVICE == "cuda" else torch.float32
    target = transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=dtype).to(DEVICE)
    writer = Writer(target, transformers.AutoTokenizer.from_pretrained(args.model), args.at_once)
    questions = json.loads(args.prompts.read_text()) if args.prompts else writer.questions(args.questions)
    questions = sorted({question for question in questions if question})
    if len(questions) < 4:
        sys.exit(f"there are only {len(questions)} distinct questions: give more with --prompts")
    random.shuffle(questions)
    held = min(HELD_OUT, len(questions) // 4)
    (args.folder / "held_out.json").write_text(json.dumps(questions[:held], indent=2) + "\n")
    texts = writer.write([writer.chat(question) for question in questions[held:]], args.reply_tokens, 0.7)
    written = sum(len(ids) - length for ids, length in texts)
    print(f"{len(texts)} replies with {written} tokens, after {time.monotonic() - began:.0f} s", flush=True)

    ids = commonest(texts, args.vocabulary, target.config.vocab_size)
    head = Head.untrained(configure(args.model, target.config, len(ids)), target, ids)
    train(target, head, texts, args)
    head.save(args.folder)


if __name__ == "__main__":
    main()

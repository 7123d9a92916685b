"""Regenerates the expected values in testdata from transformers."""

import argparse
import hashlib
import json
import multiprocessing
import os
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import tiny_models
import torch
import transformers
from reference import CACHES, TESTDATA, Reference, empty_model, locate, read_tensors, write_expected
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

TOP = 8
HEADS = ("eagle3", "dflash")  # shapes that are no models
TAPPED = ("gemma", "gpt-oss", "qwen3_5")  # the others' taps are checked by drafter_reference.py
TINY_TOKENS = 160
TINY_POSITIONS = [0, 1, 5, 15, 16, 17, 40, 63, 64, 65, 100, 127, 128, 157, 158, 159]
ROUTE_MARGIN = 0.02  # float16 activations move a logit of these models by up to half of that
LONG = ("qwen3_5", "qwen3-next")  # an error in a state would grow
LONG_POSITIONS = [*range(511, 4096, 512), *range(4096, 4104)]

REAL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = ["Why is the sky blue?", "Write a Python function that reverses a list.", "Count from 1 to 20."]
ANSWER_TOKENS = 24

YARN = {"rope_type": "yarn", "rope_theta": 1e6, "factor": 4.0, "original_max_position_embeddings": 8192}
ROPES = [
    {"rope_type": "linear", "rope_theta": 1e4, "factor": 2.5},
    YARN,
    YARN | {"factor": 3.0, "beta_fast": 16, "beta_slow": 2, "truncate": False, "attention_factor": 1.25},
    YARN | {"mscale": 1.0, "mscale_all_dim": 0.7},
]


def digest(folder: Path) -> str:
    """SHA-256 over every tensor's name, type, shape and bytes, in the order of the names."""
    types = {torch.float32: "F32", torch.float16: "F16", torch.bfloat16: "BF16"}
    types |= {torch.int16: "I16", torch.int32: "I32", torch.int64: "I64", torch.float8_e4m3fn: "F8_E4M3"}
    types |= {torch.uint8: "U8"}
    total = hashlib.sha256()
    for name, tensor in sorted(read_tensors(folder).items()):
        total.update(f"{name} {types[tensor.dtype]} [{' '.join(map(str, tensor.shape))}]\n".encode())
        total.update(tensor.reshape(-1).view(torch.uint8).numpy().tobytes())
    return total.hexdigest()


def decided(positions: list[int], margins: list[float]) -> list[int]:
    """Replaces each position at which rounding could choose another expert by the nearest one at which it cannot."""
    kept = [position for position in positions if margins[position] >= ROUTE_MARGIN]
    for position in sorted(set(positions) - set(kept)):
        free = [other for other, margin in enumerate(margins) if margin >= ROUTE_MARGIN and other not in kept]
        kept.append(min((abs(other - position), other) for other in free)[1])
    return sorted(kept)


def tiny(config: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        reference = Reference(folder, tiny_models.write(config, folder))
        tokens = (tiny_models.draw("tokens", 16, TINY_TOKENS) % reference.model.config.vocab_size).int().tolist()
        positions = decided(TINY_POSITIONS, reference.route_margins(tokens))
        cases = [reference.case(tokens, positions, cache, TOP) for cache in CACHES]
        expected = {"kind": "tiny", "checkpoint": config.stem, "digest": digest(folder), "cases": cases}
        return expected | ({"streams": reference.streams(tokens, TOP)} if config.stem.startswith(TAPPED) else {})


def long(config: Path) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as temporary:
        reference = Reference(Path(temporary), tiny_models.write(config, Path(temporary)))
    tokens = (tiny_models.draw("tokens", 16, LONG_POSITIONS[-1] + 1) % reference.model.config.vocab_size).int().tolist()
    case = reference.case(tokens, decided(LONG_POSITIONS, reference.route_margins(tokens)), CACHES[0], TOP)
    return {"kind": "tiny", "checkpoint": config.stem, "cases": [case]}


def real() -> dict[str, Any]:
    """Greedy answers of transformers as it comes, scored by the reference."""
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(REAL)
    stock: Any = transformers.AutoModelForCausalLM.from_pretrained(REAL, dtype=torch.float32)
    reference = Reference(locate(REAL))
    cases = []
    for question in QUESTIONS:
        messages = [{"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        *tokens, last = stock.generate(**prompt, do_sample=False, max_new_tokens=ANSWER_TOKENS)[0].tolist()
        positions = range(prompt["input_ids"].shape[1] - 1, len(tokens))
        half, fp8 = (reference.case(tokens, positions, cache, TOP) for cache in CACHES)
        if [row["ids"][0] for row in half["rows"]] != [*tokens[positions[1] :], last]:
            raise ValueError(f"the reference leaves transformers' own answer to {question!r}")
        cases += [half, fp8]
    return {"kind": "real", "checkpoint": REAL, "cases": cases}


def quality() -> dict[str, Any]:
    """What hunch eval should find for the tiny llama, in windows of 50 tokens. Capitals are tokens of their own."""
    tokens = (ord("A") + tiny_models.draw("text", 16, 230) % 26).int().tolist()
    windows = [tokens[first : first + 50] for first in range(0, len(tokens), 50)]
    with tempfile.TemporaryDirectory() as temporary:
        tiny_models.write(tiny_models.CONFIGS / "llama.json", Path(temporary))
        reference = Reference(Path(temporary))
    half, fp8 = (
        torch.stack([row for w in windows for row in reference.logits(w, range(len(w) - 1), cache)]) for cache in CACHES
    )
    following = torch.tensor([token for window in windows for token in window[1:]])
    functions = torch.nn.functional
    divergence = functions.kl_div(fp8.log_softmax(1), half.log_softmax(1), reduction="batchmean", log_target=True)
    return {
        "text": bytes(tokens).decode(),
        "tokens": len(following),
        "perplexities": [float(functions.cross_entropy(logits, following).exp()) for logits in (half, fp8)],
        "divergence": float(divergence),
        "agreement": float((half.argmax(1) == fp8.argmax(1)).float().mean()),
    }


def frequencies(folder: Path) -> list[float]:
    """Where each kind of layer has its own, those of the full layers come first."""
    model = empty_model(folder)
    tables = dict(type(model.model.rotary_emb)(model.config).named_buffers())
    names = ("inv_freq", "full_attention_inv_freq", "sliding_attention_inv_freq")
    return [angle for name in names if name in tables for angle in tables[name].tolist()]


def rope(settings: dict[str, Any]) -> dict[str, Any]:
    config = transformers.LlamaConfig(head_dim=128, max_position_embeddings=32768, rope_parameters=dict(settings))
    rotation = LlamaRotaryEmbedding(config)
    return {"settings": settings, "amplitude": rotation.attention_scaling, "frequencies": rotation.inv_freq.tolist()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tiny", nargs="*", help="only these tiny models, and no real one")
    names = parser.parse_args().tiny
    shapes = sorted(shape for shape in (TESTDATA / "shapes").iterdir() if not shape.name.endswith(HEADS))
    # PyTorch's vectorised power is sometimes a bit off, and it chooses its kernels once in a process.
    scalar = mock.patch.dict(os.environ, ATEN_CPU_CAPABILITY="default")
    with scalar, multiprocessing.get_context("spawn").Pool(1) as pool:
        tables = pool.map(frequencies, shapes)
    lines = [f'"{shape.name}": {json.dumps(table)}' for shape, table in zip(shapes, tables, strict=True)]
    (TESTDATA / "frequencies.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    (TESTDATA / "ropes.json").write_text("[\n" + ",\n".join(json.dumps(rope(r)) for r in ROPES) + "\n]\n")
    (TESTDATA / "quality.json").write_text(json.dumps(quality(), indent=2) + "\n")
    for config in sorted(tiny_models.CONFIGS.glob("*.json")):
        if not names or config.stem in names:
            write_expected(TESTDATA / "expected" / config.name, tiny(config))
            if config.stem in LONG:
                write_expected(TESTDATA / "expected" / f"{config.stem}-long.json", long(config))
    if not names:
        write_expected(TESTDATA / "expected" / "smollm2-135m.json", real())


if __name__ == "__main__":
    main()

"""Prepares checkpoints and expected logits that are too large to commit, for TestParity in internal/model.

    parity.py wide testdata/shapes/llama-3.3-70b-awq OUT    random AWQ weights of a shape's widths, in two layers
    parity.py real NAME_OR_FOLDER OUT                        a real model, on English prose
    parity.py quantise NAME_OR_FOLDER OUT                    only a checkpoint: the model in AWQ's packing

The first two write a JSON file in OUT that names its checkpoint. The reference runs on a GPU if there is one.
"""

import argparse
import json
import math
import shutil
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import awq_packing
import torch
import transformers
from reference import CACHES, DEVICE, Reference, empty_model, locate, write_expected
from safetensors.torch import save_file

TOP = 32
LAYERS = 2
REAL_GROUP = 64  # SmolLM2's width, 576, is no multiple of 128


def random_tensor(name: str, shape: torch.Size) -> torch.Tensor:
    """A dense tensor of a wide model. Logits get a deviation of about 2."""
    noise = torch.randn(shape, device=DEVICE)
    return (1 + noise / 8 if "norm" in name else noise * (2 / math.sqrt(shape[-1]))).half()


def random_packed(module: str, outputs: int, inputs: int, group: int) -> dict[str, torch.Tensor]:
    """Any words are a packed matrix, and AutoAWQ's unpacker says which: its packer takes too long at these widths."""

    def words(rows: int) -> torch.Tensor:
        return torch.randint(256, (rows, outputs // 2), dtype=torch.uint8, device=DEVICE).view(torch.int32)

    # Scores with a deviation of 3 single out a few keys even among 32,000. With flat ones attention would average
    # to nothing, and a wrong page would go unseen.
    gain = 3 if module.endswith("q_proj") else 1
    deviation = math.sqrt(2 * 255 / 12)  # of a uniform level less a uniform zero
    scales = (0.75 + torch.rand(inputs // group, outputs, device=DEVICE) / 2) * gain / (deviation * math.sqrt(inputs))
    return {
        f"{module}.qweight": words(inputs),
        f"{module}.qzeros": words(inputs // group),
        f"{module}.scales": awq_packing.short_scales(scales).half(),
    }


def write_wide(config: dict[str, Any], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    tensors = {}
    for name, parameter in empty_model(folder).named_parameters():
        module = name.removesuffix(".weight")
        if module.endswith("_proj"):
            outputs, inputs = parameter.shape
            tensors.update(random_packed(module, outputs, inputs, config["quantization_config"]["group_size"]))
        else:
            tensors[name] = random_tensor(name, parameter.shape)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


def round_to_nearest(weight: torch.Tensor, group: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Returns levels, zeros and scales for [out, in] weights, each group clipped as suits its squared error."""
    groups = weight.to(DEVICE).float().T.reshape(-1, group, len(weight))
    clipping = torch.linspace(1, 0.75, 6, device=DEVICE)[:, None, None, None]
    low, high = groups.amin(1, True).clamp(max=0) * clipping, groups.amax(1, True).clamp(min=0) * clipping
    scales = awq_packing.short_scales((high - low) / 15)
    zeros = (-low / scales).round().clamp(0, 15)
    levels = ((groups / scales).round() + zeros).clamp(0, 15)
    best = ((levels - zeros) * scales - groups).square().sum(2, True).argmin(0, True)

    def choose(candidates: torch.Tensor) -> torch.Tensor:
        return candidates.take_along_dim(best, 0).reshape(-1, len(weight)).cpu()

    return choose(levels), choose(zeros), choose(scales)


def quantise(args: argparse.Namespace) -> None:
    source, folder = locate(args.model), args.out
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float16)
    for name, linear in list(model.named_modules()):
        if name.endswith("_proj"):
            awq_packing.pack(model, name, *round_to_nearest(linear.weight.data, REAL_GROUP))
    model.config.quantization_config = awq_packing.settings(REAL_GROUP)
    model.save_pretrained(folder, max_shard_size="64MB")
    for file in [*source.glob("tokenizer*.json"), *source.glob("chat_template.*")]:
        shutil.copyfile(file, folder / file.name)


def write_parity(kind: str, folder: Path, text: Callable[[int], list[int]], args: Any) -> None:
    """Scores a large batch from the start of a text, and another from the far position."""
    tokens = text(args.far + args.rows)
    positions = sorted({*range(args.rows), *range(args.far, len(tokens))})
    reference = Reference(folder)
    cases = [reference.case(tokens, positions, cache, TOP) for cache in CACHES]
    expected = {"kind": kind, "checkpoint": str(folder.resolve()), "rows": args.rows, "far": args.far, "cases": cases}
    write_expected(args.out / f"{args.out.name}.json", expected)


def wide(args: argparse.Namespace) -> None:
    torch.manual_seed(0)
    config = json.loads((args.shape / "config.json").read_text()) | {"num_hidden_layers": LAYERS}
    config["bos_token_id"] = config["eos_token_id"] = None
    for field in ("hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads", "vocab_size"):
        config[field] //= args.shrink
    folder = args.out / "checkpoint"
    write_wide(config, folder)
    write_parity("wide", folder, lambda n: torch.randint(config["vocab_size"], (n,)).tolist(), args)


def real(args: argparse.Namespace) -> None:
    source = locate(args.model)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(source)
    prose: list[int] = tokenizer.encode(topics["specialnames"] + topics["compound"], verbose=False)
    write_parity("real", source, lambda n: prose[:n], args)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    wide_parser, real_parser = commands.add_parser("wide"), commands.add_parser("real")
    wide_parser.add_argument("shape", type=Path)
    wide_parser.add_argument("--shrink", type=int, default=1, choices=(1, 2, 4, 8), help="divides every width")
    real_parser.add_argument("model")
    quantise_parser = commands.add_parser("quantise")
    quantise_parser.add_argument("model")
    quantise_parser.add_argument("out", type=Path)
    quantise_parser.set_defaults(run=quantise)
    for command, run, far in ((wide_parser, wide, 32_000), (real_parser, real, 2048)):
        command.add_argument("out", type=Path)
        command.add_argument("--rows", type=int, default=2048, help="of the largest batch; at least 80")
        command.add_argument("--far", type=int, default=far, help="position from which each batch size runs again")
        command.set_defaults(run=run)
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()

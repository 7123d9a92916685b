"""Writes tiny random checkpoints with transformers and AutoAWQ.

internal/model/modeltest rebuilds their tensors in Go from the same configurations and the same integer generator.
"""

import json
import math
import zlib
from pathlib import Path
from typing import Any

import awq_packing
import numpy
import torch
import transformers
from reference import TESTDATA

CONFIGS = TESTDATA.parent / "internal" / "model" / "modeltest" / "configs"
PRECISION = {torch.float32: 20, torch.float16: 10, torch.bfloat16: 7}


def draw(name: str, bits: int, *shape: int) -> torch.Tensor:
    """Integers below 2**bits: the top bits of SplitMix64, seeded with the CRC of a tensor's name."""
    word = numpy.uint64
    z = word(zlib.crc32(name.encode())) + numpy.arange(1, math.prod(shape) + 1, dtype=word) * word(0x9E3779B97F4A7C15)
    z = (z ^ z >> word(30)) * word(0xBF58476D1CE4E5B9)
    z = (z ^ z >> word(27)) * word(0x94D049BB133111EB)
    return torch.tensor((z ^ z >> word(31)) >> word(64 - bits), dtype=torch.float32).reshape(shape)


def _exponent(module: str, inputs: int) -> int:
    """The power of two that scales a linear module. Later layers add less, so a shallower model is a fair draft."""
    _, _, layer, _, kind = module.split(".")
    fading = -min(int(layer), 2)
    gain = {"q_proj": 1, "k_proj": 1, "o_proj": 1 + fading, "gate_proj": 1, "down_proj": fading}.get(kind, 0)
    return gain - (inputs.bit_length() - 1) // 2


def _values(name: str, like: torch.Tensor, head_size: int) -> torch.Tensor:
    module, _, kind = name.rpartition(".")
    precision = PRECISION[like.dtype]
    signed = draw(name, precision + 1, *like.shape) * math.ldexp(1, -precision) - 1
    if module == "model.norm":
        return signed / 2
    if module.endswith("norm"):
        return 0.5 + draw(name, 6, *like.shape) / 64
    if name.endswith("k_proj.bias"):  # very large, on the four pairs of each head that rotate slowest
        pairs = head_size // 2
        return torch.where(torch.arange(len(like)) % pairs >= pairs - 4, 256 * signed, signed)
    if name.endswith("v_proj.bias"):
        return signed / 4
    if module.endswith("_proj") and kind == "weight":
        return signed * math.ldexp(1, _exponent(module, like.shape[1]))
    return signed


def _quantise(model: Any, settings: dict[str, Any]) -> None:
    for name, linear in list(model.named_modules()):
        if not name.endswith("_proj") or any(part in name for part in settings["modules_to_not_convert"] or []):
            continue
        outputs, inputs = linear.weight.shape
        groups = 1 if settings["group_size"] == -1 else inputs // settings["group_size"]
        levels = draw(f"{name}.qweight", 4, inputs, outputs)
        zeros = 4 + draw(f"{name}.qzeros", 3, groups, outputs)
        scales = (64 + draw(f"{name}.scales", 6, groups, outputs)) * math.ldexp(1, _exponent(name, inputs) - 10)
        awq_packing.pack(model, name, levels, zeros, scales)


def write(config_path: Path, folder: Path) -> None:
    config = transformers.AutoConfig.from_pretrained(config_path)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=config.dtype)
    for name, parameter in model.named_parameters():
        parameter.data.copy_(_values(name, parameter, model.model.layers[0].self_attn.head_dim))
    if settings := json.loads(config_path.read_text()).get("quantization_config"):
        _quantise(model, settings)
    model.save_pretrained(folder, max_shard_size="500KB")

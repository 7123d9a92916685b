"""Writes tiny random checkpoints with transformers and the quantisers' own packing code.

internal/model/modeltest rebuilds their tensors in Go from the same configurations and the same integer generator.
"""

import json
import math
import zlib
from pathlib import Path
from typing import Any

import awq_packing
import fp8_packing
import int4_packing
import numpy
import torch
import transformers
from reference import TESTDATA, CausalModel, read_tensors
from safetensors.torch import save_file

CONFIGS = TESTDATA.parent / "internal" / "model" / "modeltest" / "configs"
PRECISION = {torch.float32: 20, torch.float16: 10, torch.bfloat16: 7}
GAINS = {"q_proj": 1, "k_proj": 1, "o_proj": 1, "out_proj": 1, "gate_proj": 1, "fc1": 1, "w1": 1, "input_linear": 1}
ROUTERS = ("gate", "layer")
GAINS |= dict.fromkeys((*ROUTERS, "router", "proj"), 2) | {"gate_up_proj": 1}
FADING = ("o_proj", "out_proj", "down_proj", "fc2", "w2", "output_linear")
RECURRENT = ("qwen3_5_text", "qwen3_5_moe_text", "qwen3_next")
PACKERS = {"awq": awq_packing.tensors, "gptq": int4_packing.gptq, "compressed-tensors": int4_packing.compressed}


def draw(name: str, bits: int, *shape: int) -> torch.Tensor:
    """Integers below 2**bits: the top bits of SplitMix64, seeded with the CRC of a tensor's name."""
    word = numpy.uint64
    z = word(zlib.crc32(name.encode())) + numpy.arange(1, math.prod(shape) + 1, dtype=word) * word(0x9E3779B97F4A7C15)
    z = (z ^ z >> word(30)) * word(0xBF58476D1CE4E5B9)
    z = (z ^ z >> word(27)) * word(0x94D049BB133111EB)
    return torch.tensor((z ^ z >> word(31)) >> word(64 - bits), dtype=torch.float32).reshape(shape)


def _indices(module: str) -> list[int]:
    return [int(part) for part in module.split(".") if part.isdigit()]


def _layer(module: str) -> int | None:
    return next(iter(_indices(module)), None)


def _exponent(module: str, inputs: int) -> int:
    """The power of two that scales a linear module. Later layers add less, so a shallower model is a fair draft."""
    kind = module.rpartition(".")[2]
    fading = min(_layer(module) or 0, 2) if kind in FADING else 0
    return GAINS.get(kind, 0) - fading - (inputs.bit_length() - 1) // 2


def signed(name: str, like: torch.Tensor) -> torch.Tensor:
    """Values from -1 to 1, with nearly as many bits as the type holds."""
    precision = PRECISION[like.dtype]
    return draw(name, precision + 1, *like.shape) * math.ldexp(1, -precision) - 1


def _values(name: str, like: torch.Tensor, head_size: int) -> torch.Tensor:
    module, _, kind = name.rpartition(".")
    values = signed(name, like)
    if module.endswith("norm") and kind == "weight":
        return values / 2 if _layer(module) is None else 0.5 + draw(name, 6, *like.shape) / 64
    if name.endswith("k_proj.bias"):  # very large, on the four pairs of each head that rotate slowest
        pairs = head_size // 2
        return torch.where(torch.arange(len(like)) % pairs >= pairs - 4, 256 * values, values)
    if kind == "bias" and not module.endswith("q_proj"):
        return values / 4
    if kind == "weight" and "embed" not in module and module != "lm_head":
        return values * math.ldexp(1, _exponent(module, like.shape[-1]))
    return values


def _gemma_values(name: str, like: torch.Tensor, family: str) -> torch.Tensor | None:
    """The tensors that Gemma has otherwise. Norms after blocks do the fading, and Gemma 3 adds 1 to all norms."""
    near_one, offset, layer = 0.5 + draw(name, 6, *like.shape) / 64, int(family == "gemma3_text"), _layer(name)
    module = name.removesuffix(".weight").rpartition(".")[2]
    if layer is None:
        return signed(name, like) / 8 if like.ndim == 2 else 4 * signed(name, like) - offset
    if like.ndim == 3:
        return signed(name, like) * math.ldexp(1, _exponent(name, like.shape[-1]))
    if like.ndim == 2:
        return None
    exponents = {"scale": 3, "k_norm": -3 if family == "gemma4_text" else 0}
    exponents |= dict.fromkeys(("post_attention_layernorm", "post_feedforward_layernorm"), -min(layer, 2))
    return near_one * math.ldexp(1, exponents.get(module, 0)) - offset


def _gpt_oss_values(name: str, like: torch.Tensor) -> torch.Tensor | None:
    if name.endswith("sinks"):
        return 8 * signed(name, like)
    if name.endswith("bias"):
        return signed(name, like) / 4
    return signed(name, like) * math.ldexp(1, _exponent(name, like.shape[1])) if like.ndim == 3 else None


def _qwen35_values(name: str, like: torch.Tensor) -> torch.Tensor | None:
    """The model adds 1 to all norms but the delta rule's. Some heads remember thousands of tokens, and some a few."""
    if name.endswith("A_log"):
        return torch.tensor([-9, -1, -5, -3]).repeat(len(like))[: len(like)] + draw(name, 1, len(like))
    if name.endswith(("conv1d.weight", "dt_bias")):
        return signed(name, like)
    if like.ndim == 3:
        return signed(name, like) * math.ldexp(1, _exponent(name, like.shape[-1]))
    if like.ndim == 2:
        return None
    lowest = -1.5 if name in ("model.norm.weight", "mtp.norm.weight") else 0.5 if "linear_attn" in name else -0.5
    return lowest + draw(name, 6, *like.shape) / 64


def _family_values(name: str, like: torch.Tensor, family: str, head_size: int) -> torch.Tensor:
    own = _gemma_values(name, like, family) if family.startswith("gemma") else None
    own = _gpt_oss_values(name, like) if family == "gpt_oss" else own
    own = _qwen35_values(name, like) if family in RECURRENT else own
    return (_values(name, like, head_size) if own is None else own).to(like.dtype)


def _mxfp4(name: str, experts: int, inputs: int, outputs: int) -> dict[str, torch.Tensor]:
    """Any codes and exponents are valid, so these are drawn and not packed."""
    blocks = draw(f"{name}_blocks", 8, experts, outputs, inputs // 32, 16)
    scales = 123 + _exponent(name, inputs) + draw(f"{name}_scales", 2, *blocks.shape[:-1])
    return {f"{name}_blocks": blocks.to(torch.uint8), f"{name}_scales": scales.to(torch.uint8)}


def _grid(settings: dict[str, Any]) -> tuple[int, bool, bool]:
    """The size of a group, and whether the grid is symmetric and the inputs in activation order."""
    if settings["quant_method"] == "compressed-tensors":
        weights = settings["config_groups"]["group_0"]["weights"]
        return weights["group_size"] or -1, weights["symmetric"], weights["actorder"] == "group"
    return settings["group_size"], settings.get("sym", False), settings.get("desc_act", False)


def _replace_weight(linear: Any, tensors: dict[str, torch.Tensor]) -> None:
    del linear.weight
    for part, tensor in tensors.items():
        linear.register_buffer(part, tensor.contiguous())


def _quantise_to_fp8(linear: Any, name: str, settings: dict[str, Any]) -> torch.Tensor:
    """As _quantise. Each block has FP8's largest value, so the quantiser finds the scale that it was drawn with."""
    outputs, inputs = linear.weight.shape
    height, width = fp8_packing.block(settings, outputs, inputs)
    codes = draw(f"{name}.weight", 8, outputs, inputs).int()
    levels = ((codes & 128) + 1 + (codes & 127) % 126).to(torch.uint8).view(torch.float8_e4m3fn).float()
    levels[::height, ::width] = fp8_packing.LARGEST
    noise, method = draw(f"{name}.scales", 6, outputs // height, inputs // width), settings["quant_method"]
    if method == "compressed-tensors":
        scales = (64 + noise) * math.ldexp(1, _exponent(name, inputs) - 14)
    elif settings.get("quant_algo") == "FP8":  # it would give the modules that share an input their largest scale
        scales = torch.full_like(noise, math.ldexp(1, _exponent("", inputs) - 7))
    else:  # the others' arithmetic keeps only powers of two exactly
        scales = 2 ** (noise % 3 + _exponent(name, inputs) - 9)
    weight = levels * scales.repeat_interleave(height, 0).repeat_interleave(width, 1)
    if method == "modelopt":  # it takes the whole model at once
        linear.weight.data.copy_(weight)
    elif method == "fp8":
        _replace_weight(linear, fp8_packing.fine_grained(settings, weight))
    else:
        _replace_weight(linear, fp8_packing.compressed(settings, weight, linear.weight.dtype))
    return weight


def _quantise(linear: Any, name: str, settings: dict[str, Any]) -> torch.Tensor:
    """Replaces a module's weights by the quantiser's tensors, and returns the weights that it was given."""
    if fp8_packing.describes(settings):
        return _quantise_to_fp8(linear, name, settings)
    outputs, inputs = linear.weight.shape
    size, symmetric, reordered = _grid(settings)
    size = inputs if size == -1 else size
    positions = torch.arange(inputs, dtype=torch.int32)
    groups = (positions * (37 + 6 * sum(_indices(name))) % inputs if reordered else positions) // size

    levels = draw(f"{name}.qweight", 4, inputs, outputs)
    zeros = 4 + draw(f"{name}.qzeros", 3, inputs // size, outputs)
    zeros = torch.full_like(zeros, 8) if symmetric else zeros
    scales = (64 + draw(f"{name}.scales", 6, *zeros.shape)) * math.ldexp(1, _exponent(name, inputs) - 10)
    weight = ((levels - zeros[groups]) * scales[groups]).T
    packed = PACKERS[settings["quant_method"]](settings, weight, zeros, scales.to(linear.weight.dtype), groups)
    _replace_weight(linear, packed)
    return weight


def _is_packed(name: str, settings: dict[str, Any]) -> bool:
    if name == "lm_head":
        return bool(settings.get("lm_head")) or settings.get("ignore") == []
    if name.endswith(ROUTERS) and settings["quant_method"] != "gptq":
        return False
    if name.startswith("mtp.") and not fp8_packing.describes(settings):
        return False
    dense = [*(settings.get("modules_to_not_convert") or []), *settings.get("ignore", [])]
    return _layer(name) is not None and not any(part in name for part in dense)


def _rewrite(folder: Path, settings: dict[str, Any], family: str, head_size: int) -> dict[str, torch.Tensor]:
    """As write, in place, for a model whose files have other tensors than its modules."""
    tensors = {name: _family_values(name, like, family, head_size) for name, like in read_tensors(folder).items()}
    if settings.get("quant_method") == "mxfp4":
        for name in [name for name, tensor in tensors.items() if tensor.ndim == 3]:
            tensors |= _mxfp4(name, *tensors.pop(name).shape)
        settings = {}
    unpacked = {}
    for name in [name.removesuffix(".weight") for name, tensor in tensors.items() if tensor.ndim == 2]:
        if settings and _is_packed(name, settings):
            stored = tensors.pop(f"{name}.weight")
            linear = torch.nn.Linear(stored.shape[1], len(stored), bias=False, dtype=stored.dtype)
            unpacked[name] = _quantise(linear, name, settings)
            tensors |= linear.state_dict(prefix=f"{name}.")
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return unpacked


def mtp_config(config: Any) -> Any:
    """That of a model whose one layer is like the MTP layer."""
    return type(config)(**config.to_dict() | {"num_hidden_layers": 1, "layer_types": ["full_attention"]})


def _save_with_mtp(config: Any, folder: Path, stacked: bool) -> None:
    """transformers has no module for those tensors, so they take the names and shapes of a one-layer model's."""
    CausalModel.from_config(mtp_config(config), dtype=config.dtype).save_pretrained(
        folder, save_original_format=not stacked
    )
    own = {"mtp." + name.removeprefix("model."): like for name, like in read_tensors(folder).items()}
    own = {name: like for name, like in own.items() if name.startswith(("mtp.layers.", "mtp.norm."))}
    norm = own["mtp.norm.weight"]
    own |= {f"mtp.pre_fc_norm_{kind}.weight": norm.clone() for kind in ("embedding", "hidden")}
    own["mtp.fc.weight"] = norm.repeat(len(norm), 2)
    CausalModel.from_config(config, dtype=config.dtype).save_pretrained(folder, save_original_format=not stacked)
    save_file({name: like.clone() for name, like in (read_tensors(folder) | own).items()}, folder / "both")
    (folder / "both").replace(folder / "model.safetensors")


def write(config_path: Path, folder: Path) -> dict[str, torch.Tensor]:
    """Returns the weights of each packed module as they were before packing, which loses nothing of them."""
    config = transformers.AutoConfig.from_pretrained(config_path)
    settings = json.loads(config_path.read_text()).get("quantization_config") or {}
    if config.model_type in RECURRENT:  # Qwen3.5 has all experts in one tensor, until they are quantised
        _save_with_mtp(config, folder, stacked=config.model_type != "qwen3_next" and not settings)
        return _rewrite(folder, settings, config.model_type, config.head_dim)
    model = CausalModel.from_config(config, dtype=config.dtype)
    head_size = model.get_decoder().layers[0].self_attn.head_dim
    if hasattr(config, "num_experts_per_tok") or config.model_type.startswith("gemma"):
        model.save_pretrained(folder)
        return _rewrite(folder, settings, config.model_type, head_size)

    for name, parameter in model.named_parameters():
        parameter.data.copy_(_values(name, parameter, head_size))

    unpacked, cache_scales = {}, {}
    for name, module in model.named_modules():
        if settings and isinstance(module, torch.nn.Linear) and _is_packed(name, settings):
            unpacked[name] = _quantise(module, name, settings)
        if settings.get("kv_cache_scheme") and name.endswith("self_attn"):
            for scale in ("k_scale", "v_scale"):  # small enough that a few values saturate
                cache_scales[f"{name}.{scale}"] = float(64 + draw(f"{name}.{scale}", 6, 1)) / 2**14
    if settings.get("quant_method") == "modelopt":
        fp8_packing.export_modelopt(settings, model, cache_scales, folder)
        return unpacked
    for name, value in cache_scales.items():
        attention, _, scale = name.rpartition(".")
        model.get_submodule(attention).register_buffer(scale, torch.tensor([value], dtype=config.dtype))
    model.save_pretrained(folder, max_shard_size="500KB")
    return unpacked

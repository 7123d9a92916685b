"""AutoAWQ's own packer and unpacker, so that no layout is checked only against Hunch's idea of it.

Install it with `pip install --no-deps autoawq==0.2.9`, or put its sources on PYTHONPATH.
"""

import functools
import importlib
import importlib.util
import sys
import types
from typing import Any

import torch

BITS = 4


def settings(group: int) -> dict[str, Any]:
    """The quantization_config that AutoAWQ writes."""
    return {"quant_method": "awq", "bits": BITS, "group_size": group, "zero_point": True, "version": "gemm"}


@functools.cache
def _linear() -> str:
    """Makes the linear modules importable alone: the rest of AutoAWQ needs a transformers that is long gone."""
    spec = importlib.util.find_spec("awq")
    if spec is None or not spec.submodule_search_locations:
        sys.exit("AutoAWQ is missing: pip install --no-deps autoawq==0.2.9")
    root = spec.submodule_search_locations[0]
    for name in ("awq", "awq.utils", "awq.modules", "awq.modules.linear", "awq.modules.triton", "awq.utils.utils"):
        sys.modules[name] = types.ModuleType(name)
    for name in ("awq.utils", "awq.modules.linear"):
        sys.modules[name].__path__ = [root + name.removeprefix("awq").replace(".", "/")]
    vars(sys.modules["awq.utils.utils"])["get_best_device"] = lambda: "cpu"
    return "awq.modules.linear"


def _gemm() -> Any:
    return importlib.import_module(f"{_linear()}.gemm")


def tensors(
    settings: dict[str, Any], weight: torch.Tensor, zeros: torch.Tensor, scales: torch.Tensor, _: torch.Tensor
) -> dict[str, torch.Tensor]:
    """Packs in any of AutoAWQ's versions, with the arguments that int4_packing describes."""
    version = settings["version"].lower()
    kind = {"gemm": "WQLinear_GEMM", "gemv": "WQLinear_GEMV", "gemv_fast": "WQLinear_GEMVFast"}[version]
    linear = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False)
    linear.weight.data = weight
    scales, group = scales.float(), weight.shape[1] // len(scales)
    if version != "gemm":
        zeros, scales = zeros.T, scales.T
    packer = getattr(importlib.import_module(f"{_linear()}.{version}"), kind)
    return dict(packer.from_linear(linear, BITS, group, scales=scales, zeros=zeros).state_dict())


def pack(model: Any, module: str, levels: torch.Tensor, zeros: torch.Tensor, scales: torch.Tensor) -> None:
    """Replaces a linear module by AutoAWQ's. levels is [in, out]; zeros and scales are [groups, out]."""
    group = len(levels) // len(scales)
    linear = model.get_submodule(module)
    linear.weight.data = ((levels - zeros.repeat_interleave(group, 0)) * scales.repeat_interleave(group, 0)).T
    packed = _gemm().WQLinear_GEMM.from_linear(linear, BITS, group, scales=scales, zeros=zeros)
    model.set_submodule(module, packed)


def unpack(qweight: torch.Tensor, qzeros: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """Returns the float32 [out, in] weights of a packed module."""
    weights: torch.Tensor = _gemm().dequantize_gemm(qweight, qzeros, scales.float(), BITS, len(qweight) // len(scales))
    return weights.T


def short_scales(scales: torch.Tensor) -> torch.Tensor:
    """Rounds to 7 significant bits. A weight then fits float16 exactly, and is the same on every back end."""
    mantissa, exponent = torch.frexp(scales.clamp(min=2**-14))
    return torch.ldexp(torch.round(mantissa * 128) / 128, exponent)

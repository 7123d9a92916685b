"""The packing code of AutoGPTQ and compressed-tensors, beside AutoAWQ's in awq_packing.

    pip install --no-deps auto-gptq==0.7.1 compressed-tensors==0.12.2 frozendict loguru

Each function takes the [out, in] weights of a module, which must lie on the grid of its [groups, out] zeros and scales,
and the group of each input. It returns the module's tensors.
"""

import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

import torch

BITS = 4
Tensors = dict[str, torch.Tensor]


def _auto_gptq() -> Any:
    """Imports the packer alone: the rest of the package needs a transformers that is long gone."""
    package = importlib.util.find_spec("auto_gptq")
    if package is None or package.origin is None:
        sys.exit("AutoGPTQ is missing: pip install --no-deps auto-gptq==0.7.1")
    importlib.import_module("transformers.pytorch_utils")
    path = Path(package.origin).parent / "nn_modules" / "qlinear" / "qlinear_cuda.py"
    spec: Any = importlib.util.spec_from_file_location("qlinear", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def gptq(
    settings: dict[str, Any], weight: torch.Tensor, zeros: torch.Tensor, scales: torch.Tensor, groups: torch.Tensor
) -> Tensors:
    outputs, inputs = weight.shape
    linear = torch.nn.Linear(inputs, outputs, bias=False)
    linear.weight.data = weight
    packed = _auto_gptq().QuantLinear(BITS, settings["group_size"], inputs, outputs, bias=False)
    packed.pack(linear, scales.T.float(), zeros.T.clone(), groups)
    if settings.get("checkpoint_format") == "gptq_v2":
        packed.qzeros += 0x11111111  # all that GPTQModel's conversion does
    return {"qweight": packed.qweight, "qzeros": packed.qzeros, "scales": scales, "g_idx": packed.g_idx}


def compressed(
    settings: dict[str, Any], weight: torch.Tensor, zeros: torch.Tensor, scales: torch.Tensor, groups: torch.Tensor
) -> Tensors:
    library: Any = importlib.import_module("compressed_tensors")
    scheme = library.quantization.QuantizationArgs(**settings["config_groups"]["group_0"]["weights"])
    order = {"weight_g_idx": groups} if scheme.actorder == "group" else {}
    signed_zeros = (zeros.T - 2 ** (BITS - 1)).to(torch.int8)
    packed: Tensors = library.compressors.PackedQuantizationCompressor().compress_weight(
        weight, scales.T.float(), scheme, signed_zeros, order.get("weight_g_idx")
    )
    return packed | order | {"weight_scale": scales.T}

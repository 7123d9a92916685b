"""The FP8 quantisers of transformers, compressed-tensors and ModelOpt.

    pip install --no-deps compressed-tensors==0.12.2 nvidia-modelopt==0.49.0 frozendict loguru
    pip install scipy rich 'pulp<4' regex omegaconf

Weights are [out, in], and scales have one for each block of those.
"""

import copy
import importlib
import json
import types
from pathlib import Path
from typing import Any

import torch

LARGEST = 448
INPUT_SCALE = 2**-6  # in place of a calibrated one, which no other language could repeat
Tensors = dict[str, torch.Tensor]
MODELOPT_RECIPES = {
    "FP8": "FP8_DEFAULT_CFG",
    "FP8_PER_CHANNEL_PER_TOKEN": "FP8_PER_CHANNEL_PER_TOKEN_CFG",
    "FP8_PB_WO": "FP8_2D_BLOCKWISE_WEIGHT_ONLY_CFG",
}


def describes(settings: dict[str, Any]) -> bool:
    """Whether a quantization_config is for FP8 weights."""
    return settings["quant_method"] in ("fp8", "modelopt") or settings.get("format") == "float-quantized"


def block(settings: dict[str, Any], outputs: int, inputs: int) -> tuple[int, int]:
    """The outputs and inputs that share a scale."""
    weights = settings["config_groups"]["group_0"]["weights"] if "config_groups" in settings else {}
    if weights.get("strategy") == "channel":
        return 1, inputs
    height, width = settings.get("weight_block_size") or weights.get("block_structure") or (outputs, inputs)
    return height, width


def fine_grained(settings: dict[str, Any], weight: torch.Tensor) -> Tensors:
    """transformers finds the scales itself."""
    config = importlib.import_module("transformers").FineGrainedFP8Config(**settings)
    quantiser = importlib.import_module("transformers.integrations.finegrained_fp8").Fp8Quantize
    made = quantiser(types.SimpleNamespace(quantization_config=config)).convert({"module.weight": weight})
    static = {"activation_scale": torch.tensor(INPUT_SCALE)} if config.activation_scheme == "static" else {}
    return {name.removeprefix("module."): tensor for name, tensor in made.items()} | static


def compressed(settings: dict[str, Any], weight: torch.Tensor, dtype: torch.dtype) -> Tensors:
    """The library's own modules give the scales their names, types and shapes."""
    library: Any = importlib.import_module("compressed_tensors")
    scheme = library.quantization.QuantizationScheme(**settings["config_groups"]["group_0"])
    module: Any = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False, dtype=dtype)
    library.quantization.initialize_module_for_quantization(module, scheme, force_zero_point=False)
    height, width = block(settings, *weight.shape)
    peaks = weight.abs().reshape(-1, height, weight.shape[1] // width, width).amax((1, 3))
    scales, _ = library.quantization.utils.calculate_qparams(-peaks, peaks, scheme.weights)
    module.weight_scale.data.copy_(scales.reshape(module.weight_scale.shape))
    if hasattr(module, "input_scale"):
        module.input_scale.data.fill_(INPUT_SCALE)
    compressor = library.compressors.FloatQuantizationCompressor()
    made: Tensors = module.state_dict() | compressor.compress_weight(
        weight, module.weight_scale.float(), scheme.weights
    )
    return made


def export_modelopt(settings: dict[str, Any], model: Any, cache_scales: dict[str, float], folder: Path) -> None:
    """Quantises and saves a whole model, and checks that ModelOpt describes it by the same settings."""
    quantization: Any = importlib.import_module("modelopt.torch.quantization")
    recipe = copy.deepcopy(getattr(quantization, MODELOPT_RECIPES[settings["quant_algo"]]))
    recipe["quant_cfg"] += [{"quantizer_name": f"{name}.*", "enable": False} for name in settings["ignore"]]
    if cache_scales:
        recipe["quant_cfg"] += quantization.FP8_KV_CFG["quant_cfg"]
    del model.config.quantization_config
    quantization.quantize(model, recipe, lambda m: m(torch.arange(8)[None]))
    for name, module in model.named_modules():
        if name.endswith("input_quantizer") and module.amax is not None:
            module.amax.fill_(LARGEST * INPUT_SCALE)
        if name.endswith("_bmm_quantizer") and module.amax is not None:
            module.reset_amax()
            module.amax = torch.tensor(LARGEST * cache_scales[name.replace("_bmm_quantizer", "_scale")])
    importlib.import_module("modelopt.torch.export").export_hf_checkpoint(model, export_dir=folder)
    written = json.loads((folder / "config.json").read_text())["quantization_config"]
    if written != settings:
        raise ValueError(f"ModelOpt wrote the settings {json.dumps(written)}")

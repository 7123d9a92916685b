"""The reference for Hunch's logits: transformers in float32, with keys and values rounded as Hunch's cache does."""

import contextlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import awq_packing
import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import load_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors
from transformers.masking_utils import causal_mask_function, sliding_window_causal_mask_function
from transformers.models.gpt_oss.modeling_gpt_oss import eager_attention_forward as attend_with_sinks

TESTDATA = Path(__file__).resolve().parent.parent / "testdata"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
CACHES = ("f16", "fp8_e4m3")
CausalModel: Any = transformers.AutoModelForCausalLM
VisionModel: Any = transformers.AutoModelForImageTextToText
ROUTERS = (".gate", ".router", ".router.proj", ".router.layer")
ROWS_AT_ONCE = 512  # of attention scores, which whole would not fit at 32,000 positions


def locate(name: str) -> Path:
    """Returns the folder of a model that is given as a path or as a Hugging Face name."""
    if Path(name).is_dir():
        return Path(name)
    return Path(snapshot_download(name, allow_patterns=["*.json", "*.jinja", "*.safetensors"]))


def read_tensors(folder: Path, device: str = "cpu") -> dict[str, torch.Tensor]:
    files = sorted(folder.glob("*.safetensors"))
    return {name: tensor for file in files for name, tensor in load_file(file, device=device).items()}


def empty_model(folder: Path, **overrides: Any) -> Any:
    """Builds the unquantised architecture of a config.json, with no storage for its weights."""
    config = transformers.AutoConfig.from_pretrained(folder)
    vars(config).pop("quantization_config", None)
    with torch.device("meta"):
        return (VisionModel if hasattr(config, "vision_config") else CausalModel).from_config(config, **overrides)


def _filled_model(folder: Path, tensors: dict[str, torch.Tensor], **overrides: Any) -> Any:
    """transformers itself maps the names and layouts of a checkpoint to those of its modules."""
    empty = empty_model(folder)
    model, report = type(empty).from_pretrained(
        None, config=empty.config, state_dict=tensors, dtype=torch.float32, output_loading_info=True, **overrides
    )
    if any(report.values()):
        raise ValueError(f"transformers does not take the tensors of {folder}: {report}")
    return model.to(DEVICE)


def _stored(x: torch.Tensor, dtype: torch.dtype, scale: float) -> torch.Tensor:
    largest, scale = torch.finfo(dtype).max, 1 if dtype == torch.float16 else scale
    return (x / scale).clamp(-largest, largest).to(dtype).float() * scale


class Reference:
    """A checkpoint. Packed modules take the weights that are given for them, or else AutoAWQ unpacks them."""

    def __init__(self, folder: Path, unpacked: dict[str, torch.Tensor] | None = None) -> None:
        self.cache = CACHES[0]
        self.half_activations = False
        attention = f"cached_{id(self)}"
        transformers.AttentionInterface.register(attention, self._attend)
        tensors = read_tensors(folder, DEVICE)
        scales = {name: float(tensors.pop(name)) for name in list(tensors) if name.endswith((".k_scale", ".v_scale"))}
        for module, weight in (unpacked or {}).items():
            for name in [name for name in tensors if name.rpartition(".")[0] == module and name != f"{module}.bias"]:
                del tensors[name]
            tensors[f"{module}.weight"] = weight.to(DEVICE)
        for module in [name.removesuffix(".qweight") for name in tensors if name.endswith(".qweight")]:
            packed = [tensors.pop(f"{module}.{part}") for part in ("qweight", "qzeros", "scales")]
            tensors[f"{module}.weight"] = awq_packing.unpack(*packed)
        for name in [name.removesuffix("_blocks") for name in tensors if name.endswith("_blocks")]:
            blocks, exponents = tensors.pop(f"{name}_blocks"), tensors.pop(f"{name}_scales")
            tensors[name] = convert_moe_packed_tensors(blocks, exponents, dtype=torch.float32)
        self.mtp = {name: tensors.pop(name) for name in list(tensors) if name.startswith("mtp.")}
        self.model = _filled_model(folder, tensors, attn_implementation=attention)
        for name, value in scales.items():
            module, _, scale = name.rpartition(".")
            attention = module.removesuffix(f".{scale[0]}_proj")  # ModelOpt keeps them in the projections
            setattr(self.model.get_submodule(attention), scale, value)

    def use_half_activations(self) -> None:
        """Rounds weights and the inputs of every product to float16 from now on, as the CUDA back end does."""
        self.half_activations = True
        for module in self.model.modules():
            if isinstance(module, torch.nn.Linear | torch.nn.Embedding):
                module.weight.data = module.weight.data.half().float()
            if isinstance(module, torch.nn.Linear):
                module.register_forward_pre_hook(lambda _, inputs: inputs[0].half().float())

    def _attend(
        self, module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *_: Any, **options: Any
    ) -> tuple[torch.Tensor, None]:
        """Causal attention over one whole sequence. Each tensor is [1, heads, positions, head size]."""
        value_type = torch.float16 if self.cache == "f16" else torch.float8_e4m3fn
        key_type = value_type if module.k_proj.bias is None else torch.float16
        sharing = query.shape[1] // key.shape[1]
        key = _stored(key, key_type, getattr(module, "k_scale", 1)).repeat_interleave(sharing, 1)
        value = _stored(value, value_type, getattr(module, "v_scale", 1)).repeat_interleave(sharing, 1)
        if self.half_activations:
            query = query.half().float()
        positions = torch.arange(query.shape[2], device=query.device)
        window, scale = options.get("sliding_window"), options["scaling"]
        rule: Any = sliding_window_causal_mask_function(window) if window else causal_mask_function
        parts = []
        for first in range(0, len(positions), ROWS_AT_ONCE):
            end = first + ROWS_AT_ONCE
            visible = rule(0, 0, positions[first:end, None], positions[None, :end])
            queries, keys, values = query[:, :, first:end], key[:, :, :end], value[:, :, :end]
            if "s_aux" in options:  # that function repeats the heads itself
                mask = torch.where(visible, 0, -torch.inf)
                out = attend_with_sinks(module, queries, keys[:, ::sharing], values[:, ::sharing], mask, scale)[0]
                parts.append(out.transpose(1, 2))
            else:
                parts.append(
                    torch.nn.functional.scaled_dot_product_attention(queries, keys, values, visible, scale=scale)
                )
        return torch.cat(parts, 2).transpose(1, 2), None

    def logits(self, tokens: Sequence[int], positions: Sequence[int], cache: str) -> list[torch.Tensor]:
        """Teacher-forces the tokens, and returns the logits that follow each of the positions."""
        self.cache = cache
        with torch.inference_mode():
            ids, kept = torch.tensor([tokens], device=DEVICE), torch.tensor(list(positions), device=DEVICE)
            return list(self.model(ids, use_cache=False, logits_to_keep=kept).logits[0])

    def route_margins(self, tokens: Sequence[int]) -> list[float]:
        """For each position, the least by which a chosen expert's score is above that of one that is not."""
        config, margins = self.model.config, [torch.full((len(tokens),), torch.inf, device=DEVICE)]

        def note(router: Any, inputs: tuple[torch.Tensor, ...]) -> None:
            active = getattr(config, "num_experts_per_tok", None) or config.top_k_experts
            scores = torch.nn.functional.linear(inputs[0], router.weight, getattr(router, "bias", None))
            best = scores.reshape(len(tokens), -1).topk(active + 1).values
            margins.append(best[:, -2] - best[:, -1])

        with contextlib.ExitStack() as hooks:
            for name, module in self.model.named_modules():
                if name.endswith(ROUTERS) and hasattr(module, "weight"):
                    hooks.enter_context(module.register_forward_pre_hook(note))
            self.logits(tokens, [0], CACHES[0])
        return [float(margin) for margin in torch.stack(margins).amin(0)]

    def streams(self, tokens: Sequence[int], count: int) -> list[list[float]]:
        """The first values of the last token's residual stream, as it enters each layer."""
        self.cache = CACHES[0]
        with torch.inference_mode():
            output = self.model(torch.tensor([tokens], device=DEVICE), use_cache=False, output_hidden_states=True)
        return [[round(x, 5) for x in state[0, -1, :count].tolist()] for state in output.hidden_states[:-1]]

    def case(self, tokens: Sequence[int], positions: Sequence[int], cache: str, top: int) -> dict[str, Any]:
        """What the Go tests compare with: the largest logits after each of the positions."""
        best = torch.stack(self.logits(tokens, positions, cache)).topk(top)
        rows = [
            {"position": position, "ids": ids, "logits": [round(logit, 5) for logit in logits]}
            for position, ids, logits in zip(positions, best.indices.tolist(), best.values.tolist(), strict=True)
        ]
        return {"cache": cache, "tokens": list(tokens), "rows": rows}


def write_expected(path: Path, expected: dict[str, Any]) -> None:
    """Writes JSON with a line for each row of logits."""
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(expected, separators=(",", ":"))
    for opening in ('{"cache"', '{"position"'):
        text = text.replace(opening, "\n" + opening)
    path.write_text(text + "\n")

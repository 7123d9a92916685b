"""An EAGLE-3 head in plain PyTorch, with the tensors and the config.json of the speculators layout."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ROPE_THETA, EPSILON = 10000.0, 1e-5
ATTENTION, MLP = "layers.0.self_attn.", "layers.0.mlp."


def configure(name: str, target: Any, vocabulary: int) -> dict[str, Any]:
    """The head is one layer of the target's size. Norming every state keeps a short training stable."""
    depth, sizes = target.num_hidden_layers, ["hidden_size", "intermediate_size", "head_dim", "vocab_size"]
    sizes += ["num_attention_heads", "num_key_value_heads", "max_position_embeddings"]
    layer = {"model_type": "llama", "num_hidden_layers": 1, "rope_theta": ROPE_THETA, "rms_norm_eps": EPSILON}
    return {
        "architectures": ["Eagle3Speculator"],
        "speculators_model_type": "eagle3",
        "speculators_config": {
            "algorithm": "eagle3",
            "default_proposal_method": "greedy",
            "proposal_methods": [{"proposal_type": "greedy", "speculative_tokens": 3}],
            "verifier": {"name_or_path": name, "architectures": target.architectures},
        },
        "dtype": "float16",
        "draft_vocab_size": vocabulary,
        "eagle_aux_hidden_state_layer_ids": sorted([2, depth // 2, depth - 3]),
        "fc_norm": True,
        "norm_before_residual": True,
        "norm_output": True,
        "transformer_layer_config": layer | {size: getattr(target, size) for size in sizes},
    }


class Head:
    """ids are the target's ids of its outputs. It has no embedding table of its own."""

    def __init__(self, config: dict[str, Any], weights: dict[str, torch.Tensor], ids: torch.Tensor) -> None:
        self.config, self.weights, self.ids = config, weights, ids

    @classmethod
    def untrained(cls, config: dict[str, Any], target: Any, ids: torch.Tensor) -> "Head":
        layer = config["transformer_layer_config"]
        width, inner = layer["hidden_size"], layer["intermediate_size"]
        queries, keys = (layer[f"num_{kind}_heads"] * layer["head_dim"] for kind in ("attention", "key_value"))
        shapes = {
            "fc": (width, 3 * width),
            ATTENTION + "q_proj": (queries, 2 * width),
            ATTENTION + "k_proj": (keys, 2 * width),
            ATTENTION + "v_proj": (keys, 2 * width),
            ATTENTION + "o_proj": (width, queries),
            MLP + "gate_proj": (inner, width),
            MLP + "up_proj": (inner, width),
            MLP + "down_proj": (width, inner),
        }
        norms = ["norm", *(f"fc_norm.{i}" for i in range(3))]
        norms += [f"layers.0.{norm}" for norm in ("input_layernorm", "hidden_norm", "post_attention_layernorm")]
        weights = {module: torch.randn(shape) / shape[1] ** 0.5 for module, shape in shapes.items()}
        weights |= {module: torch.ones(width) for module in norms}
        weights["lm_head"] = target.get_output_embeddings().weight.detach()[ids].float()
        return cls(config, {module: weight.to(DEVICE).requires_grad_() for module, weight in weights.items()}, ids)

    @classmethod
    def load(cls, folder: Path) -> "Head":
        tensors = load_file(folder / "model.safetensors", device=DEVICE)
        weights = {name.removesuffix(".weight"): t.float() for name, t in tensors.items() if name.endswith(".weight")}
        ids = tensors["d2t"] + torch.arange(len(tensors["d2t"]), device=DEVICE)
        return cls(json.loads((folder / "config.json").read_text()), weights, ids)

    def save(self, folder: Path) -> None:
        ids = self.ids.cpu()
        drafted = torch.zeros(self.config["transformer_layer_config"]["vocab_size"], dtype=torch.bool)
        tensors = {f"{module}.weight": weight.detach().half().cpu() for module, weight in self.weights.items()}
        tensors |= {"d2t": ids - torch.arange(len(ids)), "t2d": drafted.index_fill(0, ids, True)}
        save_file(tensors, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(self.config, indent=2) + "\n")

    def linear(self, module: str, x: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.linear(x, self.weights[module])

    def norm(self, module: str, x: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.rms_norm(x.float(), x.shape[-1:], self.weights[module], EPSILON)

    def heads(self, module: str, x: torch.Tensor, first_position: int | None) -> torch.Tensor:
        """Returns [texts, heads, rows, head size], rotated if there is a position."""
        size = self.config["transformer_layer_config"]["head_dim"]
        x = self.linear(ATTENTION + module, x).unflatten(-1, (-1, size)).transpose(1, 2)
        if first_position is not None:
            frequencies = ROPE_THETA ** -(torch.arange(0, size, 2, device=DEVICE) / size)
            angles = (first_position + torch.arange(x.shape[2], device=DEVICE))[:, None] * frequencies
            (low, high), cos, sin = x.chunk(2, -1), angles.cos(), angles.sin()
            x = torch.cat([low * cos - high * sin, high * cos + low * sin], -1).to(x.dtype)
        return x.repeat_interleave(self.config["transformer_layer_config"]["num_attention_heads"] // x.shape[1], 1)

    def rounds(self, streams: list[torch.Tensor], embeddings: torch.Tensor, count: int) -> list[torch.Tensor]:
        """Drafts from every token of some texts at once, as if each draft were accepted.

        streams is the target's hidden_states. In round n, row i has the logits of token i + n + 2. It attends to the
        first round's rows up to its own, and to its own row of each later round.
        """
        taps = self.config["eagle_aux_hidden_state_layer_ids"]
        state = self.linear("fc", torch.cat([self.norm(f"fc_norm.{i}", streams[t]) for i, t in enumerate(taps)], -1))
        own = torch.eye(state.shape[1], dtype=torch.bool, device=DEVICE)
        keys, values, logits = [], [], []
        for n in range(count):
            state = self.norm("layers.0.hidden_norm", state)
            x = torch.cat([self.norm("layers.0.input_layernorm", embeddings.roll(-n - 1, 1)), state], -1)
            keys.append(self.heads("k_proj", x, n))
            values.append(self.heads("v_proj", x, None))
            visible = torch.cat([torch.ones_like(own).tril(), *[own] * n], 1)
            attended = torch.nn.functional.scaled_dot_product_attention(
                self.heads("q_proj", x, n), torch.cat(keys, 2), torch.cat(values, 2), visible
            )
            state = state + self.linear(ATTENTION + "o_proj", attended.transpose(1, 2).flatten(2))
            x = self.norm("layers.0.post_attention_layernorm", state)
            x = torch.nn.functional.silu(self.linear(MLP + "gate_proj", x)) * self.linear(MLP + "up_proj", x)
            state = self.norm("norm", state + self.linear(MLP + "down_proj", x))
            logits.append(self.linear("lm_head", state))
        return logits

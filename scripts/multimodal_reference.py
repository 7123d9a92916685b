"""Regenerates testdata/multimodal: tiny models inside multimodal checkpoints, as transformers saves and runs them."""

import json
import tempfile
from pathlib import Path
from typing import Any

import tiny_models
import transformers
from model_reference import TINY_POSITIONS, TINY_TOKENS, TOP
from reference import CACHES, TESTDATA, Reference, VisionModel, read_tensors, write_expected

VISION = {"hidden_size": 16, "intermediate_size": 16, "patch_size": 2}
ROPE = {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [24, 20, 20], "mrope_interleaved": True}
# For each model_type: a tiny model, the changes that make its text_config, and the rest of its vision_config.
FAMILIES: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    "gemma3": ("gemma3", {}, {"num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 32}),
    "gemma4": ("gemma4-moe", {}, {"num_hidden_layers": 1, "position_embedding_size": 4}),
    "mistral3": ("mistral", {}, {"model_type": "pixtral", "num_hidden_layers": 1, "num_attention_heads": 1}),
    "qwen3_vl": (
        "qwen3",
        {"model_type": "qwen3_vl_text", "rope_parameters": ROPE},
        {"depth": 1, "num_heads": 1, "out_hidden_size": 160, "deepstack_visual_indexes": [0]},
    ),
    "qwen3_5": ("qwen3_5", {}, {"depth": 1, "num_heads": 1, "out_hidden_size": 96}),
    "qwen3_5_moe": ("qwen3_5-moe", {}, {"depth": 1, "num_heads": 1, "out_hidden_size": 96}),
}


def expected(family: str, folder: Path) -> dict[str, Any]:
    name, changes, vision = FAMILIES[family]
    path = tiny_models.CONFIGS / f"{name}.json"
    tiny_models.write(path, folder / "plain")
    plain = {key: tensor for key, tensor in read_tensors(folder / "plain").items() if not key.startswith("mtp.")}
    text = json.loads(path.read_text()) | changes
    del text["architectures"]
    tied = text.get("tie_word_embeddings", True)
    config = transformers.AutoConfig.for_model(
        family, text_config=text, vision_config=VISION | vision, tie_word_embeddings=tied
    )
    model = VisionModel.from_config(config, dtype=text["dtype"])
    if (head := plain.pop("lm_head.weight", None)) is not None:
        model.lm_head.weight.data.copy_(head)
    model.get_decoder().load_state_dict({key.removeprefix("model."): tensor for key, tensor in plain.items()})
    model.save_pretrained(folder, save_original_format=family != "qwen3_5_moe")  # published with stacked experts

    tokens = (tiny_models.draw("tokens", 16, TINY_TOKENS) % text["vocab_size"]).int().tolist()
    return {
        "kind": "tiny",
        "checkpoint": name,
        "config": json.loads((folder / "config.json").read_text()),
        "tensors": sorted(read_tensors(folder)),
        "cases": [Reference(folder).case(tokens, TINY_POSITIONS, CACHES[0], TOP)],
    }


def main() -> None:
    for family in FAMILIES:
        with tempfile.TemporaryDirectory() as temporary:
            write_expected(TESTDATA / "multimodal" / f"{family}.json", expected(family, Path(temporary)))


if __name__ == "__main__":
    main()

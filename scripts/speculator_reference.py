"""Regenerates testdata/speculators.json from the MLP speculator of its makers, IBM's fms-extras.

That package and ibm-fms must be importable. internal/model/modeltest builds the same tensors in Go.
"""

import importlib
import json
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from model_reference import TOP, digest
from reference import TESTDATA
from safetensors.torch import save_file
from tiny_models import draw, signed

INPUT, INNER, VOCABULARY, STAGES, SEQUENCES = 128, 96, 320, 3, 5


def values(name: str, like: torch.Tensor) -> torch.Tensor:
    if ".ln." in name and name.endswith("weight"):
        return 0.5 + draw(name, 6, *like.shape) / 64
    return signed(name, like.half()) / (2 if ".head." in name else 4)


def expected(tied: bool) -> dict[str, Any]:
    with mock.patch("fms.utils.serialization.register_adapter"):  # of tensor names, in a form that ibm-fms has dropped
        kind = importlib.import_module("fms_extras.models.speculator").MLPSpeculator
    speculator = kind(INPUT, INNER, VOCABULARY, STAGES, tie_weights=tied, scale_input=tied)
    tensors = {}
    for name, parameter in speculator.named_parameters(prefix="speculator"):  # each shared one once
        parameter.data = values(name, parameter)
        tensors[name] = parameter.data.half()
    with tempfile.TemporaryDirectory() as folder:
        save_file(tensors, Path(folder) / "model.safetensors")
        stored = digest(Path(folder))

    states = 2 * signed("states", torch.empty(SEQUENCES, 1, INPUT).half())
    tokens = draw("tokens", 16, SEQUENCES, 1 + STAGES).long() % VOCABULARY
    best = speculator(states, tokens)[:, :, 0].topk(TOP)
    stages = [
        {
            "tokens": tokens[:, stage].tolist(),
            "rows": [
                {"ids": ids, "logits": [round(logit, 5) for logit in logits]}
                for ids, logits in zip(best.indices[stage].tolist(), best.values[stage].tolist(), strict=True)
            ],
        }
        for stage in range(STAGES)
    ]
    return {"tied": tied, "digest": stored, "stages": stages}


def main() -> None:
    text = json.dumps([expected(tied) for tied in (False, True)], separators=(",", ":"))
    (TESTDATA / "speculators.json").write_text(text.replace('{"ids"', '\n{"ids"') + "\n")


if __name__ == "__main__":
    main()

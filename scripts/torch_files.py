"""Writes the fixtures of internal/checkpoint: the same few tensors from torch.save and from safetensors."""

import argparse
from pathlib import Path

import torch
from safetensors.torch import save_file

FOLDER = Path(__file__).resolve().parent.parent / "internal" / "checkpoint" / "testdata"


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    torch.manual_seed(0)
    cube = torch.randn(3, 4, 5).half()
    tensors = torch.nn.Linear(3, 2).state_dict()  # an OrderedDict with attributes, as a model's is
    tensors.update(
        cube=cube,
        tied=cube,
        rows=cube[1:],
        column=cube[:, 2, 1:4],
        transposed=cube.transpose(0, 2),
        brain=torch.randn(7).bfloat16(),
        words=torch.randint(-(2**31), 2**31, (2, 3), dtype=torch.int32),
        scalar=torch.tensor(7),
        empty=torch.zeros(0, 4),
        parameter=torch.nn.Parameter(torch.randn(2)),
    )
    save_file({name: tensor.detach().contiguous().clone() for name, tensor in tensors.items()}, FOLDER / "same")
    torch.save(tensors, FOLDER / "archive")
    torch.save(tensors, FOLDER / "stream", _use_new_zipfile_serialization=False)
    torch.save(dict(tensors), FOLDER / "protocol4", pickle_protocol=4)
    torch.save({"cube": cube, "arguments": argparse.Namespace(steps=1)}, FOLDER / "code")
    torch.save({"model": {"cube": cube}}, FOLDER / "nested")


if __name__ == "__main__":
    main()

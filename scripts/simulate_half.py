"""Measures how far float16 activations alone move the reference's logits. testdata/bounds.json is set from this.

Takes files of expected values, from testdata/expected or from parity.py. Hunch does not run.
"""

import argparse
import json
import tempfile
from pathlib import Path

import tiny_models
import torch
from reference import CACHES, Reference, locate


def simulate(path: Path, scratch: Path) -> None:
    expected = json.loads(path.read_text())
    if expected["kind"] == "tiny":
        reference = Reference(scratch, tiny_models.write(tiny_models.CONFIGS / path.name, scratch))
    else:
        reference = Reference(locate(expected["checkpoint"]))
    reference.use_half_activations()
    for cache in CACHES:
        errors, gaps = [], []
        for case in (case for case in expected["cases"] if case["cache"] == cache):
            rows = case["rows"]
            simulated = reference.logits(case["tokens"], [row["position"] for row in rows], cache)
            for row, logits in zip(rows, simulated, strict=True):
                got, want = logits[row["ids"]].cpu(), torch.tensor(row["logits"])
                errors.append(got - want)
                gaps.append(float(want[0] - want[got.argmax()]))
        error = torch.stack(errors)
        print(
            f"{path.stem:24} {cache:9} {len(gaps):5} rows  largest {error.abs().max():.4f}  "
            f"mean {error.abs().mean():.4f}  near-ties {sum(gap > 0 for gap in gaps)} up to {max(gaps):.4f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("expected", type=Path, nargs="+")
    for path in parser.parse_args().expected:
        with tempfile.TemporaryDirectory() as scratch:
            simulate(path, Path(scratch))


if __name__ == "__main__":
    main()

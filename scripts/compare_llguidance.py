"""Times Hunch's token masks beside llguidance's, on the schemas and instances of JSONSchemaBench.

    pip install llguidance mistral_common
    python scripts/compare_llguidance.py jsonschemabench/maskbench/data

Both get the 131,072 tokens of Mistral's Tekken vocabulary and one core. A token's time is that of its mask and of
taking it. Every instance starts from a grammar that has been compiled and no more, so nothing is remembered from
another. Only schemas that both engines pass are counted.
"""

import argparse
import base64
import ctypes
import json
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import llguidance
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer


@dataclass
class Timing:
    """One schema's times in microseconds."""

    passed: bool = False
    compile: float = 0
    masks: list[float] = field(default_factory=list)


class Tekken:
    """The vocabulary, in the form that llguidance wraps."""

    def __init__(self) -> None:
        self.tokenizer = MistralTokenizer.v3(is_tekken=True).instruct_tokenizer.tokenizer
        self.special_token_ids = list(range(self.tokenizer.num_special_tokens))
        self.eos_token_id, self.bos_token_id = self.tokenizer.eos_id, self.tokenizer.bos_id
        self.tokens = [self.tokenizer.id_to_piece(i).encode() for i in self.special_token_ids]
        self.tokens += [self.tokenizer.id_to_byte_piece(i) for i in range(len(self.tokens), self.tokenizer.n_words)]

    def __call__(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, bos=False, eos=False))


def read_case(path: Path, tekken: Tekken) -> dict[str, Any]:
    case = json.loads(path.read_text(encoding="utf-8"))
    tests = [{"valid": t["valid"], "tokens": tekken(json.dumps(t["data"], ensure_ascii=False))} for t in case["tests"]]
    return {"schema": json.dumps(case["schema"]), "tests": tests}


def time_llguidance(case: dict[str, Any], tokenizer: Any) -> Timing:
    mask = (ctypes.c_uint32 * ((tokenizer.vocab_size + 31) // 32))()
    address, size, clock = ctypes.addressof(mask), ctypes.sizeof(mask), time.perf_counter_ns
    began = clock()
    compiled = llguidance.LLMatcher(tokenizer, '{"grammars":[{"json_schema":' + case["schema"] + "}]}", log_level=0)
    timing = Timing(passed=not compiled.is_error(), compile=(clock() - began) / 1000)
    for test in case["tests"] if timing.passed else []:
        matcher, accepted = compiled.deep_copy(), True
        for token in test["tokens"]:
            began = clock()
            matcher.unsafe_compute_mask_ptr(address, size)
            accepted = bool(mask[token // 32] >> token % 32 & 1) and matcher.consume_token(token)
            timing.masks.append((clock() - began) / 1000)
            if not accepted:
                break
        timing.passed = timing.passed and (accepted and matcher.is_accepting()) == test["valid"]
    return timing


def time_hunch(cases: list[dict[str, Any]], tekken: Tekken) -> list[Timing]:
    vocabulary = {
        "special": len(tekken.special_token_ids),
        "tokens": [base64.b64encode(t).decode() for t in tekken.tokens],
    }
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "masktime")
        subprocess.run(
            ["go", "build", "-o", program, "./internal/grammar/masktime"], check=True, cwd=Path(__file__).parents[1]
        )
        lines = "\n".join(json.dumps(value) for value in [vocabulary, *cases])
        done = subprocess.run(
            [program], input=lines, stdout=subprocess.PIPE, text=True, check=True, env=os.environ | {"GOMAXPROCS": "1"}
        )
    return [Timing(**json.loads(line)) for line in done.stdout.splitlines()]


def report(name: str, timings: list[Timing], counted: list[int]) -> None:
    masks = [t for i in counted for t in timings[i].masks]
    compiles = [timings[i].compile / 1000 for i in counted]
    cuts, compile_cuts = statistics.quantiles(masks, n=1000), statistics.quantiles(compiles, n=100)
    print(
        f"{name:<11} passes {sum(t.passed for t in timings)}; {len(masks)} masks, µs: "
        f"mean {statistics.fmean(masks):.1f}, median {cuts[499]:.1f}, 99% {cuts[989]:.0f}, "
        f"99.9% {cuts[998]:.0f}, most {max(masks):.0f}; "
        f"compiling, ms: median {compile_cuts[49]:.2f}, 99% {compile_cuts[98]:.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder maskbench/data")
    parser.add_argument("--every", type=int, default=1, help="take only every so-manieth schema")
    args = parser.parse_args()
    tekken = Tekken()
    cases = [read_case(path, tekken) for path in sorted(args.data.glob("*.json"))[:: args.every]]
    tokenizer = llguidance.LLTokenizer(llguidance.TokenizerWrapper(tekken))
    theirs, ours = [time_llguidance(case, tokenizer) for case in cases], time_hunch(cases, tekken)
    counted = [i for i in range(len(cases)) if theirs[i].passed and ours[i].passed]
    print(f"{len(counted)} of {len(cases)} schemas; llguidance {llguidance.__version__}")
    report("llguidance", theirs, counted)
    report("Hunch", ours, counted)


if __name__ == "__main__":
    main()

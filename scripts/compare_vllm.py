#!/usr/bin/env python3
"""Puts Hunch and vLLM under the same loads, from `hunch bench serve`, and draws them side by side.

    compare_vllm.py measure testdata/shapes/llama-3.3-70b-awq results --servers hunch hunch-fp8
    compare_vllm.py measure testdata/shapes/llama-3.3-70b-awq results --servers vllm
    compare_vllm.py show results --chart vllm.svg

Servers run one at a time, and each load is saved when it ends, so a comparison can be put together from several runs
and folders. A model without weights gets dummies, and its drafts a synthetic acceptance. Only the chart needs a
package: matplotlib.
"""

import argparse
import contextlib
import hashlib
import importlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from servers import HOST, running

FLAGS = "--max-model-len 32768 --max-num-seqs 256 --gpu-memory-utilization 0.9 --kv-cache-dtype fp8_e4m3"
LOADS = ["1x1024/512", "10x128/512", "32x128/512", "128x128/256", "100x1024/128", "1x1024/1", "1x16384/1"]
# The labels and colours of the servers. Marlin is the faster of vLLM's two int4 kernels for a few rows.
SERVERS = {
    "hunch": ("Hunch", "#4c8fd1"),
    "hunch-fp8": ("Hunch, FP8 activations", "#1b4f8a"),
    "vllm": ("vLLM", "#e69f00"),
    "vllm-marlin": ("vLLM, Marlin", "#b87400"),
}
# Neither FlashInfer nor DeepGEMM need be installed. The caller's own values stand.
VLLM_ENVIRONMENT = {
    "VLLM_HOST_IP": HOST,
    "VLLM_NO_USAGE_STATS": "1",
    "HF_HUB_OFFLINE": "1",
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
    "VLLM_USE_DEEP_GEMM": "0",
}
Result = dict[str, Any]


@dataclass(frozen=True)
class Load:
    """Requests that are sent at once, with their tokens in and out."""

    requests: int
    prompt: int
    output: int

    def __str__(self) -> str:
        return f"{self.requests}x{self.prompt}/{self.output}"

    def title(self) -> str:
        if self.output == 1:
            return f"First token of {self.requests} × {self.prompt:,}, ms"
        return f"{self.requests} × {self.prompt:,} in, {self.output:,} out, tokens/s"

    def figure(self, result: Result) -> float:
        """One stream is timed from its first token, and more over the whole run."""
        if self.output == 1:
            return float(result["median_ttft_ms"])
        return float(1000 / result["median_tpot_ms"] if self.requests == 1 else result["output_throughput"])


def parse_load(text: str) -> Load:
    if match := re.fullmatch(r"([1-9]\d*)x([1-9]\d*)/([1-9]\d*)", text):
        return Load(*map(int, match.groups()))
    raise argparse.ArgumentTypeError(f"{text!r} is not REQUESTSxIN/OUT, such as 100x1024/128")


def checkpoint(text: str) -> Path:
    if not Path(text, "config.json").is_file():
        raise argparse.ArgumentTypeError(f"{text} has no config.json: give a checkpoint's folder")
    return Path(text).resolve()


def has_weights(model: Path) -> bool:
    return any(model.glob("*.safetensors"))


def has_tokenizer(model: Path) -> bool:
    return (model / "tokenizer.json").is_file()


def with_tokenizer(model: Path, folder: Path) -> Path:
    """vLLM streams text, so a bare shape is copied to the folder with a word for each id."""
    if has_tokenizer(model):
        return model
    shutil.copytree(model, folder)
    size = json.loads((model / "config.json").read_text())["vocab_size"]
    words = {"type": "WordLevel", "vocab": {f"w{i}": i for i in range(size)}, "unk_token": "w0"}
    tokenizer = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": words}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast"}))
    return folder


def as_multimodal(text: dict[str, Any]) -> dict[str, Any]:
    """vLLM knows Qwen3.5 only as it is published: inside a multimodal model, and with its small gates in 16 bits."""
    config = {"architectures": ["Qwen3_5ForConditionalGeneration"], "model_type": "qwen3_5", "text_config": text}
    if quantisation := text.pop("quantization_config", None):
        layers = [f"model.language_model.layers.{layer}" for layer in range(text["num_hidden_layers"])]
        gates = [f"{layer}.linear_attn.in_proj_{gate}" for layer in layers for gate in "ab"]
        config["quantization_config"] = quantisation | {"modules_to_not_convert": gates}
    return config


def hunch_command(server: str, args: argparse.Namespace) -> list[str]:
    command = [args.hunch, "serve", str(args.model)]
    if not has_tokenizer(args.model):
        command.append("--skip-tokenizer-init")
    if server == "hunch-fp8":
        command += ["--activation-dtype", "fp8"]
    if args.draft:
        command += ["--speculative-model", str(args.draft), "--num-speculative-tokens", str(args.draft_tokens)]
    if args.draft and not has_weights(args.model):
        command += ["--synthetic-acceptance", str(args.acceptance)]
    return command


def vllm_command(args: argparse.Namespace, scratch: Path) -> list[str]:
    # Its attention over an FP8 cache needs bfloat16.
    model = with_tokenizer(args.model, scratch / "model")
    command = [*shlex.split(args.vllm), "serve", str(model), "--dtype", "bfloat16"]
    config = json.loads((model / "config.json").read_text())
    if model != args.model and config.get("model_type") == "qwen3_5_text":
        (model / "config.json").write_text(json.dumps(as_multimodal(config)))
        command += ["--language-model-only", "--gdn-prefill-backend", "triton"]
    if not args.draft:
        return command
    draft = with_tokenizer(args.draft, scratch / "draft")
    speculation = {"method": "draft_model", "model": str(draft), "num_speculative_tokens": args.draft_tokens}
    if not has_weights(args.model):
        reached = [args.acceptance**position for position in range(1, args.draft_tokens + 1)]
        speculation |= {"rejection_sample_method": "synthetic", "synthetic_acceptance_rates": reached}
    return [*command, "--speculative-config", json.dumps(speculation)]


@contextlib.contextmanager
def serving(server: str, args: argparse.Namespace, log: Path) -> Iterator[int]:
    """Yields the port of a server that is ready."""
    with tempfile.TemporaryDirectory() as scratch:
        environment = dict(os.environ)
        if server.startswith("vllm"):
            command, environment = vllm_command(args, Path(scratch)), VLLM_ENVIRONMENT | environment
        else:
            command = hunch_command(server, args)
        if server == "vllm-marlin":
            environment["VLLM_DISABLED_KERNELS"] = "MacheteLinearKernel"
        command += ["--seed", "1", *shlex.split(args.flags)]
        if not has_weights(args.model):
            command += ["--load-format", "dummy"]
        with running(command, args.patience, log, environment) as started:
            yield started.port


def conditions(args: argparse.Namespace) -> str:
    """What results must share to be compared."""
    digest = hashlib.sha256((args.model / "config.json").read_bytes()).hexdigest()[:8]
    return f"{args.model.name} ({digest}), {'real' if has_weights(args.model) else 'dummy'} weights, {args.flags}"


def describe_drafts(args: argparse.Namespace) -> str:
    if not args.draft:
        return "none"
    synthetic = "" if has_weights(args.model) else f", each accepted at {args.acceptance}"
    return f"Up to {args.draft_tokens} drafts from {args.draft.name}{synthetic}"


def send(load: Load, server: str, port: int, args: argparse.Namespace, more: list[str]) -> None:
    options = f"--port {port} --disable-tqdm --num-prompts {load.requests if load.requests > 1 else args.turns}"
    options += f" --max-concurrency {load.requests} --input-len {load.prompt} --output-len {load.output}"
    command = [args.hunch, "bench", "serve", *options.split(), *more]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{server} failed at {load}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")


def measure(args: argparse.Namespace) -> None:
    if not shutil.which(args.hunch):
        sys.exit(f"{args.hunch} is no program: build it with make cuda, or name it with --hunch")
    args.folder.mkdir(parents=True, exist_ok=True)
    for server in args.servers:
        name = f"{server}-{args.draft.name}" if args.draft else server
        with serving(server, args, args.folder / f"{name}.log") as port:
            for load in dict.fromkeys(args.loads):
                path = args.folder / f"{name}-{str(load).replace('/', '-')}.json"
                # Each run has prompts of its own, so none is found in a prefix cache, and every server gets the same.
                seed = zlib.crc32(str(load).encode())
                if server.startswith("vllm"):  # it compiles some kernels when a load first needs them
                    send(load, server, port, args, ["--seed", str(seed ^ 1)])
                about = {"server": server, "load": load, "conditions": conditions(args), "draft": describe_drafts(args)}
                saved = ["--result-filename", str(path), "--metadata", *(f"{k}={v}" for k, v in about.items())]
                send(load, server, port, args, ["--seed", str(seed), *saved])
                print(f"{name}: {load.title()}: {load.figure(json.loads(path.read_text())):.1f}", flush=True)


@dataclass(frozen=True)
class Contender:
    server: str
    draft: str

    def label(self) -> str:
        return SERVERS[self.server][0] + (", drafts" if self.draft != "none" else "")


@dataclass(frozen=True)
class Comparison:
    contenders: list[Contender]
    figures: dict[Load, dict[Contender, float]]
    notes: list[str]


def read_results(folders: list[Path]) -> list[Result]:
    results = []
    for path in (path for folder in folders for path in sorted(folder.glob("*.json"))):
        try:
            result = json.loads(path.read_text())
            known = result["metadata"]["server"] in SERVERS
        except (ValueError, KeyError, TypeError):
            known = False
        if not known:
            sys.exit(f"{path} is no result of this script: move it away")
        load = parse_load(result["metadata"]["load"])
        if result["failed"] or result["interrupted"] or set(result["output_lens"]) != {load.output}:
            sys.exit(f"not every request of {path} got its {load.output} tokens: measure that load again")
        results.append(result)
    if not results:
        sys.exit("there are no results in these folders: run measure first")
    return results


def compare(results: list[Result]) -> Comparison:
    """Of two results for one server and load, that of the later folder counts."""
    shared = sorted({result["metadata"]["conditions"] for result in results})
    drafts = sorted({result["metadata"]["draft"] for result in results} - {"none"})
    if len(shared) > 1 or len(drafts) > 1:
        sys.exit("the results have different models, flags or drafts: keep one of\n" + "\n".join(shared + drafts))
    figures: dict[Load, dict[Contender, float]] = {}
    for result in results:
        about = result["metadata"]
        load = parse_load(about["load"])
        figures.setdefault(load, {})[Contender(about["server"], about["draft"])] = load.figure(result)
    contenders = sorted({c for row in figures.values() for c in row}, key=lambda c: (c.server, c.draft != "none"))
    versions = {f"{r['setup']['server.owner']} {r['setup']['server.version']}" for r in results}
    machines = {r["setup"]["machine.cpu" if r["setup"]["machine.gpu"] == "none" else "machine.gpu"] for r in results}
    notes = [*shared, "; ".join([*sorted(machines), *sorted(versions)])]
    if drafts:
        notes.append(f"{drafts[0]}: adaptive in Hunch, and fixed in vLLM.")
    if any(contender.server == "hunch-fp8" for contender in contenders):
        notes.append("FP8 activations change the output a little; on 4-bit weights the others use 16-bit arithmetic.")
    if any(load.output == 1 for load in figures):
        notes.append("For a first token, less is better.")
    order = sorted(figures, key=lambda load: (load.output == 1, load.requests * load.prompt))
    return Comparison(contenders, {load: figures[load] for load in order}, notes)


def number(figure: float | None) -> str:
    if figure is None:
        return ""
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.1f}"


def print_table(comparison: Comparison) -> None:
    print("| Load |", *(f"{contender.label()} |" for contender in comparison.contenders))
    print("|---" * (1 + len(comparison.contenders)) + "|")
    for load, row in comparison.figures.items():
        print(f"| {load.title()} |", *(f"{number(row.get(contender))} |" for contender in comparison.contenders))
    print("", *comparison.notes, sep="\n")


def draw(comparison: Comparison, path: Path) -> None:
    """Gives each load a panel with a scale of its own, from 0."""
    try:
        matplotlib: Any = importlib.import_module("matplotlib")
    except ImportError:
        sys.exit("the chart needs matplotlib: pip install matplotlib")
    matplotlib.rcParams.update({"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "hunch"})
    contenders, rows = comparison.contenders, (len(comparison.figures) + 1) // 2
    height = rows * (0.4 + 0.2 * len(contenders)) + 0.15 * len(comparison.notes)
    figure = importlib.import_module("matplotlib.figure").Figure((9, height), layout="constrained")
    for index, (load, row) in enumerate(comparison.figures.items()):
        panel = figure.add_subplot(rows, 2, index + 1)
        bars = panel.barh(
            [contender.label() for contender in contenders],
            [row.get(contender, 0) for contender in contenders],
            color=[SERVERS[contender.server][1] for contender in contenders],
        )
        panel.bar_label(bars, [number(row.get(contender)) or "not measured" for contender in contenders], padding=3)
        panel.set_title(load.title(), loc="left", fontsize=9, fontweight="bold")
        panel.set(xticks=[], xlim=(0, 1.15 * max(row.values())), ylim=(len(contenders) - 0.5, -0.5))
        panel.spines[["top", "right", "bottom"]].set_visible(False)
        panel.tick_params(length=0)
    figure.supxlabel("\n".join(comparison.notes), fontsize=7, color="#555555")
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def show(args: argparse.Namespace) -> None:
    comparison = compare(read_results(args.folders))
    print_table(comparison)
    if args.chart:
        draw(comparison, args.chart)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("measure", formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    command.add_argument("model", type=checkpoint, help="a checkpoint's folder, with or without weights")
    command.add_argument("folder", type=Path, help="for the results and the servers' logs")
    command.add_argument("--servers", nargs="+", choices=SERVERS, default=list(SERVERS)[:3], help="run in turn")
    loads = [parse_load(load) for load in LOADS]
    command.add_argument("--loads", nargs="+", type=parse_load, default=loads, help="as REQUESTSxIN/OUT")
    command.add_argument("--draft", type=checkpoint, help="a draft model's folder")
    command.add_argument("--draft-tokens", type=int, default=5, help="the longest draft")
    command.add_argument("--acceptance", type=float, default=0.72, help="of each draft, for a model without weights")
    command.add_argument("--turns", type=int, default=3, help="a load of one request is the median of so many")
    command.add_argument("--flags", default=FLAGS, help="for every server; write --flags='...'")
    command.add_argument("--hunch", default="bin/cuda/hunch", help="the program, which is also the client")
    command.add_argument("--vllm", default="vllm", help="or 'python3 -m vllm.entrypoints.cli.main'")
    command.add_argument("--patience", type=float, default=900, help="seconds that a server may take to start")
    command.set_defaults(run=measure)
    command = commands.add_parser("show")
    command.add_argument("folders", nargs="+", type=Path, help="of results")
    command.add_argument("--chart", type=Path, help="an .svg or .png file to write")
    command.set_defaults(run=show)
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()

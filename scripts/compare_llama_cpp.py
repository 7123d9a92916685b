#!/usr/bin/env python3
"""Compares Hunch's CPU back end with llama.cpp on one model, and prints a table. It needs Linux.

    compare_llama_cpp.py --model FOLDER --gguf model-bf16.gguf model-f16.gguf --threads 2

llama.cpp's convert_hf_to_gguf.py makes the GGUF files from the same folder. Prefill is a prompt of 512 tokens, and
decode is 128 tokens from an empty context, both with a 16-bit cache. llama-bench times only its forward passes; Hunch
is timed over HTTP, with sampling. The programs take turns, so that other load on the machine meets all of them, and
each one's best and median rounds are shown.

On a machine that is never quiet, use --cpu-time. It runs one thread, as waiting threads spin, and charges each
program the processor time that it took after loading.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from servers import running

PROMPT_TOKENS = 512
DECODE_TOKENS = 128


@dataclass(frozen=True)
class Speed:
    """Tokens a second."""

    prefill: float
    decode: float


def output_of(*command: object) -> str:
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, capture_output=True, text=True, check=False)
    except OSError as error:
        sys.exit(f"cannot run {words[0]}: {error}")
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{done.stderr}")
    return done.stdout


@dataclass(frozen=True)
class Server:
    program: str
    port: int
    pid: int

    def ask(self, turn: int, prompt: int, output: int) -> dict[str, float]:
        options = f"--port {self.port} --num-prompts 1 --num-warmups 0 --seed {turn}"
        lengths = f"--input-len {prompt} --output-len {output}"
        with tempfile.TemporaryDirectory() as folder:
            result = Path(folder, "result.json")
            output_of(self.program, "bench", "serve", *options.split(), *lengths.split(), "--result-filename", result)
            return dict(json.loads(result.read_text()))


def time_hunch(server: Server, turn: int) -> Speed:
    return Speed(
        prefill=PROMPT_TOKENS * 1000 / server.ask(turn, PROMPT_TOKENS, 2)["mean_ttft_ms"],
        decode=1000 / server.ask(turn, 1, DECODE_TOKENS + 1)["mean_tpot_ms"],
    )


def charge_hunch(server: Server, turn: int) -> Speed:
    def used() -> float:
        user, system = Path(f"/proc/{server.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def seconds(prompt: int, output: int) -> float:
        before = used()
        server.ask(turn, prompt, output)
        return used() - before

    seconds(1, 2)  # waits for the server to load
    step = seconds(1, DECODE_TOKENS) / DECODE_TOKENS
    return Speed(prefill=PROMPT_TOKENS / (seconds(PROMPT_TOKENS, 2) - step), decode=1 / step)


def time_llama_cpp(program: str, gguf: Path, threads: int, _turn: int) -> Speed:
    options = f"-t {threads} -p {PROMPT_TOKENS} -n {DECODE_TOKENS} -ngl 0 -r 1 -o json"
    prefill, decode = json.loads(output_of(program, "-m", gguf, *options.split()))
    return Speed(prefill["avg_ts"], decode["avg_ts"])


def charge_llama_cpp(program: str, gguf: Path, _turn: int) -> Speed:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    def seconds(prompt: int, output: int) -> float:
        before = used()
        output_of(program, "-m", gguf, *f"-t 1 -p {prompt} -n {output} -ngl 0 -r 1 --no-warmup".split())
        return used() - before

    start = seconds(0, 1)
    return Speed(
        prefill=PROMPT_TOKENS / (seconds(PROMPT_TOKENS, 0) - start),
        decode=DECODE_TOKENS / (seconds(0, DECODE_TOKENS + 1) - start),
    )


def describe_memory(pid: int, model: Path) -> str:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    now, peak = (int(status[field].split()[0]) * 1024 for field in ("VmRSS", "VmHWM"))
    weights = sum(file.stat().st_size for file in model.glob("*.safetensors"))
    config = json.loads((model / "config.json").read_text())
    head_size = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    cache = PROMPT_TOKENS * config["num_hidden_layers"] * config["num_key_value_heads"] * head_size * 4
    return (
        f"Hunch's resident memory: {now / 1e6:.0f} MB, at its peak {peak / 1e6:.0f} MB, which is "
        f"{peak / (weights + cache):.2f} times the weights ({weights / 1e6:.0f} MB) and the cache in use "
        f"({cache / 1e6:.0f} MB)."
    )


def print_table(rounds: dict[str, list[Speed]]) -> None:
    print("| Tokens/s | Prefill, best | Prefill, median | Decode, best | Decode, median |\n|---|---|---|---|---|")
    for name, speeds in rounds.items():
        columns = ([s.prefill for s in speeds], [s.decode for s in speeds])
        print(f"| {name} |", *(f"{max(column):.1f} | {statistics.median(column):.1f} |" for column in columns))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", type=Path, required=True, help="a checkpoint's folder")
    parser.add_argument("--gguf", type=Path, nargs="+", required=True, help="the same weights for llama.cpp")
    parser.add_argument("--hunch", default="bin/hunch", help="the program (default bin/hunch)")
    parser.add_argument("--llama-bench", nargs="+", default=["llama-bench"], help="one or more builds of it")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: all cores")
    parser.add_argument("--rounds", type=int, default=5, help="default 5")
    parser.add_argument("--cpu-time", action="store_true", help="use one thread, and its processor time")
    args = parser.parse_args()
    if args.cpu_time:
        args.threads = 1
    if min(args.threads, args.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    if not (args.model / "config.json").is_file():
        parser.error(f"{args.model} has no config.json: give --model a checkpoint's folder")
    return args


def list_contenders(args: argparse.Namespace, server: Server) -> dict[str, Callable[[int], Speed]]:
    hunch = charge_hunch if args.cpu_time else time_hunch
    contenders: dict[str, Callable[[int], Speed]] = {"Hunch": partial(hunch, server)}
    for program in args.llama_bench:
        for gguf in args.gguf:
            contenders[f"{program}, {gguf.name}"] = (
                partial(charge_llama_cpp, program, gguf)
                if args.cpu_time
                else partial(time_llama_cpp, program, gguf, args.threads)
            )
    return contenders


def main() -> None:
    args = parse_arguments()
    serve = [args.hunch, "serve", "--model", args.model, "--device", "cpu"]
    serve.append("--no-enable-prefix-caching")  # as llama-bench keeps no earlier prompt
    with running(serve, patience=60, environment={**os.environ, "GOMAXPROCS": str(args.threads)}) as server:
        contenders = list_contenders(args, Server(args.hunch, server.port, server.pid))
        rounds: dict[str, list[Speed]] = {name: [] for name in contenders}
        for turn in range(args.rounds):
            for name, run in contenders.items():
                rounds[name].append(run(turn))
        memory = describe_memory(server.pid, args.model)
    print_table(rounds)
    print(f"\n{memory}")


if __name__ == "__main__":
    main()

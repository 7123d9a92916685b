"""Times PyTorch's int4 product and cuDNN's attention on a model's shapes, for comparison with `hunch bench kernels`.

The method is the same: medians over replayed CUDA graphs, on random data that no cache holds. The peers do less than
Hunch's operations: their products have no rotation, activation or norm, and their attention reads unpaged 16-bit keys.
"""

import argparse
import functools
import json
import math
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

FORMAT = 1
COLD_BYTES = 150 << 20  # three times an H100's L2
GRAPH_SECONDS = 1e-3
SAMPLE_SECONDS = 5e-3
SAMPLES = 5
INNER_TILES = 8

Call = Callable[[], object]
Result = dict[str, Any]


def elapsed(call: Call, times: int = 1) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(times):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3


def time_graph(calls: Sequence[Call]) -> float:
    """The seconds that the calls take together."""

    def body() -> None:
        for call in calls:
            call()

    def record(repeats: int) -> Call:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(repeats):
                body()
        replay: Call = graph.replay
        replay()
        return replay

    body()  # cuDNN plans outside the graph
    replay = record(1)
    once = elapsed(replay)
    repeats = math.ceil(GRAPH_SECONDS / once)
    if repeats > 1:
        replay = record(repeats)
    replays = math.ceil(SAMPLE_SECONDS / (once * repeats))
    return statistics.median(elapsed(replay, replays) for _ in range(SAMPLES)) / (replays * repeats)


def cold_copies(size: int, layers: int) -> int:
    return min(1 + math.ceil(COLD_BYTES / size), layers)


def head_size(config: dict[str, Any]) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def int4_matrix(inputs: int, outputs: int, group: int) -> tuple[torch.Tensor, int, torch.Tensor]:
    """The arguments of _weight_int4pack_mm after its input."""
    nibbles = torch.randint(256, (outputs, inputs // 2), dtype=torch.uint8, device="cuda")
    scales_and_zeros = torch.randn(inputs // group, outputs, 2, dtype=torch.bfloat16, device="cuda") / inputs**0.5
    return torch._convert_weight_to_int4pack(nibbles, INNER_TILES), group, scales_and_zeros


def linear(config: dict[str, Any], row_counts: Sequence[int]) -> Iterator[Result]:
    hidden, inner, layers = config["hidden_size"], config["intermediate_size"], config["num_hidden_layers"]
    queries, keys = (config[heads] * head_size(config) for heads in ("num_attention_heads", "num_key_value_heads"))
    shapes = [(hidden, queries + 2 * keys), (queries, hidden), (hidden, 2 * inner), (inner, hidden)]
    group = config.get("quantization_config", {}).get("group_size", 128)
    copies = cold_copies(min(inputs * outputs for inputs, outputs in shapes) // 2, layers)
    matrices = [(inputs, int4_matrix(inputs, outputs, group)) for inputs, outputs in shapes * copies]
    for rows in row_counts:
        x = {inputs: torch.randn(rows, inputs, dtype=torch.bfloat16, device="cuda") for inputs, _ in shapes}
        calls = [functools.partial(torch._weight_int4pack_mm, x[inputs], *matrix) for inputs, matrix in matrices]
        yield {
            "operation": "linear",
            "rows": rows,
            "layers": layers,
            "seconds": time_graph(calls) * layers / copies,
            "flops": 2 * rows * layers * sum(inputs * outputs for inputs, outputs in shapes),
        }


def attention(config: dict[str, Any], operation: str, loads: Sequence[str]) -> Iterator[Result]:
    query_heads, key_heads, size = config["num_attention_heads"], config["num_key_value_heads"], head_size(config)
    causal = operation == "prefill"
    attend = functools.partial(torch.nn.functional.scaled_dot_product_attention, is_causal=causal, enable_gqa=True)
    noise = functools.partial(torch.randn, dtype=torch.float16, device="cuda")
    for load in loads:
        sequences, tokens = map(int, load.split("x"))
        rows, pairs = (tokens, tokens * (tokens + 1) // 2) if causal else (1, tokens)
        query, cache = noise(sequences, query_heads, rows, size), (sequences, key_heads, tokens, size)
        copies = 1 if causal else cold_copies(4 * math.prod(cache), config["num_hidden_layers"])
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            seconds = time_graph([functools.partial(attend, query, noise(cache), noise(cache)) for _ in range(copies)])
        yield {
            "operation": operation,
            "case": load if causal else f"{load}+1",
            "rows": sequences * rows,
            "layers": 1,
            "seconds": seconds / copies,
            "flops": 4 * sequences * pairs * query_heads * size,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a folder with a config.json")
    parser.add_argument("--rows", type=int, nargs="*", default=[1, 6, 16, 32, 64])
    parser.add_argument("--decode", nargs="*", default=["1x1024", "100x1088", "1x32768"], metavar="SEQUENCESxTOKENS")
    parser.add_argument("--prefill", nargs="*", default=["8x1024", "1x8192"], metavar="SEQUENCESxTOKENS")
    parser.add_argument("--json", type=Path, help="also save the results in this file")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("PyTorch sees no GPU: install its CUDA build, on a machine that has one")

    config = json.loads((args.model / "config.json").read_text())
    report = {"format": FORMAT, "model": str(args.model), "device": torch.cuda.get_device_name()}
    report |= {"torch": torch.__version__, "cudnn": torch.backends.cudnn.version()}
    print("{model} on {device}, PyTorch {torch}, cuDNN {cudnn}".format_map(report))
    results = []
    for section in (
        linear(config, args.rows),
        attention(config, "decode", args.decode),
        attention(config, "prefill", args.prefill),
    ):
        for r in section:
            seconds = r["seconds"]
            time = f"{seconds * 1e6:.1f} µs" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"
            rate = r["flops"] / seconds / 1e12
            print(f"{r['operation']:9} {r.get('case', ''):13} {r['rows']:5} rows {time:>11} {rate:6.0f} TFLOP/s")
            results.append(r)
    if args.json:
        args.json.write_text(json.dumps(report | {"results": results}, indent=2) + "\n")


if __name__ == "__main__":
    main()

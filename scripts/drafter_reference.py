"""Regenerates testdata/drafters.json: what drafters propose at every length of two texts, by their makers' code.

The packages `speculators`, `eagle` (SafeAILab's), `dflash` (Z Lab's) and `deepspec` (DeepSeek's) must be importable.
internal/model/modeltest builds the same tensors in Go. Texts and drafts are greedy among a few ids, so that random
weights are often accepted.
"""

import functools
import importlib
import json
import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import tiny_models
import torch
import transformers
from reference import TESTDATA, Reference
from tiny_models import draw, signed

HEADS = tiny_models.CONFIGS.parent / "heads"
LAYERS, ALLOWED, OUTPUT, DRAFTS = 8, [40, 41, 42, 43], 24, 3
MASK, BANNED = 317, -1e30

# Takes a text, and the drafts that follow it so far. Returns the next draft's logits, by the target's ids.
Drafter = Callable[[list[int], list[int]], torch.Tensor]


def tiny_llama(layers: int) -> Any:
    with tempfile.TemporaryDirectory() as temporary:
        config, folder = Path(temporary) / "llama.json", Path(temporary) / "model"
        settings = json.loads((tiny_models.CONFIGS / config.name).read_text())
        config.write_text(json.dumps(settings | {"num_hidden_layers": layers}))
        return Reference(folder, tiny_models.write(config, folder)).model


def best(logits: torch.Tensor) -> int:
    return ALLOWED[int(logits[ALLOWED].argmax())]


def tapped(target: Any, tokens: list[int], taps: list[int]) -> torch.Tensor:
    """The residual stream as it enters some layers, or the final norm."""
    streams: list[torch.Tensor] = []
    modules = [*target.model.layers, target.model.norm]
    hooks = [modules[tap].register_forward_pre_hook(lambda _, inputs: streams.append(inputs[0])) for tap in taps]
    target.model(torch.tensor([tokens]), use_cache=False)
    for hook in hooks:
        hook.remove()
    return torch.cat(streams, -1)


def fill(head: Any) -> None:
    for name, parameter in head.named_parameters():
        if parameter.dim() == 1:
            parameter.data = 0.5 + draw(name, 6, *parameter.shape) / 64
            continue
        exponent = (name != "fc.weight") - (parameter.shape[1].bit_length() - 1) // 2
        parameter.data = signed(name, parameter.half()) * math.ldexp(1, 0 if "embed" in name else exponent)


def spread(logits: torch.Tensor, vocabulary: int) -> torch.Tensor:
    outputs = torch.arange(len(logits))
    ids = outputs if len(logits) == vocabulary else outputs + outputs // 3
    return torch.full([vocabulary], BANNED).index_copy(0, ids, logits)


def original(target: Any, settings: dict[str, Any]) -> Drafter:
    config = importlib.import_module("eagle.model.configs").EConfig(**settings)
    config.rope_scaling, config.rope_theta = None, settings["rope_theta"]  # transformers 5 moves them
    head = importlib.import_module("eagle.model.cnets").Model(config).float().eval()
    fill(head)
    head.reset()
    if "target_hidden_size" not in settings:
        head.embed_tokens = target.model.embed_tokens

    def drafter(text: list[int], drafts: list[int]) -> torch.Tensor:
        states, cache = tapped(target, text[:-1], [2, LAYERS // 2, LAYERS - 3]), None
        for ids in [text[1:], *[[draft] for draft in drafts]]:
            states, cache = head(states, input_ids=torch.tensor([ids]), past_key_values=cache, use_cache=True)
            states = states[:, -1:]
        return spread(head.lm_head(head.norm(states))[0, 0], config.vocab_size)

    return drafter


def slide(window: int, _: Any, __: Any, options: dict[str, Any]) -> None:
    """In training a window stays where its row began. In serving it moves on with each draft."""
    mask = options["attention_mask"] = options["attention_mask"].clone()
    rows, drafts = mask.shape[-2], mask.shape[-1] // mask.shape[-2] - 1
    mask[..., :rows].masked_fill_(torch.ones(rows, rows, dtype=torch.bool).tril(drafts - window), -math.inf)


def speculators(target: Any, settings: dict[str, Any]) -> Drafter:
    package = importlib.import_module("speculators.models.eagle3")
    config = package.Eagle3SpeculatorConfig(**settings)
    config.transformer_layer_config._attn_implementation = "eager"
    head = package.Eagle3DraftModel(config).float().eval()
    fill(head)
    rounds: list[torch.Tensor] = []
    head.lm_head.register_forward_hook(lambda _, __, logits: rounds.append(logits))
    if window := settings["transformer_layer_config"].get("sliding_window"):
        head.layers[0].register_forward_pre_hook(functools.partial(slide, window), with_kwargs=True)
    taps = settings.get("eagle_aux_hidden_state_layer_ids", [2, LAYERS // 2, LAYERS - 3])

    def drafter(text: list[int], drafts: list[int]) -> torch.Tensor:
        # Its training pass: in round n, each row has drafted the n tokens that follow it.
        ids = torch.tensor([text[1:] + drafts])
        states = torch.nn.functional.pad(tapped(target, text[:-1], taps), [0, 0, 0, len(drafts)])
        head(states, ids, torch.zeros_like(ids), ttt_steps=len(drafts) + 1)
        return spread(rounds[-1][0, len(text) - 2], config.target_vocab_size)

    return drafter


def dflash(target: Any, settings: dict[str, Any]) -> Drafter:
    module = importlib.import_module("dflash.model")
    head = module.DFlashDraftModel(transformers.Qwen3Config(**settings)).float().eval()
    fill(head)

    def drafter(text: list[int], drafts: list[int]) -> torch.Tensor:
        streams = target(torch.tensor([text[:-1]]), output_hidden_states=True, use_cache=False).hidden_states
        rows = head(
            target_hidden=module.extract_context_feature(streams, head.target_layer_ids),
            noise_embedding=target.model.embed_tokens(torch.tensor([text[-1:] + [MASK] * DRAFTS])),
            position_ids=torch.arange(len(text) + DRAFTS)[None],
            is_causal=False,
        )
        return target.lm_head(rows)[0, 1 + len(drafts)]

    return drafter


def dspark(target: Any, settings: dict[str, Any]) -> Drafter:
    package = importlib.import_module("deepspec.modeling.dspark")
    head = package.Qwen3DSparkModel(transformers.Qwen3Config(**settings)).float().eval()
    fill(head)

    def drafter(text: list[int], drafts: list[int]) -> torch.Tensor:
        streams = target(torch.tensor([text[:-1]]), output_hidden_states=True, use_cache=False).hidden_states
        rows = head._forward_backbone(
            target_hidden_states=package.common.extract_context_feature(streams, head.target_layer_ids),
            noise_embedding=head.embed_tokens(torch.tensor([text[-1:] + [MASK] * (DRAFTS - 1)])),
            position_ids=torch.arange(len(text) + DRAFTS - 1)[None],
            is_causal=False,
        )
        base, before = head.compute_logits(rows)[:, len(drafts)], torch.tensor((text + drafts)[-1:])
        return head.sample_draft_token_step(base, prev_token_ids=before)[1][0]

    return drafter


def blocks_of_speculators(target: Any, settings: dict[str, Any]) -> Drafter:
    kind = settings["architectures"][0].removesuffix("Speculator")
    module, first = importlib.import_module(f"speculators.models.{kind.lower()}.core"), int(kind == "DFlash")
    config = getattr(module, f"{kind}SpeculatorConfig")(**settings | {"block_size": first + DRAFTS})
    config.transformer_layer_config._attn_implementation = "eager"
    head = getattr(module, f"{kind}DraftModel")(config).float().eval()
    fill(head)
    head.embed_tokens = target.model.embed_tokens

    def drafter(text: list[int], drafts: list[int]) -> torch.Tensor:
        # Its training pass, with one block. The logits go only to the loss.
        ids = torch.tensor([text + drafts + [0] * (2 * DRAFTS)])
        states = tapped(target, ids[0].tolist(), config.aux_hidden_state_layer_ids)
        anchor = (torch.arange(ids.shape[1]) == len(text) - 1)[None]
        with mock.patch.object(module, "compute_metrics", return_value=(None, None)) as loss:
            head(states, ids, anchor, states[..., : head.hidden_size], torch.zeros_like(ids), max_anchors=1)
        return spread(loss.call_args.args[0][0, first + len(drafts)], config.target_vocab_size)

    return drafter


def pard(draft: Any) -> Drafter:
    """PARD's own code gives a plain transformers model the text, and a mask in place of each earlier draft."""
    return lambda text, drafts: draft(torch.tensor([text + [MASK] * len(drafts)]), use_cache=False).logits[0, -1]


def chain(drafter: Drafter, text: list[int]) -> list[list[float]]:
    drafts: list[int] = []
    rows = []
    for _ in range(DRAFTS):
        logits = drafter(text, drafts)
        drafts.append(best(logits))
        rows.append([BANNED if logit < BANNED / 2 else round(logit, 4) for logit in logits[ALLOWED].tolist()])
    return rows


def write(path: Path, target: Any, drafters: dict[str, Drafter]) -> None:
    # The prompts part exactly where a block ends.
    ids = (draw("tokens", 16, 42) % 318).int().tolist()
    texts = []
    for prompt in (ids[:37], ids[:32] + ids[37:]):
        output: list[int] = []
        for _ in range(OUTPUT):
            output.append(best(target(torch.tensor([prompt + output]), use_cache=False).logits[0, -1]))
        chains = {
            name: [chain(drafter, prompt + output[:length]) for length in range(1, OUTPUT - 1)]
            for name, drafter in drafters.items()
        }
        texts.append({"prompt": prompt, "output": output, "drafts": chains})
    text = json.dumps({"allowed": ALLOWED, "texts": texts}, separators=(",", ":"))
    path.write_text(text.replace("]]],", "]]],\n").replace(',"drafts"', ',\n"drafts"') + "\n")


def main() -> None:
    torch.set_grad_enabled(False)
    torch.compiler.set_stance("force_eager")
    target = tiny_llama(LAYERS)
    makers = {
        "original": original,
        "original-narrow": original,
        "speculators": speculators,
        "speculators-normed": speculators,
        "dflash": dflash,
        "dflash-speculators": blocks_of_speculators,
        "dspark": dspark,
        "dspark-speculators": blocks_of_speculators,
    }
    drafters = {name: make(target, json.loads((HEADS / f"{name}.json").read_text())) for name, make in makers.items()}
    drafters["pard"] = pard(tiny_llama(LAYERS - 1))
    write(TESTDATA / "drafters.json", target, drafters)


if __name__ == "__main__":
    main()

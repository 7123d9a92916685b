"""Regenerates testdata/drafters.json: what drafters propose at every length of two texts, by their makers' code.

The packages `speculators` and `eagle` (SafeAILab's) must be importable. internal/model/modeltest builds the same
tensors in Go. Texts and drafts are greedy among a few ids, so that random weights are often accepted.
"""

import importlib
import json
import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tiny_models
import torch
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


def speculators(target: Any, settings: dict[str, Any]) -> Drafter:
    package = importlib.import_module("speculators.models.eagle3")
    config = package.Eagle3SpeculatorConfig(**settings)
    config.transformer_layer_config._attn_implementation = "eager"
    head = package.Eagle3DraftModel(config).float().eval()
    fill(head)
    rounds: list[torch.Tensor] = []
    head.lm_head.register_forward_hook(lambda _, __, logits: rounds.append(logits))
    taps = settings.get("eagle_aux_hidden_state_layer_ids", [2, LAYERS // 2, LAYERS - 3])

    def drafter(text: list[int], drafts: list[int]) -> torch.Tensor:
        # Its training pass: in round n, each row has drafted the n tokens that follow it.
        ids = torch.tensor([text[1:] + drafts])
        states = torch.nn.functional.pad(tapped(target, text[:-1], taps), [0, 0, 0, len(drafts)])
        head(states, ids, torch.zeros_like(ids), ttt_steps=len(drafts) + 1)
        return spread(rounds[-1][0, len(text) - 2], config.target_vocab_size)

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


def main() -> None:
    torch.set_grad_enabled(False)
    torch.compiler.set_stance("force_eager")
    target = tiny_llama(LAYERS)
    drafters = {
        path.stem: (speculators if "speculators" in path.stem else original)(target, json.loads(path.read_text()))
        for path in sorted(HEADS.glob("*.json"))
    }
    drafters["pard"] = pard(tiny_llama(LAYERS - 1))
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
    (TESTDATA / "drafters.json").write_text(text.replace("]]],", "]]],\n").replace(',"drafts"', ',\n"drafts"') + "\n")


if __name__ == "__main__":
    main()

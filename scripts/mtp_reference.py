"""Regenerates testdata/mtp: what the MTP layers of tiny models propose at every length of two texts.

The layer is transformers' own MtpLayer around the family's decoder layer. It is given what vLLM gives it: the target's
states after their last norm, each beside the next token, and then its own.
"""

import tempfile
from pathlib import Path

import tiny_models
import torch
from drafter_reference import Drafter, write
from reference import TESTDATA, Reference
from transformers.modeling_layers import MtpLayer

MODELS = ("qwen3_5", "qwen3_5-fp8-blocks", "qwen3_5-moe", "qwen3-next-awq")


def mtp(reference: Reference) -> Drafter:
    target, body = reference.model, reference.model.model
    tensors = {"model." + name.removeprefix("mtp."): tensor.float() for name, tensor in reference.mtp.items()}
    outer = {"eh_proj": "fc", "enorm": "pre_fc_norm_embedding", "hnorm": "pre_fc_norm_hidden"}
    own = {f"{module}.weight": tensors.pop(f"model.{stored}.weight") for module, stored in outer.items()}

    # transformers maps the stored experts to its modules only while it loads a model.
    tensors |= {"model.embed_tokens.weight": body.embed_tokens.weight, "lm_head.weight": target.lm_head.weight}
    shallow = type(target).from_pretrained(
        None,
        config=tiny_models.mtp_config(target.config),
        state_dict=tensors,
        dtype=torch.float32,
        attn_implementation=target.config._attn_implementation,
    )
    block, norm = shallow.model.layers[0], shallow.model.norm
    layer = MtpLayer(shallow.config, type(block), type(norm), 0)
    own |= block.state_dict(prefix="mtp_block.") | norm.state_dict(prefix="post_norm.")
    layer.load_state_dict(own)

    def drafter(text: list[int], drafts: list[int]) -> torch.Tensor:
        states = body(torch.tensor([text[:-1]]), use_cache=False).last_hidden_state
        for drafted in range(len(drafts) + 1):
            ids = torch.tensor([text[1:] + drafts[:drafted]])
            positions = torch.arange(ids.shape[1])[None]
            rotation = body.rotary_emb(states, positions)
            last = layer(body.embed_tokens(ids), states, rotation, None, positions, None)[:, -1:]
            states = torch.cat([states, last], 1)
        return target.lm_head(states)[0, -1]

    return drafter


def main() -> None:
    torch.set_grad_enabled(False)
    (TESTDATA / "mtp").mkdir(exist_ok=True)
    for name in MODELS:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            reference = Reference(folder, tiny_models.write(tiny_models.CONFIGS / f"{name}.json", folder))
        write(TESTDATA / "mtp" / f"{name}.json", reference.model, {"mtp": mtp(reference)})


if __name__ == "__main__":
    main()

"""Writes what tokenizers and transformers give into the fixtures of internal/tokenizer.

    python scripts/text_reference.py

For a wider comparison, write many random cases into a copy of the repository and run the Go tests there:

    python scripts/text_reference.py --root COPY --random 5000
"""

import argparse
import json
import random
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import GemmaTokenizer, GPT2Tokenizer, PreTrainedTokenizerFast, Qwen3_5Tokenizer

Json = dict[str, Any]

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"

TEXTS = [
    "",
    " ",
    "The ferry leaves at nine, and the next one is late.",
    "I'M sure you'RE right; it's what they'd say, isn't it? We'Ll see. IT'S it'ſo I'Mad",
    "one  two   three    four     five      ",
    "   leading\tand\t\ttabs \t mixed",
    "1 12 123 1234 12345 1234567890 3.14159 x86 1,000,000  42   7",
    "٣٤٥٦ ½ ² Ⅷ ४२ 1a2b",
    "line one\r\nline two\r\n\r\n  indented\n\n\n \n end.\r\n",
    "caf\u00e9 cafe\u0301 a\u0323\u0302 a\u0302\u0323 \u212b \u1112\u1161\u11ab \ufb01n",
    "e" + "\u0301" * 35 + "\u0323 \u1112\u1161\u11ab a\u0302\u0323 \u0958 " + "\u0308" * 31,
    "naïve Größe Привет, мир! 你好，世界。こんにちは 안녕 مرحبا नमस्ते",
    "🙂 👩‍👩‍👧 🇳🇴🙂🙂 \U0001d4b3",
    "no\u00a0break\u2003em\u3000wide\u2028line\u0085next\u200bzero\ufeffmark \x1c\x1f",
    "nul\x00 bell\x07 end\x04of\x06text \x7f \ufffd",
    "def f(x):\n    return {'a': x**2}  # ok!!!\n\n\tif a<=b: ...\n",
    "a" * 37 + " " + "ab" * 19 + " " + "=" * 33,
    "unmergeable is unmergeable, unmergeables are not",
    "<|begin|>user<|end|> <|end|>\n<|end<|end|>|> <|endless|><think>x</think>",
    "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n<|endoftext|>",
    "a  <left>  b  <right>  c  <both>  <both> <right> <left>d",
    "word words a_word (word) word1 éword word\u0301 <cafe\u0301> <caf\u00e9> two words",
]


def words(digits: str) -> Any:
    """The pre-tokenizer of Llama 3 and Qwen, which differ in how many digits make a word."""
    pattern = (
        rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{digits}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    return split_bytes(pattern)


def split_bytes(pattern: str) -> Any:
    split = pre_tokenizers.Split(Regex(pattern), "isolated")
    return pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)])


def train(ignore_merges: bool = False) -> Any:
    """Trains without splitting into words, so that merges span the cuts and a missed cut changes the ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=700, initial_alphabet=alphabet, max_token_length=6, show_progress=False)
    tokenizer.train_from_iterator(TEXTS, trainer)
    spec = json.loads(tokenizer.to_str())
    spec["model"]["vocab"]["Ġunmergeable"] = len(spec["model"]["vocab"])  # Only ignore_merges reaches it.
    spec["model"]["ignore_merges"] = ignore_merges
    return Tokenizer.from_str(json.dumps(spec))


def llama3() -> tuple[Json, Json]:
    tokenizer = train(ignore_merges=True)
    tokenizer.pre_tokenizer = words(r"\p{N}{1,3}")
    tokenizer.add_special_tokens(["<|begin|>", "<|end|>", "<|reserved_0|>"])
    bos = [("<|begin|>", tokenizer.token_to_id("<|begin|>"))]
    template = processors.TemplateProcessing(single="<|begin|> $A", special_tokens=bos)
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(trim_offsets=False), template])
    tokenizer.enable_truncation(8)  # As quantising tools leave it.
    return json.loads(tokenizer.to_str()), {"bos_token": "<|begin|>", "eos_token": "<|end|>"}


def qwen() -> tuple[Json, Json]:
    tokenizer = train()
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = words(r"\p{N}")
    tokenizer.post_processor = processors.ByteLevel(trim_offsets=False)
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    spec = json.loads(tokenizer.to_str())
    spec["model"]["merges"] = [" ".join(pair) for pair in spec["model"]["merges"]]
    added = {str(token["id"]): {k: v for k, v in token.items() if k != "id"} for token in spec["added_tokens"]}
    last = tokenizer.get_vocab_size() - 1
    added[str(last + 1)] = {**added[str(last)], "content": "</think>"}  # Known to the configuration alone.
    return spec, {"bos_token": None, "eos_token": "<|im_end|>", "added_tokens_decoder": added}


def options() -> tuple[Json, Json]:
    """The settings that the real pipelines leave off."""
    tokenizer = train()
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC()])
    steps = [pre_tokenizers.Split(".", "isolated"), pre_tokenizers.Digits(), pre_tokenizers.ByteLevel()]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.add_special_tokens(["<|begin|>", "<|end|>", "<|end", AddedToken("<both>", lstrip=True, rstrip=True)])
    tokenizer.add_tokens([AddedToken("<left>", lstrip=True), AddedToken("<right>", rstrip=True)])
    tokenizer.add_tokens([AddedToken("word", single_word=True), "<cafe\u0301>", "two words"])
    ends = [(name, tokenizer.token_to_id(name)) for name in ("<|begin|>", "<|end|>")]
    tokenizer.post_processor = processors.TemplateProcessing(single="<|begin|> $A <|end|>", special_tokens=ends)
    eos = {"__type": "AddedToken", "content": "<|end|>", "special": True, "normalized": False}
    return json.loads(tokenizer.to_str()), {"eos_token": eos}


def pieces(normalized: bool) -> Any:
    """BPE as it is converted from SentencePiece. A small alphabet leaves many characters to the byte tokens."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    alphabet = list("▁abcdefghilmnoprstuvwxy1234.,'<>|éи你")
    options: Json = {"initial_alphabet": alphabet, "limit_alphabet": len(alphabet), "show_progress": False}
    tokenizer.train_from_iterator(TEXTS, trainers.BpeTrainer(vocab_size=250, **options))
    trained = json.loads(tokenizer.to_str())["model"]
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{b:02X}>" for b in range(256)), *trained["vocab"], "▁▁", "▁▁▁▁"]
    merges = [("▁", "▁"), *map(tuple, trained["merges"]), ("▁▁", "▁▁")]
    vocab = {token: i for i, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>", "<|end|>", "<|im_start|>"])
    tokenizer.add_tokens([AddedToken("<think>", normalized=normalized)])
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer


def llama2() -> tuple[Json, Json]:
    tokenizer = pieces(normalized=True)
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    return json.loads(tokenizer.to_str()), {"bos_token": "<s>", "eos_token": "</s>"}


def mistral() -> tuple[Json, Json]:
    tokenizer = pieces(normalized=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    return json.loads(tokenizer.to_str()), {"bos_token": "<s>", "eos_token": "</s>"}


def gemma() -> tuple[Json, Json]:
    """The pipeline of transformers' own class, with a tab in the place of its byte as its converter leaves it."""
    model = json.loads(pieces(normalized=False).to_str())["model"]
    vocab = {"\t" if token == "<0x09>" else token: i for token, i in model["vocab"].items()}
    roles = {"bos_token": "<s>", "eos_token": "</s>"}
    kind: Any = GemmaTokenizer
    tokenizer = kind(vocab, list(map(tuple, model["merges"])), add_bos_token=True, **roles).backend_tokenizer
    tokenizer.add_special_tokens(["<|end|>"])
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("\n", "\n\n", "▁▁", "<think>")])
    return json.loads(tokenizer.to_str()), roles


def o200k() -> tuple[Json, Json]:
    """The pattern of gpt-oss, which also cuts where lower case turns to upper."""
    lead, upper, lower = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
    suffix = "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
    tokenizer = train(ignore_merges=True)
    tokenizer.pre_tokenizer = split_bytes(
        rf"{lead}{upper}*{lower}+{suffix}|{lead}{upper}+{lower}*{suffix}|\p{{N}}{{1,3}}"
        r"| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    tokenizer.add_special_tokens(["<|begin|>", "<|end|>"])
    return json.loads(tokenizer.to_str()), {"bos_token": "<|begin|>", "eos_token": "<|end|>"}


def qwen35() -> tuple[Json, Json]:
    """The pipeline of transformers' own class, which keeps combining marks in their word."""
    model = json.loads(train().to_str())["model"]
    kind: Any = Qwen3_5Tokenizer
    tokenizer = kind(model["vocab"], list(map(tuple, model["merges"]))).backend_tokenizer
    return json.loads(tokenizer.to_str()), {"eos_token": "<|endoftext|>"}


def write_opt(folder: Path) -> None:
    """The files that OPT's publisher ships, which have no tokenizer.json."""
    folder.mkdir(exist_ok=True)
    tokenizer = train()
    tokenizer.model.save(str(folder))
    size = tokenizer.get_vocab_size()
    write_lines(folder / "added_tokens.json", [{"<|end|>": size, "<think>": size + 1}])
    roles = dict.fromkeys(["bos_token", "eos_token", "unk_token"], "<|end|>")
    write_lines(folder / "tokenizer_config.json", [{"add_bos_token": True, "add_prefix_space": False, **roles}])


def random_text(rng: random.Random) -> str:
    pieces = []
    for _ in range(rng.randint(1, 10)):
        text = rng.choice(TEXTS)
        start = rng.randint(0, len(text))
        pieces.append(text[start : start + rng.choice([1, 1, 2, 3, 8, 20])])
    return "".join(pieces)


def tokenizer_cases(name: str, folder: Path, count: int) -> list[Json]:
    # Not AutoTokenizer: for some class names it builds a pipeline of its own instead of the one in tokenizer.json.
    kind: Any = PreTrainedTokenizerFast if (folder / "tokenizer.json").exists() else GPT2Tokenizer
    reference = kind.from_pretrained(folder)
    rng = random.Random(name)

    def decoded(ids: list[int]) -> Json:
        decode = reference.backend_tokenizer.decode
        return {"tokenizer": name, "ids": ids, "decoded": decode(ids, False), "skipped": decode(ids, True)}

    facts = {"size": len(reference), "bos": reference.bos_token_id, "eos": reference.eos_token_id}
    cases: list[Json] = [{"tokenizer": name, "facts": {**facts, "around_a": reference.encode("a")}}]
    for text in TEXTS + [random_text(rng) for _ in range(count)]:
        cases.append({**decoded(reference.encode(text, add_special_tokens=False)), "text": text})
    if getattr(reference.backend_tokenizer.model, "byte_fallback", False):
        return cases  # Its decoder drops whole characters beside a broken one, which a stream has sent by then.
    # Shuffled parts of characters give every kind of ill-formed UTF-8.
    parts = reference.encode(TEXTS[11] + TEXTS[12] + TEXTS[18] + TEXTS[19]) + [len(reference) + 5]
    return cases + [decoded(rng.choices(parts, k=rng.randint(1, 12))) for _ in range(count)]


def write_tokenizer_fixtures(folder: Path, count: int) -> None:
    cases: list[Json] = []
    for name in (SMOLLM, GRANITE):
        cases += tokenizer_cases(name, Path(snapshot_download(name, allow_patterns=["*.json"])), count)
    for build in (llama3, qwen, options, llama2, mistral, gemma, o200k, qwen35):
        target = folder / build.__name__
        for file, content in zip(("tokenizer.json", "tokenizer_config.json"), build(), strict=True):
            write_lines(target / file, [content])
        cases += tokenizer_cases(build.__name__, target, count)
    write_opt(folder / "opt")
    write_lines(folder / "reference.jsonl", cases + tokenizer_cases("opt", folder / "opt", count))


def write_lines(path: Path, values: list[Json]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n" for value in values)
    path.write_text("".join(lines), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--root", type=Path, default=Path(__file__).parent.parent, help="the repository to write into")
    parser.add_argument("--random", type=int, default=25, help="random texts, and id lists, for each tokenizer")
    args = parser.parse_args()
    write_tokenizer_fixtures(args.root / "internal/tokenizer/testdata", args.random)


if __name__ == "__main__":
    main()

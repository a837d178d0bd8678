"""Writes a tiny Llama with seeded weights to the folder given, for tests with no download.

It has what SmolLM2 lacks: sizes that fill no tile, an embedding that is not tied, two files, three
types, and Llama 3's scaled rotation and kind of tokenizer.
"""

import json
import math
import random
import struct
import sys
from pathlib import Path

LAYERS, HEADS, KEY_HEADS, HEAD_WIDTH, WIDTH, MLP_WIDTH = 3, 6, 2, 16, 72, 152
LETTERS = [*map(chr, [*range(33, 127), *range(161, 173), *range(174, 324)])]
MERGES = ["Ġ t", "h e", "Ġt he", "e r", "Ġ a", "s t", "Ġ o", "Ġo n", "4 2", "2 4"]
# The last is no merge's result: it is only ever taken as a whole word.
TOKENS = [*LETTERS, *(merge.replace(" ", "") for merge in MERGES), "Ġranks"]
SPECIAL = ["<|begin|>", "<|end|>"]
VOCABULARY = len(TOKENS) + len(SPECIAL)
# With this one the likeliest token of the tests' text always leads by more than rounding moves it.
SEED = 17

CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KEY_HEADS,
    "head_dim": HEAD_WIDTH,
    "hidden_size": WIDTH,
    "intermediate_size": MLP_WIDTH,
    "vocab_size": VOCABULARY,
    "max_position_embeddings": 128,
    "rms_norm_eps": 1e-5,
    "eos_token_id": [VOCABULARY - 1],
    "rope_theta": 500,
    "rope_scaling": {
        "rope_type": "llama3",
        "factor": 4.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 32,
    },
}


def tokenizer() -> dict[str, object]:
    words = r"(?i:'s|'t)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+|\s+"
    split = {"pattern": {"Regex": words}, "behavior": "Isolated", "invert": False}
    switches = ["add_prefix_space", "trim_offsets", "use_regex"]
    to_bytes = {"type": "ByteLevel"} | dict.fromkeys(switches, False)
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    template = [
        {"SpecialToken": {"id": SPECIAL[0], "type_id": 0}},
        {"Sequence": {"id": "A", "type_id": 0}},
    ]
    opening = {"id": SPECIAL[0], "ids": [len(TOKENS)], "tokens": SPECIAL[:1]}
    return {
        "added_tokens": [
            {"id": token, "content": text, "special": True} | flags
            for token, text in enumerate(SPECIAL, len(TOKENS))
        ],
        "pre_tokenizer": {
            "type": "Sequence",
            "pretokenizers": [{"type": "Split"} | split, to_bytes],
        },
        "post_processor": {
            "type": "TemplateProcessing",
            "single": template,
            "pair": template,
            "special_tokens": {SPECIAL[0]: opening},
        },
        "decoder": to_bytes,
        "model": {
            "type": "BPE",
            "ignore_merges": True,
            "vocab": {text: token for token, text in enumerate(TOKENS)},
            "merges": [merge.split() for merge in MERGES],
        },
    }


def shapes() -> dict[str, list[int]]:
    table = [VOCABULARY, WIDTH]
    tensors = {"model.embed_tokens": table, "lm_head": table, "model.norm": [WIDTH]}
    layer = {
        "input_layernorm": [WIDTH],
        "self_attn.q_proj": [HEADS * HEAD_WIDTH, WIDTH],
        "self_attn.k_proj": [KEY_HEADS * HEAD_WIDTH, WIDTH],
        "self_attn.v_proj": [KEY_HEADS * HEAD_WIDTH, WIDTH],
        "self_attn.o_proj": [WIDTH, HEADS * HEAD_WIDTH],
        "post_attention_layernorm": [WIDTH],
        "mlp.gate_proj": [MLP_WIDTH, WIDTH],
        "mlp.up_proj": [MLP_WIDTH, WIDTH],
        "mlp.down_proj": [WIDTH, MLP_WIDTH],
    }
    for number in range(LAYERS):
        tensors |= {f"model.layers.{number}.{name}": it for name, it in layer.items()}
    return {f"{name}.weight": shape for name, shape in tensors.items()}


def draw(name: str, shape: list[int]) -> list[float]:
    """Values of few digits, which every type holds exactly."""
    source = random.Random(f"{SEED} {name}")
    steps = [int(source.random() * 65) - 32 for _ in range(math.prod(shape))]
    if len(shape) == 1:
        return [1 + step / 64 for step in steps]
    values = [step / (32 if "embed" in name else 128) for step in steps]
    if "lm_head" in name:
        # Only the 94 visible ASCII characters are ever likeliest, so the output is plain text.
        values[94 * WIDTH :] = [value / 8 for value in values[94 * WIDTH :]]
    return values


def safetensors(tensors: dict[str, list[int]]) -> bytes:
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    data = b""
    for name, shape in tensors.items():
        kind = "F32" if "o_proj" in name else "F16" if "down_proj" in name else "BF16"
        each = [
            struct.pack("<e" if kind == "F16" else "<f", x) for x in draw(name, shape)
        ]
        packed = b"".join(it[2:] if kind == "BF16" else it for it in each)
        offsets = [len(data), len(data) + len(packed)]
        header[name] = {"dtype": kind, "shape": shape, "data_offsets": offsets}
        data += packed
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    homes = {name: f"model-{1 + ('mlp' in name)}.safetensors" for name in shapes()}
    for file in set(homes.values()):
        own = {name: shape for name, shape in shapes().items() if homes[name] == file}
        (folder / file).write_bytes(safetensors(own))
    index = {"metadata": {}, "weight_map": homes}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    (folder / "config.json").write_text(json.dumps(CONFIG))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Writes a tiny GPT-2 with seeded weights to the folder given, for tests with no download."""

import json
import math
import random
import struct
import sys
from pathlib import Path

LAYERS, HEADS, WIDTH, POSITIONS = 2, 6, 48, 96
MERGES = ["Ġ t", "h e", "Ġt he", "e r", "Ġ a", "s t", "Ġ o", "Ġo n"]
VOCABULARY = 256 + len(MERGES) + 1


def shapes() -> dict[str, list[int]]:
    weights = {"ln_f": [WIDTH]}
    for layer in range(LAYERS):
        weights |= {
            f"h.{layer}.ln_1": [WIDTH],
            f"h.{layer}.attn.c_attn": [WIDTH, 3 * WIDTH],
            f"h.{layer}.attn.c_proj": [WIDTH, WIDTH],
            f"h.{layer}.ln_2": [WIDTH],
            f"h.{layer}.mlp.c_fc": [WIDTH, 4 * WIDTH],
            f"h.{layer}.mlp.c_proj": [4 * WIDTH, WIDTH],
        }
    tensors = {"wte.weight": [VOCABULARY, WIDTH], "wpe.weight": [POSITIONS, WIDTH]}
    for name, shape in weights.items():
        tensors |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return tensors


def safetensors() -> bytes:
    draw = random.Random(1)
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    data = b""
    for name, shape in shapes().items():
        centre = 1 if "ln_" in name and name.endswith("weight") else 0
        values = [centre + draw.random() - 0.5 for _ in range(math.prod(shape))]
        if name == "wte.weight":
            # Only the 94 visible ASCII characters are ever likeliest, so the output is plain text.
            values[94 * WIDTH :] = [value / 8 for value in values[94 * WIDTH :]]
        offsets = [len(data), len(data) + 4 * len(values)]
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
        data += struct.pack(f"<{len(values)}f", *values)
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def main(folder: Path) -> None:
    config = {
        "model_type": "gpt2",
        "n_layer": LAYERS,
        "n_head": HEADS,
        "n_embd": WIDTH,
        "n_positions": POSITIONS,
        "vocab_size": VOCABULARY,
        "layer_norm_epsilon": 1e-5,
    }
    letters = [*range(33, 127), *range(161, 173), *range(174, 324)]
    tokens = [
        *map(chr, letters),
        *(merge.replace(" ", "") for merge in MERGES),
        "<|endoftext|>",
    ]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "vocab.json").write_text(
        json.dumps({text: at for at, text in enumerate(tokens)})
    )
    (folder / "merges.txt").write_text(
        "\n".join(["#version: 0.2", *MERGES, ""]), "utf-8"
    )
    (folder / "model.safetensors").write_bytes(safetensors())


if __name__ == "__main__":
    main(Path(sys.argv[1]))

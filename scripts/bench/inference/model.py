"""Writes seeded weights in the shape of Llama 3 8B to the folder given.

The matrices overlap in the file, which so takes 1 GB. A GPU still holds 16.
"""

import json
import math
import random
import struct
import sys
from pathlib import Path

LAYERS, WIDTH, KEYS, MLP_WIDTH, VOCABULARY = 32, 4096, 1024, 14336, 128256
CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "hidden_size": WIDTH,
    "intermediate_size": MLP_WIDTH,
    "vocab_size": VOCABULARY,
    "rope_theta": 500000,
}
LAYER = {
    "input_layernorm": [WIDTH],
    "self_attn.q_proj": [WIDTH, WIDTH],
    "self_attn.k_proj": [KEYS, WIDTH],
    "self_attn.v_proj": [KEYS, WIDTH],
    "self_attn.o_proj": [WIDTH, WIDTH],
    "post_attention_layernorm": [WIDTH],
    "mlp.gate_proj": [MLP_WIDTH, WIDTH],
    "mlp.up_proj": [MLP_WIDTH, WIDTH],
    "mlp.down_proj": [WIDTH, MLP_WIDTH],
}


def main(folder: Path) -> None:
    table = [VOCABULARY, WIDTH]
    shapes = {"model.embed_tokens": table, "lm_head": table, "model.norm": [WIDTH]}
    for number in range(LAYERS):
        shapes |= {f"model.layers.{number}.{name}": it for name, it in LAYER.items()}
    ones = b"\x80\x3f" * WIDTH
    header = {}
    for index, (name, shape) in enumerate(shapes.items()):
        start = len(ones) + 2 * index if len(shape) == 2 else 0
        offsets = [start, start + 2 * math.prod(shape)]
        header[f"{name}.weight"] = {
            "dtype": "BF16",
            "shape": shape,
            "data_offsets": offsets,
        }
    # A prime number of values of either sign, from 1/512 to 1/128.
    values = bytearray(random.Random(1).randbytes(2 * 1000003))
    values[1::2] = values[1::2].translate(bytes(b & 0x80 | 0x3B for b in range(256)))

    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(CONFIG))
    text = json.dumps(header).encode()
    with open(folder / "model.safetensors", "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text + ones)
        file.writelines([values] * (2 * math.prod(table) // len(values) + 2))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Prints what Hugging Face's transformers makes of a model in f32, as cpp-inference would.

usage: reference.py FOLDER TOKENS PROMPT, for the greedy text, or reference.py FOLDER FILE, for the
perplexity. The tests compare with its saved output, and need no PyTorch.
"""

import math
import sys
from pathlib import Path

import torch
import transformers

WINDOW = 1024


def main(folder: str, *arguments: str) -> None:
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=f"{folder}/tokenizer.json"
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    opening = tokenizer("").input_ids
    if len(arguments) == 2:
        prompt = torch.tensor([tokenizer(arguments[1]).input_ids])
        text = model.generate(prompt, max_new_tokens=int(arguments[0]), do_sample=False)
        print(tokenizer.decode(text[0, len(opening) :]))
        return
    tokens = tokenizer(Path(arguments[0]).read_text("utf-8")).input_ids[len(opening) :]
    step = min(WINDOW, model.config.max_position_embeddings) - len(opening)
    surprise, scored = 0.0, 0
    for first in range(0, len(tokens), step):
        window = torch.tensor([opening + tokens[first : first + step]])
        surprise += model(window, labels=window).loss.item() * (window.numel() - 1)
        scored += window.numel() - 1
    print(f"perplexity {math.exp(surprise / scored):.6g} over {scored} tokens")


if __name__ == "__main__":
    with torch.no_grad():
        main(*sys.argv[1:])

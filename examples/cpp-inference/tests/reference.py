"""Prints the greedy continuation that Hugging Face's transformers gives: MODEL TOKENS PROMPT.

The .txt files beside this one are its output. The tests compare with them and need no PyTorch.
"""

import sys

import transformers


def main(name: str, count: int, prompt: str) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    inputs = tokenizer(prompt, return_tensors="pt")
    tokens = model.generate(
        **inputs, max_new_tokens=count, do_sample=False, eos_token_id=None
    )
    print(tokenizer.decode(tokens[0], clean_up_tokenization_spaces=False))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])

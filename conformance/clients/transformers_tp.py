"""A Llama with seeded weights must give the same logits and tokens under `tp_plan="auto"`."""

import tempfile

import torch
import torch.distributed as dist
from harness import Check, Rank, expect_equal
from transformers import AutoModelForCausalLM, LlamaConfig


def tensor_parallel_llama(rank: Rank) -> None:
    heads = 2 * rank.size
    config = LlamaConfig(
        vocab_size=60 * rank.size,
        hidden_size=16 * heads,
        intermediate_size=48 * heads,
        num_hidden_layers=2,
        num_attention_heads=heads,
        num_key_value_heads=rank.size,
        initializer_range=0.2,
    )
    torch.manual_seed(0)
    whole = AutoModelForCausalLM.from_config(config).to(rank.device).eval()
    with tempfile.TemporaryDirectory() as own:
        folders = [own]
        dist.broadcast_object_list(folders)
        whole.save_pretrained(folders[0], is_main_process=rank.index == 0)
        dist.barrier()
        split = AutoModelForCausalLM.from_pretrained(folders[0], tp_plan="auto")
        dist.barrier()
    weight = split.model.layers[0].mlp.down_proj.weight
    local = weight.to_local() if hasattr(weight, "to_local") else weight
    assert local.shape[1] * rank.size == config.intermediate_size
    prompt = torch.tensor([[5, 9, 33, 4, 17]], device=rank.device)
    with torch.no_grad():
        torch.testing.assert_close(
            split(prompt).logits, whole(prompt).logits, rtol=1e-3, atol=1e-3
        )
    tokens = [
        model.generate(prompt, max_new_tokens=12, do_sample=False)
        for model in (split, whole)
    ]
    expect_equal(*tokens)


CHECKS: list[Check] = [tensor_parallel_llama]

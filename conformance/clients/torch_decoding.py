"""Tensor-parallel greedy decoding in a CUDA graph must give the tokens of one rank."""

import torch
import torch.distributed as dist
from harness import Check, Rank, capture, expect_equal
from torch.nn.functional import gelu, layer_norm, scaled_dot_product_attention

VOCABULARY, WIDTH, HEAD_WIDTH, LAYERS, LENGTH = 512, 128, 16, 2, 24
PROMPT = [5, 77, 301]


class Decoder:
    """One part of a transformer with seeded weights. Its step never leaves the GPU."""

    def __init__(self, device: torch.device, part: int, parts: int) -> None:
        generator = torch.Generator().manual_seed(0)

        def weight(rows: int, columns: int, split: int | None) -> torch.Tensor:
            whole = torch.randn(rows, columns, generator=generator).to(device)
            if split is None:
                return whole
            return whole.chunk(parts, split)[part].contiguous() / rows**0.5

        self.parts = parts
        self.embedding = weight(VOCABULARY, WIDTH, None)
        self.positions = weight(LENGTH, WIDTH, None)
        self.layers = [
            (
                [weight(WIDTH, WIDTH, 1) for _ in "qkv"],
                weight(WIDTH, WIDTH, 0),
                weight(WIDTH, 4 * WIDTH, 1),
                weight(4 * WIDTH, WIDTH, 0),
            )
            for _ in range(LAYERS)
        ]
        self.head = weight(WIDTH, VOCABULARY, 1)
        self.tokens = torch.zeros(LENGTH, dtype=torch.long, device=device)
        self.tokens[: len(PROMPT)] = torch.tensor(PROMPT)
        self.last = torch.tensor([len(PROMPT) - 1], device=device)

    def summed(self, partial: torch.Tensor) -> torch.Tensor:
        if self.parts > 1:
            dist.all_reduce(partial)
        return partial

    def gathered(self, part: torch.Tensor) -> torch.Tensor:
        if self.parts == 1:
            return part
        whole = part.new_empty(VOCABULARY)
        dist.all_gather_into_tensor(whole, part)
        return whole

    def step(self) -> None:
        x = self.embedding[self.tokens] + self.positions
        for projections, out, up, down in self.layers:
            normed = layer_norm(x, [WIDTH])
            q, k, v = (
                (normed @ w).view(LENGTH, -1, HEAD_WIDTH).transpose(0, 1)
                for w in projections
            )
            heads = scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.summed(heads.transpose(0, 1).flatten(1) @ out)
            x = x + self.summed(gelu(layer_norm(x, [WIDTH]) @ up) @ down)
        logits = self.gathered((x[self.last] @ self.head).flatten())
        self.last += 1
        self.tokens.scatter_(0, self.last, logits.argmax().view(1))


def graph_decoding(rank: Rank) -> None:
    steps = LENGTH - len(PROMPT)
    alone = Decoder(rank.device, 0, 1)
    for _ in range(steps):
        alone.step()
    together = Decoder(rank.device, rank.index, rank.size)
    # Libraries set themselves up in their first call, which a capture forbids.
    together.step()
    replay = capture(together.step)
    for _ in range(steps - 1):
        replay()
    assert alone.tokens.unique().numel() > LENGTH / 2
    expect_equal(together.tokens, alone.tokens)


CHECKS: list[Check] = [graph_decoding]

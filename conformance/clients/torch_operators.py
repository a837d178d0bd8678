"""`torch.ops.wccl`, eagerly and under `torch.compile`."""

import torch
import torch.distributed as dist
from harness import Check, Rank, capture, expect_equal, need_gpu
from torch import Tensor

ROWS, WIDTH = 5, 64


def arguments(rank: Rank) -> tuple[Tensor, Tensor, Tensor]:
    rows = rank.values(rank.index, ROWS * WIDTH, torch.bfloat16).view(ROWS, WIDTH)
    return rows, -torch.ones_like(rows), rank.values(0, WIDTH, torch.bfloat16)


def expected(rank: Rank) -> tuple[Tensor, Tensor]:
    sums = 2 * rank.everyones(ROWS * WIDTH).sum(0).view(ROWS, WIDTH) - 1
    return torch.nn.functional.rms_norm(
        sums, [WIDTH], rank.values(0, WIDTH), 1e-6
    ), sums


def layer(rows: Tensor, residual: Tensor, weight: Tensor) -> Tensor:
    return -torch.ops.wccl.all_reduce_norm(2 * rows, residual, weight, 1e-6)


def norm(rank: Rank) -> None:
    normed, sums = expected(rank)
    for function in (layer, torch.compile(layer, fullgraph=True)):
        rows, residual, weight = arguments(rank)
        torch.testing.assert_close(-function(rows, residual, weight), normed.bfloat16())
        expect_equal(residual, sums)


def norm_to_fp8(rank: Rank) -> None:
    name = dist.group.WORLD.group_name

    def quantised(rows: Tensor, residual: Tensor, weight: Tensor) -> Tensor:
        codes, scales = torch.ops.wccl.all_reduce_norm_fp8(
            2 * rows, residual, weight, 1e-6, group=name
        )
        return codes.float() * scales

    for function in (
        quantised,
        torch.compile(quantised, backend="aot_eager", fullgraph=True),
    ):
        torch.testing.assert_close(
            function(*arguments(rank)), expected(rank)[0], rtol=0.07, atol=0
        )


def schemas(rank: Rank) -> None:
    rows, residual, weight = arguments(rank)
    for given in (residual, None):
        torch.library.opcheck(
            torch.ops.wccl.all_reduce_norm, (rows, given, weight, 1e-6)
        )


def norm_in_a_graph(rank: Rank) -> None:
    need_gpu(rank)
    (rows, residual, weight), results = arguments(rank), []
    replay = capture(lambda: results.append(layer(rows, residual, weight)))
    replay()
    torch.testing.assert_close(-results[0], expected(rank)[0].bfloat16())


def mixture(tokens: Tensor, scores: Tensor, first: int) -> Tensor:
    """Each rank has two experts, and expert e multiplies by e + 1."""
    experts = scores.shape[1]
    weights, ids = scores.topk(2)
    rows, theirs, their_weights, _, _, handle = torch.ops.wccl.dispatch(
        tokens, ids, weights, None, experts, 8
    )
    is_here = (theirs >= first) & (theirs < first + 2)
    factors = torch.where(is_here, (theirs + 1) * their_weights, 0).sum(1, keepdim=True)
    return torch.ops.wccl.combine(rows * factors, ids, handle, experts)


def dispatch_and_combine(rank: Rank) -> None:
    count, experts = 3 + rank.index, 2 * rank.size
    tokens = rank.values(rank.index, count * WIDTH).view(count, WIDTH)
    torch.manual_seed(rank.index)
    scores = torch.rand(count, experts).argsort().float().to(rank.device)
    weights, ids = scores.topk(2)
    wanted = tokens * (weights * (ids + 1)).sum(1, keepdim=True)
    for function in (mixture, torch.compile(mixture, fullgraph=True)):
        expect_equal(function(tokens, scores, 2 * rank.index), wanted)
    if rank.device.type == "cuda":
        results = []
        capture(lambda: results.append(mixture(tokens, scores, 2 * rank.index)))()
        expect_equal(results[0], wanted)


def dispatch_of_fp8(rank: Rank) -> None:
    codes = rank.values(rank.index, WIDTH, torch.float8_e4m3fn)[None]
    scales = torch.full((1, 2), float(rank.index), device=rank.device)
    ids = torch.tensor([[rank.next]], device=rank.device)
    rows, _, _, theirs, counts, _ = torch.ops.wccl.dispatch(
        codes, ids, None, scales, rank.size, 1
    )
    expect_equal(rows[0].float(), rank.values(rank.previous, WIDTH))
    assert (theirs[0].tolist(), int(counts[-1])) == ([rank.previous] * 2, 1)


CHECKS: list[Check] = [
    dispatch_and_combine,
    dispatch_of_fp8,
    norm,
    norm_to_fp8,
    schemas,
    norm_in_a_graph,
]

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


CHECKS: list[Check] = [norm, norm_to_fp8, schemas, norm_in_a_graph]

"""torch.distributed's collectives, point-to-point calls and sub-groups."""

import torch
import torch.distributed as dist
from harness import Check, Rank, communicators_on_wccl, expect_equal

COUNT = 1009
TYPES = [
    torch.int8,
    torch.uint8,
    torch.int32,
    torch.int64,
    torch.float16,
    torch.bfloat16,
    torch.float32,
    torch.float64,
]


def all_reduce(rank: Rank) -> None:
    for dtype in TYPES:
        rows = rank.everyones(COUNT, dtype)
        for op, expected in [
            (dist.ReduceOp.SUM, rows.sum(0)),
            (dist.ReduceOp.PRODUCT, rows.double().prod(0).long()),
            (dist.ReduceOp.MIN, rows.amin(0)),
            (dist.ReduceOp.MAX, rows.amax(0)),
        ]:
            mine = rows[rank.index].clone()
            dist.all_reduce(mine, op)
            expect_equal(mine, expected)


def scaled_all_reduce(rank: Rank) -> None:
    rows = rank.everyones(COUNT)
    on_device = torch.tensor([0.25], device=rank.device)
    for op, factor in [
        (dist.ReduceOp.AVG, 1 / rank.size),
        (dist._make_nccl_premul_sum(0.5), 0.5),
        (dist._make_nccl_premul_sum(on_device), 0.25),
    ]:
        mine = rows[rank.index].clone()
        dist.all_reduce(mine, op)
        torch.testing.assert_close(mine, rows.sum(0) * factor)


def large_all_reduce(rank: Rank) -> None:
    rows = rank.everyones(4_000_037, torch.bfloat16)
    mine = rows[rank.index].clone()
    dist.all_reduce(mine, async_op=True).wait()
    expect_equal(mine, rows.sum(0))


def gathers_and_scatters(rank: Rank) -> None:
    rows = rank.everyones(COUNT * rank.size)
    mine = rows[rank.index]
    shares = rows.view(rank.size, rank.size, COUNT)[:, rank.index]
    gathered = torch.zeros_like(rows)
    dist.all_gather_into_tensor(gathered.view(-1), mine)
    expect_equal(gathered, rows)
    share = torch.zeros_like(shares[0])
    dist.reduce_scatter_tensor(share, mine)
    expect_equal(share, shares.sum(0))
    exchanged = torch.zeros_like(mine)
    dist.all_to_all_single(exchanged, mine)
    expect_equal(exchanged, shares.flatten())


def uneven_collectives(rank: Rank) -> None:
    sizes = [7 * (r + 1) for r in range(rank.size)]
    parts = [rank.values(r, size) for r, size in enumerate(sizes)]
    gathered = [torch.zeros_like(part) for part in parts]
    dist.all_gather(gathered, parts[rank.index])
    expect_equal(torch.cat(gathered), torch.cat(parts))

    rows = rank.everyones(sum(sizes))
    expected = rows.split(sizes, dim=1)[rank.index].flatten()
    received = torch.zeros_like(expected)
    incoming = [sizes[rank.index]] * rank.size
    dist.all_to_all_single(received, rows[rank.index], incoming, sizes)
    expect_equal(received, expected)


def rooted_collectives(rank: Rank) -> None:
    rows = rank.everyones(COUNT)
    root = rank.size - 1
    is_root = rank.index == root
    copy, total = rows[rank.index].clone(), rows[rank.index].clone()
    dist.broadcast(copy, root)
    expect_equal(copy, rows[root])
    dist.scatter(copy, list(rows) if is_root else None, root)
    expect_equal(copy, rows[rank.index])
    gathered = torch.zeros_like(rows)
    dist.gather(copy, list(gathered) if is_root else None, root)
    dist.reduce(total, root)
    dist.barrier()
    if is_root:
        expect_equal(gathered, rows)
        expect_equal(total, rows.sum(0))


def point_to_point(rank: Rank) -> None:
    rows = rank.everyones(300_007)
    received = torch.zeros_like(rows[0])
    batch = [
        dist.P2POp(dist.isend, rows[rank.index], rank.next),
        dist.P2POp(dist.irecv, received, rank.previous),
    ]
    for request in dist.batch_isend_irecv(batch):
        request.wait()
    expect_equal(received, rows[rank.previous])
    if rank.index == 0:
        dist.send(rows[0] * 2, 1)
    elif rank.index == 1:
        dist.recv(received, 0)
        expect_equal(received, rows[0] * 2)


def sub_groups(rank: Rank) -> None:
    rows = rank.everyones(COUNT)
    non_blocking = dist.ProcessGroupNCCL.Options()
    non_blocking.config.blocking = 0
    for members, options in [([0, 1], None), ([1], None), ([0, 1], non_blocking)]:
        before = communicators_on_wccl()
        group = dist.new_group(members, pg_options=options)
        if rank.index in members:
            mine = rows[rank.index].clone()
            dist.all_reduce(mine, group=group)
            expect_equal(mine, rows[members].sum(0))
            assert communicators_on_wccl() == before + 1
            dist.destroy_process_group(group)


CHECKS: list[Check] = [
    all_reduce,
    scaled_all_reduce,
    large_all_reduce,
    gathers_and_scatters,
    uneven_collectives,
    rooted_collectives,
    point_to_point,
    sub_groups,
]

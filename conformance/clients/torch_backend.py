"""What the backend "wccl" does by itself: staging, async work, batches, sub-groups and graphs."""

import itertools
from collections.abc import Callable

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from harness import Check, Rank, capture, expect_equal, need_gpu

import wccl
from wccl.torch import ProcessGroupWccl

LONG = 3_000_001


def refused(text: str, call: Callable[[], object]) -> None:
    try:
        call()
    except wccl.Error as error:
        assert text in str(error), error
    else:
        raise AssertionError(f"no error said {text}")


def wait(work: dist.Work | None) -> None:
    if work is not None:
        work.wait()


def types_and_layouts(rank: Rank) -> None:
    types = [torch.bool, torch.int16, torch.complex64, torch.bfloat16, torch.int64]
    for dtype, is_async in itertools.product(types, [False, True]):
        rows = (rank.everyones(6) - 1).to(dtype)
        own = rows[rank.index].view(2, 3)
        gathered = list(
            torch.zeros(rank.size, 3, 2, dtype=dtype, device=rank.device).mT
        )
        wait(dist.all_gather(gathered, own, async_op=is_async))
        expect_equal(torch.stack(gathered).flatten(1), rows)
        strided = own.repeat_interleave(2, 1)[:, ::2]
        if dtype != torch.int16:
            wait(dist.all_reduce(strided, async_op=is_async))
            expect_equal(strided.flatten(), rows.sum(0))
        wait(dist.broadcast(own, rank.size - 1, async_op=is_async))
        expect_equal(own.flatten(), rows[-1])


def parameters_and_inference_mode(rank: Rank) -> None:
    parameter = torch.nn.Parameter(rank.values(rank.index, 6).view(2, 3).T)
    wait(dist.all_reduce(parameter, async_op=True))
    with torch.inference_mode():
        values = rank.values(rank.index, 6).view(2, 3).T
        wait(dist.all_reduce(values, async_op=True))
    for result in (parameter, values):
        expect_equal(result.T.flatten(), rank.everyones(6).sum(0))


def uneven_parts(rank: Rank) -> None:
    parts = [rank.values(r, r) for r in range(rank.size)]
    gathered = [torch.zeros_like(part) for part in parts]
    dist.all_gather(gathered, parts[rank.index])
    expect_equal(torch.cat(gathered), torch.cat(parts))
    dist.reduce_scatter(gathered[rank.index], parts, dist._make_nccl_premul_sum(2.0))
    expect_equal(gathered[rank.index], 2 * rank.size * parts[rank.index])
    received = torch.zeros(rank.size * rank.index, 2, device=rank.device)
    sent = torch.cat(parts)[:, None].repeat(1, 2)
    dist.all_to_all_single(
        received, sent, [rank.index] * rank.size, list(range(rank.size))
    )
    expect_equal(received[:, 1], parts[rank.index].repeat(rank.size))


def bad_input_changes_nothing(rank: Rank) -> None:
    values = rank.values(0, 5)
    refused("lacks", lambda: dist.all_reduce(values.int(), dist.ReduceOp.BAND))
    refused("dense", lambda: dist.all_reduce(values.to_sparse()))
    refused("one for each", lambda: dist.all_gather([values] * (rank.size + 1), values))
    refused("split sizes", lambda: dist.all_to_all_single(values, values.clone()))
    stray = dist.P2POp(dist.isend, values, group_peer=rank.size)
    refused("peer", lambda: dist.batch_isend_irecv([stray]))
    refused("give src", lambda: dist.recv(values))
    dist.all_reduce(values)
    expect_equal(values, rank.size * rank.values(0, 5))


def async_calls_keep_their_order(rank: Rank) -> None:
    values = rank.values(rank.index, LONG)
    works = [dist.all_reduce(values, async_op=True) for _ in range(3)]
    dist.all_reduce(rank.values(0, 7))
    future = works[-1].get_future().then(lambda done: done.value()[0] + 1)
    expect_equal(future.wait() - 1, rank.everyones(LONG).sum(0) * rank.size**2)
    for work in works:
        work.wait()


def a_call_that_nobody_waits_for_keeps_its_input(rank: Rank) -> None:
    result = torch.zeros(rank.size * LONG, device=rank.device)
    dist.all_gather_into_tensor(result, rank.values(rank.index, LONG), async_op=True)
    litter = [torch.zeros(LONG, device=rank.device) for _ in range(3)]
    dist.barrier()
    expect_equal(result.view(rank.size, -1) + litter[0], rank.everyones(LONG))


def long_messages_round_a_ring(rank: Rank) -> None:
    sent = rank.values(rank.index, LONG)
    for to, source in [(rank.next, rank.previous), (rank.index, rank.index)]:
        received = torch.zeros(LONG, device=rank.device)
        batch = [
            dist.P2POp(dist.isend, sent, to),
            dist.P2POp(dist.irecv, received, source),
        ]
        for work in dist.batch_isend_irecv(batch):
            work.wait()
        expect_equal(received, rank.values(source, LONG))


def two_ranks_alone_in_a_new_group(rank: Rank) -> None:
    group, values = dist.new_group(), rank.values(rank.index, LONG)
    if rank.index == 0:
        dist.send(values, 1, group, tag=7)
    elif rank.index == 1:
        dist.recv(values, 0, group, tag=7)
        expect_equal(values, rank.values(0, LONG))
    dist.destroy_process_group(group)


def subgroups_and_objects(rank: Rank) -> None:
    members = [0, rank.size - 1]
    group = dist.new_group(members)
    if rank.index in members:
        assert isinstance(group, ProcessGroupWccl)
        names = [None, None]
        dist.all_gather_object(names, f"rank {rank.index}", group)
        assert names == [f"rank {member}" for member in members]
        values = rank.values(rank.index, 9)
        group.communicator(rank.device).scan(values)
        expect_equal(values, rank.everyones(9)[members].cumsum(0)[group.rank()])
        dist.destroy_process_group(group)


def functional_collectives(rank: Rank) -> None:
    def round_trip(values: torch.Tensor) -> torch.Tensor:
        world = dist.group.WORLD
        part = functional.reduce_scatter_tensor(values, "sum", 0, world)
        return (
            functional.all_reduce(
                functional.all_gather_tensor(part, 0, world), "max", world
            )
            + 1
        )

    count = 4 * rank.size
    for function in (
        round_trip,
        torch.compile(round_trip, backend="aot_eager", fullgraph=True),
    ):
        expect_equal(
            function(rank.values(rank.index, count)), rank.everyones(count).sum(0) + 1
        )


def graphs(rank: Rank) -> None:
    need_gpu(rank)
    values, received = rank.values(rank.index, 999), rank.values(0, 999)

    def step() -> None:
        dist.all_reduce(values)
        wait(dist.all_reduce(values, async_op=True))
        values.add_(rank.index)
        batch = [
            dist.P2POp(dist.isend, values, rank.next),
            dist.P2POp(dist.irecv, received, rank.previous),
        ]
        for work in dist.batch_isend_irecv(batch):
            work.wait()

    step()
    replay = capture(step)
    for scale in (1, 2):
        values.copy_(scale * rank.values(rank.index, 999))
        replay()
        expect_equal(
            received, scale * rank.size * rank.everyones(999).sum(0) + rank.previous
        )


def arrays_use_their_frameworks_stream(rank: Rank) -> None:
    need_gpu(rank)
    import cupy

    communicator = dist.group.WORLD.communicator(rank.device)
    primitives, stream = wccl.Primitives(rank.device), torch.cuda.Stream()
    ones = torch.zeros(1000, device=rank.device)
    stream.wait_stream(torch.cuda.current_stream())
    # On any other stream the calls would overtake the sleep, and see zeros.
    for array in (ones, cupy.from_dlpack(ones)):
        theirs = (
            torch.cuda.stream(stream)
            if array is ones
            else cupy.cuda.ExternalStream(stream.cuda_stream)
        )
        with torch.cuda.stream(stream):
            ones.zero_()
            torch.cuda._sleep(200_000_000)
            ones.add_(1)
        with theirs:
            communicator.all_reduce(array)
            primitives.cumsum(array)
        communicator.synchronize()
        stream.synchronize()
        expect_equal(ones, rank.size * torch.arange(1, 1001, device=rank.device))


CHECKS: list[Check] = [
    types_and_layouts,
    parameters_and_inference_mode,
    uneven_parts,
    bad_input_changes_nothing,
    async_calls_keep_their_order,
    a_call_that_nobody_waits_for_keeps_its_input,
    long_messages_round_a_ring,
    two_ranks_alone_in_a_new_group,
    subgroups_and_objects,
    functional_collectives,
    graphs,
    arrays_use_their_frameworks_stream,
]

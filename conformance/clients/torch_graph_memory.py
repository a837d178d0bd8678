"""Peers map the buffers of a long call in a graph, and must let go of them with it."""

import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from harness import Check, Rank, capture, expect_equal

COUNT = 4 << 20
# Large enough to stand out in the GPU's free memory.
ALLOCATION_BYTES = 1 << 30


def settled_free_bytes() -> int:
    """The GPU's free memory, once every rank has given back what it can."""
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    dist.barrier()
    time.sleep(0.2)
    free: int = torch.cuda.mem_get_info()[0]
    dist.barrier()
    return free


def sum_in_a_graph(rank: Rank, allocation_bytes: int) -> Callable[[], None]:
    """Sums a tensor from outside the graph and one of its own, and frees the first."""
    values, total = rank.values(rank.index, COUNT), rank.everyones(COUNT).sum(0)
    outer = torch.empty(allocation_bytes // 4, device=rank.device)[-COUNT:]

    def work() -> None:
        dist.all_reduce(outer)
        inner = outer + 1
        dist.all_reduce(inner)
        outer.copy_(inner)

    replay = capture(work)
    for _ in range(2):
        outer.copy_(values)
        replay()
        expect_equal(outer, (total + 1) * rank.size)
    return replay


def held_by_a_graph(rank: Rank) -> bool:
    before = settled_free_bytes()
    graph = sum_in_a_graph(rank, ALLOCATION_BYTES)
    held = before - settled_free_bytes()
    del graph
    assert before - settled_free_bytes() < ALLOCATION_BYTES / 2
    return held > ALLOCATION_BYTES / 2


def memory_comes_back_with_the_graph(rank: Rank) -> None:
    # AMD's ordinary memory is not mapped for peers to write.
    assert held_by_a_graph(rank) == (torch.version.hip is None)


def graphs_come_and_go(rank: Rank) -> None:
    """Each is freed at once, so that addresses come again while peers still map them."""
    before = settled_free_bytes()
    for _ in range(8):
        sum_in_a_graph(rank, ALLOCATION_BYTES)
        torch.cuda.empty_cache()
    assert before - settled_free_bytes() < ALLOCATION_BYTES / 2


def expandable_segments_take_the_fifos(rank: Rank) -> None:
    torch.cuda.memory._set_allocator_settings("expandable_segments:True")
    try:
        assert not held_by_a_graph(rank)
    finally:
        torch.cuda.memory._set_allocator_settings("expandable_segments:False")


CHECKS: list[Check] = [
    memory_comes_back_with_the_graph,
    graphs_come_and_go,
    expandable_segments_take_the_fifos,
]

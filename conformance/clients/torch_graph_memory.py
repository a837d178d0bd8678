"""Peers map the buffers of a long call in a graph, and keep them as a cache of bounded size.

They unmap only when they free wccl's memory or close a communicator.
"""

import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from harness import Check, Rank, capture, expect_equal

COUNT = 4 << 20
CACHE_BYTES = 512 << 20
# Large enough to stand out in the GPU's free memory. Only one fits in the cache.
ALLOCATION_BYTES = 320 << 20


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


def close_a_communicator(rank: Rank) -> None:
    """Every rank thereby unmaps what no graph uses."""
    settled_free_bytes()
    group = dist.new_group()
    dist.all_reduce(torch.ones(1, device=rank.device), group=group)
    torch.cuda.synchronize()
    dist.destroy_process_group(group)


def kept_after_a_graph(rank: Rank, allocation_bytes: int) -> bool:
    close_a_communicator(rank)
    before = settled_free_bytes()
    sum_in_a_graph(rank, allocation_bytes)
    kept = before - settled_free_bytes()
    close_a_communicator(rank)
    assert before - settled_free_bytes() < allocation_bytes / 2
    return kept > allocation_bytes / 2


def memory_comes_back_when_peers_close(rank: Rank) -> None:
    # AMD's ordinary memory is not mapped for peers to write.
    assert kept_after_a_graph(rank, ALLOCATION_BYTES) == (torch.version.hip is None)


def an_allocation_past_the_bound_takes_the_fifos(rank: Rank) -> None:
    assert not kept_after_a_graph(rank, 2 * CACHE_BYTES)


def graphs_come_and_go(rank: Rank) -> None:
    """Each is freed at once, so that addresses come again while peers still map them."""
    close_a_communicator(rank)
    before = settled_free_bytes()
    for _ in range(8):
        sum_in_a_graph(rank, ALLOCATION_BYTES)
        torch.cuda.empty_cache()
    # The ranks may share one GPU.
    assert before - settled_free_bytes() < rank.size * CACHE_BYTES


def expandable_segments_take_the_fifos(rank: Rank) -> None:
    torch.cuda.memory._set_allocator_settings("expandable_segments:True")
    try:
        assert not kept_after_a_graph(rank, ALLOCATION_BYTES)
    finally:
        torch.cuda.memory._set_allocator_settings("expandable_segments:False")


CHECKS: list[Check] = [
    memory_comes_back_when_peers_close,
    an_allocation_past_the_bound_takes_the_fifos,
    graphs_come_and_go,
    expandable_segments_take_the_fifos,
]

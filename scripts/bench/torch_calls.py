#!/usr/bin/env python3
"""Times `dist.all_reduce` on the backend "wccl" beside Gloo, or on a GPU its host time beside NCCL.

usage: torchrun --nproc-per-node 2 scripts/bench/torch_calls.py cpu|cuda

The backends take turns. Each figure is the median of 9 samples, of the slowest rank.
"""

import os
import statistics
import sys
import time

import torch
import torch.distributed as dist

import wccl.torch  # noqa: F401


def sample(values: torch.Tensor, group: dist.ProcessGroup, is_async: bool) -> float:
    """Microseconds for a call. On a GPU the calls are only queued in that time."""
    calls = 50 if values.is_cuda else max(2, min(200, (16 << 20) // values.nbytes))
    dist.all_reduce(values, group=group)
    if values.is_cuda:
        torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        work = dist.all_reduce(values, group=group, async_op=is_async)
        if is_async:
            work.wait()
    elapsed = time.perf_counter() - start
    if values.is_cuda:
        torch.cuda.synchronize()
    return elapsed / calls * 1e6


def main() -> None:
    device = torch.device(sys.argv[1])
    peer, sizes = "gloo", [4 << 10 << 2 * step for step in range(8)]
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        peer, sizes = "nccl", [4 << 10, 1 << 20]
        if int(os.environ["LOCAL_WORLD_SIZE"]) > torch.cuda.device_count():
            # NCCL lets ranks share a GPU only if they pass for different hosts.
            os.environ["NCCL_HOSTID"] = f"host{os.environ['RANK']}"
    dist.init_process_group(peer)
    groups = [dist.group.WORLD, dist.new_group(backend="wccl")]
    if dist.get_rank() == 0:
        print(
            f"{'bytes':>10} {'async':>6} {peer + ' us':>10} {'wccl us':>10} {'ratio':>6}"
        )
    for is_async in (False, True):
        for size in sizes:
            values = torch.zeros(size // 4, device=device)
            samples = [
                [sample(values, group, is_async) for group in groups] for _ in range(9)
            ]
            medians = torch.tensor([statistics.median(each) for each in zip(*samples)])
            dist.all_reduce(medians, dist.ReduceOp.MAX, groups[1])
            theirs, ours = medians.tolist()
            if dist.get_rank() == 0:
                print(
                    f"{size:10} {is_async!s:>6} {theirs:10.1f} {ours:10.1f} {theirs / ours:6.2f}"
                )
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

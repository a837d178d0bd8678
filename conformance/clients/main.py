"""One rank of the Python checks. The arguments name the modules whose checks to run."""

import importlib
import os
import sys
import time
import traceback
import unittest
from datetime import timedelta

import torch
import torch.distributed as dist
from harness import Check, Rank, communicators_on_wccl


def passes(check: Check, rank: Rank) -> bool | None:
    """None if it was skipped."""
    start = time.monotonic()
    try:
        check(rank)
        if rank.device.type == "cuda":
            torch.cuda.synchronize()
    except unittest.SkipTest as reason:
        print(f"skipped {check.__name__}: {reason}")
        return None
    except Exception:  # noqa: BLE001 - one run should show every problem
        print(f"FAILED {check.__name__} on rank {rank.index}\n{traceback.format_exc()}")
        return False
    if rank.index == 0:
        print(f"ok {check.__name__} ({time.monotonic() - start:.1f} s)")
    return True


def run(rank: Rank, names: list[str]) -> int:
    modules = [importlib.import_module(name) for name in names]
    outcomes = [passes(check, rank) for module in modules for check in module.CHECKS]
    results = [outcome for outcome in outcomes if outcome is not None]
    dist.destroy_process_group()
    print(
        f"rank {rank.index}: {sum(results)} of {len(results)} checks passed on {rank.device}"
    )
    return 0 if all(results) else 1


def main() -> int:
    gpu = int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count()
    device = torch.device("cuda", gpu)
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device, timeout=timedelta(seconds=60))
    rank = Rank(dist.get_rank(), dist.get_world_size(), device)
    if communicators_on_wccl() == 0:
        sys.exit("PyTorch is not running on wccl")
    return run(rank, sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())

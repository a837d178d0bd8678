"""The tests that PyTorch ships for its own backends, each on a fresh default group."""

import inspect
import os
import re
import tempfile
import traceback
import unittest
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from harness import Check, Rank
from torch.testing._internal import common_distributed

# By a pattern of their names.
LEFT_OUT = {
    "_band|_bor|_bxor|sparse|any_source": "wccl lacks these, as NCCL does",
    "profiler|profiling": "they look for the events of PyTorch's own backends",
    "monitored_barrier|barrier_timeout": "they expect Gloo's messages and time limits",
    "gloo|mixed_backend|nccl_backend|nccl_high|init_pg_dump|test_average_parameters": "they are about other backends",
    "ddp_hook_parity_allreduce_process_group": "it needs a GPU for each rank",
    "SyncBatchNorm_process_group": "it needs torchvision",
    "new_subgroups_(with_group_param|by_enumeration$)|3_level": "they need four ranks",
}


def load(rank: Rank) -> Any:
    """PyTorch reads the backend, and decides what to skip, while it imports its tests."""
    os.environ["BACKEND"] = "wccl"
    for backends in common_distributed.DistTestCases.backend_feature.values():
        backends.add("wccl")
    if rank.device.type == "cuda":
        gpus = {
            index: [index % torch.cuda.device_count()] for index in range(rank.size)
        }
        common_distributed.init_multigpu_helper = lambda *_: gpus
        set_device = torch.cuda.set_device
        torch.cuda.set_device = lambda _: set_device(rank.device)
        common_distributed.skip_if_no_gpu = lambda test: test
        common_distributed.skip_if_lt_x_gpu = lambda *_, **__: lambda test: test
    torch.manual_seed(0)
    from torch.testing._internal.distributed import distributed_test

    return distributed_test


def applies(test: Any, rank: Rank) -> bool:
    """Those for other backends run too. On a GPU, only those that ask which GPU is theirs."""
    if any(re.search(pattern, test.__name__) for pattern in LEFT_OUT):
        return False
    asks = "init_multigpu_helper" in inspect.getsource(test)
    return asks == (rank.device.type == "cuda")


def pytorchs_own_tests(rank: Rank) -> None:
    module, own = load(rank), tempfile.TemporaryDirectory()

    class Case(module.TestDistBackend, module.DistributedTest._DistTestBase):  # type: ignore[name-defined]
        world_size = rank.size

    folders = [own.name]
    dist.broadcast_object_list(folders)
    store = dist.FileStore(f"{folders[0]}/store")
    names = [
        name
        for name in dir(Case)
        if name.startswith("test_") and applies(getattr(Case, name), rank)
    ]
    passed, failed = [], []
    for name in names:
        folder = Path(folders[0], name)
        for part in ("barrier", "test_dir"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        # These make their model only for the backends that they know.
        module.BACKEND = "gloo" if "accumulate_gradients" in name else "wccl"
        torch.manual_seed(0)
        os.environ["TEMP_DIR"], module.Barrier.barrier_id = str(folder), 0
        fresh_group(store, name, rank)
        case = Case(name)
        case.rank, case.file_name = rank.index, str(folder / "file")
        try:
            getattr(case, name)()
            passed.append(name)
        except (SystemExit, unittest.SkipTest):  # It needs GPUs, or more ranks.
            continue
        except Exception:  # noqa: BLE001 - one run should show every problem
            failed.append(name)
            print(f"FAILED {name} on rank {rank.index}\n{traceback.format_exc(-3)}")
    fresh_group(store, "after", rank)
    dist.barrier()
    if rank.index == 0:
        print(
            f"  {len(passed)} of PyTorch's tests passed, and {len(names) - len(passed) - len(failed)} skipped themselves"
        )
    assert passed and not failed, failed


def fresh_group(store: dist.Store, name: str, rank: Rank) -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
    store = dist.PrefixStore(name, store)
    dist.init_process_group(
        "wccl",
        store=store,
        rank=rank.index,
        world_size=rank.size,
        timeout=timedelta(seconds=30),
    )


CHECKS: list[Check] = [pytorchs_own_tests]

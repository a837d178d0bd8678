"""One rank of the checks of the backend "wccl". The arguments are a device type and modules."""

import os
import sys
from datetime import timedelta

import torch
import torch.distributed as dist
from harness import Rank
from main import run

import wccl.torch  # noqa: F401


def main() -> int:
    device = torch.device(sys.argv[1])
    if device.type == "cuda":
        device = torch.device(
            "cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count()
        )
        torch.cuda.set_device(device)
        # transformers takes its GPU from here.
        os.environ["LOCAL_RANK"] = str(device.index)
    bound = device if device.type == "cuda" else None
    dist.init_process_group("wccl", device_id=bound, timeout=timedelta(seconds=120))
    rank = Rank(dist.get_rank(), dist.get_world_size(), device)
    return run(rank, sys.argv[2:])


if __name__ == "__main__":
    sys.exit(main())

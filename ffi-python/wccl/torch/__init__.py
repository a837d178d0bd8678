"""wccl for PyTorch. Importing this adds the backend "wccl" and the operators `torch.ops.wccl`.

import wccl.torch
torch.distributed.init_process_group("wccl")
"""

import torch.distributed as dist

from . import _operators  # noqa: F401  It registers them.
from ._group import ProcessGroupWccl

__all__ = ["ProcessGroupWccl"]

dist.Backend.register_backend("wccl", ProcessGroupWccl, devices=["cpu", "cuda"])

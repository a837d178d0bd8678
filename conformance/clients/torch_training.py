"""Data-parallel training must follow the losses of one process with the whole batch."""

from collections.abc import Callable

import torch
import torch.distributed as dist
from harness import Check, Rank, need_gpu
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.nn.parallel import DistributedDataParallel

STEPS = 10
SAMPLES_PER_RANK = 32


def train(
    rank: Rank, wrap: Callable[[nn.Module], nn.Module], samples: slice
) -> torch.Tensor:
    torch.manual_seed(0)
    inputs = torch.randn(SAMPLES_PER_RANK * rank.size, 24).to(rank.device)
    targets = torch.sin(inputs @ torch.randn(24, 5).to(rank.device) / 4)
    layers = nn.Sequential(nn.Linear(24, 67), nn.Tanh(), nn.Linear(67, 5))
    model = wrap(layers.to(rank.device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.5)
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(inputs[samples]), targets[samples])
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def compare(rank: Rank, wrap: Callable[[nn.Module], nn.Module]) -> None:
    alone = train(rank, lambda model: model, slice(None))
    together = train(rank, wrap, slice(rank.index, None, rank.size))
    dist.all_reduce(together)
    together /= rank.size
    if rank.index == 0:
        print(f"  loss {alone[0]:.6f} to {together[-1]:.6f}; alone {alone[-1]:.6f}")
    assert alone[-1] < alone[0] / 2
    torch.testing.assert_close(together, alone, rtol=1e-5, atol=0)


def ddp(rank: Rank) -> None:
    compare(rank, DistributedDataParallel)


def fsdp(rank: Rank) -> None:
    need_gpu(rank)
    compare(rank, lambda model: FullyShardedDataParallel(model, device_id=rank.device))


def fsdp2(rank: Rank) -> None:
    mesh = init_device_mesh(rank.device.type, (rank.size,))
    compare(rank, lambda model: fully_shard(model, mesh=mesh))


CHECKS: list[Check] = [ddp, fsdp, fsdp2]

"""`torch.ops.wccl`. Each takes a group's `group_name`, or None for the default group."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.distributed_c10d import (
    _get_default_group,
    _resolve_process_group,
)

from .._communicator import Communicator
from .._devices import fp8
from .._error import Error
from ._group import ProcessGroupWccl
from ._lanes import Launch
from ._staging import Staging


def _run(name: Any, staging: Staging, launch: Launch) -> None:
    group = _get_default_group() if name is None else _resolve_process_group(name)
    if not isinstance(group, ProcessGroupWccl):
        raise Error(f"the group's backend is {dist.get_backend(group)}, not wccl")
    group._ranks.lane(staging.device).run(staging, launch, False)


def _norm(
    input: Tensor,
    residual: Tensor | None,
    weight: Tensor,
    epsilon: float,
    weight_offset: float,
    group: str | None,
    output: Tensor,
    scales: Tensor | None,
) -> None:
    if input.shape[-1:] != weight.shape:
        raise Error(
            f"the weight has shape {list(weight.shape)}, but the input {list(input.shape)}"
        )
    staging = Staging(input, [])
    source, factors = staging.read(input), staging.read(weight)
    sums = None if residual is None else staging.write(residual)

    def launch(communicator: Communicator, stream: int | None) -> None:
        communicator.all_reduce_norm(
            source,
            sums,
            output,
            weight=factors,
            epsilon=epsilon,
            weight_offset=weight_offset,
            scales=scales,
            stream=stream,
        )

    _run(group, staging, launch)


@torch.library.custom_op("wccl::all_reduce_norm", mutates_args=["residual"])
def all_reduce_norm(
    input: Tensor,
    residual: Tensor | None,
    weight: Tensor,
    epsilon: float,
    weight_offset: float = 0.0,
    group: str | None = None,
) -> Tensor:
    """Sums the ranks' inputs, adds that to the residual in place, and returns each row's RMS norm."""
    output = _normed(input)
    _norm(input, residual, weight, epsilon, weight_offset, group, output, None)
    return output


@torch.library.custom_op("wccl::all_reduce_norm_fp8", mutates_args=["residual"])
def all_reduce_norm_fp8(
    input: Tensor,
    residual: Tensor | None,
    weight: Tensor,
    epsilon: float,
    weight_offset: float = 0.0,
    group: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The same as the device's fp8, with a scale for each row."""
    output, scales = _quantised(input)
    _norm(input, residual, weight, epsilon, weight_offset, group, output, scales)
    return output, scales


def _normed(input: Tensor, *_: object, **__: object) -> Tensor:
    return input.new_empty(input.shape)


def _quantised(input: Tensor, *_: object, **__: object) -> tuple[Tensor, Tensor]:
    dtype = (
        torch.float8_e4m3fnuz
        if fp8(input.device) == "f8e4m3fnuz"
        else torch.float8_e4m3fn
    )
    scales = input.new_empty((*input.shape[:-1], 1), dtype=torch.float32)
    return input.new_empty(input.shape, dtype=dtype), scales


all_reduce_norm.register_fake(_normed)
all_reduce_norm_fp8.register_fake(_quantised)

"""`torch.ops.wccl`. Each takes a group's `group_name`, or None for the default group."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.distributed_c10d import (
    _get_default_group,
    _resolve_process_group,
)

from .._calls import Routing
from .._communicator import Communicator
from .._devices import fp8
from .._error import Error
from ._group import ProcessGroupWccl
from ._lanes import Launch
from ._staging import Staging


def _group(name: Any) -> ProcessGroupWccl:
    group = _get_default_group() if name is None else _resolve_process_group(name)
    if not isinstance(group, ProcessGroupWccl):
        raise Error(f"the group's backend is {dist.get_backend(group)}, not wccl")
    return group


def _run(group: str | None, staging: Staging, launch: Launch) -> None:
    _group(group)._ranks.lane(staging.device).run(staging, launch, False)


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


@torch.library.custom_op("wccl::dispatch", mutates_args=[])
def dispatch(
    input: Tensor,
    ids: Tensor,
    weights: Tensor | None,
    scales: Tensor | None,
    experts: int,
    capacity: int,
    group: str | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Sends each token's row to the ranks that have its experts.

    Returns ranks x `capacity` rows with their ids, weights and scales, then the counts and the
    handle. What was not sent has no columns. The rows past `counts[-1]` have the ids -1 and any values.
    """
    results = _dispatched(input, ids, weights, scales, experts, capacity, group)
    rows, received_ids, received_weights, received_scales, counts, handle = results
    staging = Staging(input, [])
    source = staging.read(input)
    routing = Routing(
        experts=experts,
        top_k=ids.shape[1],
        capacity=capacity,
        ids=staging.read(_narrow(ids)),
        handle=handle,
        counts=counts,
        received_ids=received_ids,
        weights=None if weights is None else staging.read(weights),
        received_weights=received_weights,
        scales=None if scales is None else staging.read(scales),
        received_scales=received_scales,
    )
    _run(group, staging, lambda it, on: it.dispatch(source, rows, routing, stream=on))
    return results


@torch.library.custom_op("wccl::combine", mutates_args=[])
def combine(
    rows: Tensor, ids: Tensor, handle: Tensor, experts: int, group: str | None = None
) -> Tensor:
    """Sends a dispatch's rows back, and returns each token's sum. `ids` are those that it was given."""
    output, staging = _combined(rows, ids), Staging(rows, [])
    source, capacity = staging.read(rows), len(rows) // _group(group).size()
    routing = Routing(
        experts=experts,
        top_k=ids.shape[1],
        capacity=capacity,
        ids=staging.read(_narrow(ids)),
        handle=staging.read(handle),
    )
    _run(group, staging, lambda it, on: it.combine(source, output, routing, stream=on))
    return output


def _narrow(ids: Tensor) -> Tensor:
    """torch.topk gives int64. An id that does not fit stays out of range."""
    return ids.clamp(-2, 2**31 - 1).int() if ids.dtype == torch.int64 else ids


def _check_matrices(*tensors: Tensor | None) -> None:
    if any(tensor is not None and tensor.dim() != 2 for tensor in tensors):
        raise Error(
            "the rows, ids, weights and scales of tokens must have two dimensions"
        )


def _dispatched(
    input: Tensor,
    ids: Tensor,
    weights: Tensor | None,
    scales: Tensor | None,
    experts: int,
    capacity: int,
    group: str | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    _check_matrices(input, ids, weights, scales)
    size = _group(group).size()

    def room(sent: Tensor | None, dtype: torch.dtype) -> Tensor:
        return input.new_empty(
            size * capacity, 0 if sent is None else sent.shape[1], dtype=dtype
        )

    counts, handle = (
        input.new_empty(length, dtype=torch.int32)
        for length in (size + 1, size * (capacity + 1))
    )
    return (
        room(input, input.dtype),
        room(ids, torch.int32),
        room(weights, torch.float32),
        room(scales, torch.float32),
        counts,
        handle,
    )


def _combined(rows: Tensor, ids: Tensor, *_: object, **__: object) -> Tensor:
    _check_matrices(rows, ids)
    return rows.new_empty(ids.shape[0], rows.shape[1])


dispatch.register_fake(_dispatched)
combine.register_fake(_combined)
all_reduce_norm.register_fake(_normed)
all_reduce_norm_fp8.register_fake(_quantised)

"""Reduce, cumsum and device printf, on one device."""

import math
from typing import Literal

from . import _native
from ._arrays import Array, Memory, Stream, describe, stream_of
from ._devices import Device, place_of
from ._error import Error


class Primitives:
    """Reduce and cumsum. `axis` is the first or the last, or None for all elements in a row.

    Calls on one `Primitives` take turns, also across streams. On a GPU it takes 20 MiB: keep it for
    as long as a graph that captured its calls.
    """

    def __init__(self, device: Device) -> None:
        self._place = place_of(device)
        self._inner = _native.Primitives(self._place)

    def reduce(
        self,
        input: Array,
        output: Array,
        *,
        op: Literal["sum", "prod", "max", "min"] = "sum",
        axis: int | None = None,
        stream: Stream = None,
    ) -> None:
        """Folds along the axis. The output has an element for each line that is folded."""
        handle = stream_of(stream, (input,), self._place)
        job = _, result, rows, columns, is_down = _job(input, output, axis, handle)
        _check_length(result, columns if is_down else rows)
        self._inner.reduce(handle, job, op)

    def cumsum(
        self,
        input: Array,
        output: Array | None = None,
        *,
        axis: int | None = None,
        exclusive: bool = False,
        reverse: bool = False,
        stream: Stream = None,
    ) -> None:
        """Writes the running sums along the axis. With no output it is in place."""
        handle = stream_of(stream, (input,), self._place)
        job = _, result, rows, columns, _ = _job(
            input, input if output is None else output, axis, handle
        )
        _check_length(result, rows * columns)
        self._inner.cumsum(handle, job, exclusive, reverse)


def _job(
    input: Array, output: Array, axis: int | None, stream: int
) -> tuple[Memory, Memory, int, int, bool]:
    source, result = describe(input, False, stream), describe(output, True, stream)
    shape = list(source[4])
    if axis is None:
        return source, result, 1, source[1], False
    if shape and axis in (-1, len(shape) - 1):
        return source, result, math.prod(shape[:-1]), shape[-1], False
    if shape and axis in (0, -len(shape)):
        return source, result, shape[0], math.prod(shape[1:]), True
    raise Error(f"axis {axis} is not the first or the last of {len(shape)}")


def _check_length(output: Memory, needed: int) -> None:
    if output[1] != needed:
        raise Error(f"the output has {output[1]} elements, but needs {needed}")


class DeviceLog:
    """The host's end of the printf in <wccl/device.h>. Keep it until the kernel has ended."""

    def __init__(self, device: Device, warps: int, bytes_per_warp: int) -> None:
        self._inner = _native.DeviceLog(place_of(device), warps, bytes_per_warp)

    @property
    def handle(self) -> int:
        """The value of a kernel's wccl::WaveLog."""
        return self._inner.handle()

    def read_text(self) -> str:
        """Takes what was written since the last read. It works while a kernel is stuck."""
        return self._inner.read_text()

"""Finds an array's memory and its framework's stream, without a copy."""

import functools
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from . import _native
from ._devices import CPU, Place, torch_backend
from ._error import Error

Array: TypeAlias = Any
"""A contiguous array with DLPack or the buffer protocol, such as NumPy's, PyTorch's or CuPy's."""

Stream: TypeAlias = Any
"""A stream of PyTorch or CuPy, its handle as an int, or None for the framework's current one."""

Memory: TypeAlias = tuple[int, int, int, Place, Sequence[int], object]
"""The address, the length, the type's code, the device, the shape, and what keeps it alive."""

_CODES = {name: code for code, name in enumerate(_native.TYPES)}
_FP8 = {
    "float8_e4m3fn": "f8e4m3",
    "float8_e5m2": "f8e5m2",
    "float8_e4m3fnuz": "f8e4m3fnuz",
    "float8_e5m2fnuz": "f8e5m2fnuz",
}
_BUFFER_KINDS = {
    **dict.fromkeys("bhilqn", "i"),
    **dict.fromkeys("cBHILQN", "u"),
    **dict.fromkeys("efd", "f"),
}
_DLPACK_KINDS = {0: "i", 1: "u", 2: "f", 4: "bf"}
_DLPACK_FP8 = {10: "f8e4m3", 11: "f8e4m3fnuz", 12: "f8e5m2", 13: "f8e5m2fnuz"}
# Pinned memory counts as the host's, and managed memory as the GPU's.
_DLPACK_BACKENDS = {1: "cpu", 2: "cuda", 3: "cpu", 10: "hip", 11: "cpu", 13: "cuda"}
_DLPACK_READ_ONLY, _DLPACK_COPIED = 1, 2


def is_tensor(array: Array) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def stream_of(stream: Stream, arrays: Iterable[Array], place: Place) -> int:
    """The handle. With no arrays, it is that of PyTorch or else CuPy, if one is in use."""
    if place == CPU:
        return 0
    if type(stream) is int:
        return stream
    if stream is not None:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
        if not isinstance(handle, int):
            raise Error(
                f"stream is {stream!r}: expected one of PyTorch or CuPy, or its handle"
            )
        return handle
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    for array in arrays:
        if array is not None:
            torch = torch if is_tensor(array) else None
            cupy = cupy if cupy and isinstance(array, cupy.ndarray) else None
            break
    if torch and torch.cuda.is_initialized():
        return torch._C._cuda_getCurrentRawStream(place[1])
    return cupy.cuda.get_current_stream(place[1]).ptr if cupy else 0


def describe(array: Array, is_written: bool, stream: int) -> Memory:
    if is_tensor(array):
        return _from_tensor(array)
    ask = getattr(array, "__dlpack_device__", None)
    kind, index = ask() if ask else (1, 0)
    if kind not in _DLPACK_BACKENDS:
        raise Error(
            f"the array is on DLPack's device type {kind}, which wccl lacks",
            "Unsupported",
        )
    if _DLPACK_BACKENDS[kind] != "cpu":
        # DLPack calls CUDA's null stream 1.
        return _from_dlpack(
            array,
            is_written,
            (_DLPACK_BACKENDS[kind], index),
            stream or int(kind != 10),
        )
    try:
        view = memoryview(array)
    except (TypeError, ValueError, BufferError) as error:
        if ask is None:
            raise Error(
                f"{type(array).__name__} is no array with DLPack or the buffer protocol"
            ) from error
        return _from_dlpack(array, is_written, CPU, None)
    return _from_view(view, is_written)


def _code(name: str, shown: object) -> int:
    if name not in _CODES:
        raise Error(
            f"the array holds {shown}, but wccl has {', '.join(_CODES)}", "Unsupported"
        )
    return _CODES[name]


def _check(is_contiguous: bool, writes_read_only: object) -> None:
    if not is_contiguous:
        raise Error("the array is not contiguous in row-major order: copy it first")
    if writes_read_only:
        raise Error("the array is read-only, but the call writes it")


@functools.cache
def _tensor_code(dtype: object) -> int:
    name = str(dtype).removeprefix("torch.")
    short = name.replace("uint", "u").replace("int", "i").replace("float", "f")
    return _code(_FP8.get(name, short), dtype)


def _from_tensor(tensor: Any) -> Memory:
    """Ten times as fast as its __dlpack__, which also refuses parameters."""
    if not tensor.is_contiguous() or tensor.is_neg():
        _check(False, False)
    if tensor.is_cpu:
        place = CPU
    elif tensor.is_cuda:
        place = (torch_backend(), tensor.get_device())
    else:
        raise Error(
            f"the tensor is on {tensor.device}, which wccl lacks", "Unsupported"
        )
    address, length = tensor.data_ptr(), tensor.numel()
    # Without storage, the address is only the offset.
    if address == tensor.storage_offset() * tensor.itemsize and length:
        raise Error(
            f"this {type(tensor).__name__} has no memory: give the tensor that it wraps, such as a DTensor's to_local()"
        )
    return (
        address,
        length,
        _tensor_code(tensor.dtype),
        place,
        tensor.shape,
        tensor,
    )


def _from_view(view: memoryview, is_written: bool) -> Memory:
    _check(view.c_contiguous, is_written and view.readonly)
    kind = _BUFFER_KINDS.get(view.format.lstrip("@=<"))
    code = _code(f"{kind}{8 * view.itemsize}", f"format {view.format!r}")
    return (
        _native.address_of(view),
        view.nbytes // view.itemsize,
        code,
        CPU,
        view.shape or (),
        view,
    )


def _capsule(array: Array, stream: int | None) -> object:
    try:
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 1))
        except TypeError:  # This is how DLPack tells of a producer from before 1.0.
            return array.__dlpack__(stream=stream)
    except BufferError as error:
        raise Error(
            f"the array does not lend its memory: {error}", "Unsupported"
        ) from error


def _from_dlpack(
    array: Array, is_written: bool, place: Place, stream: int | None
) -> Memory:
    capsule = _capsule(array, stream)
    address, (kind, bits, lanes), shape, strides, flags = _native.read_capsule(capsule)
    length = math.prod(shape)
    is_contiguous = length == 0 or all(
        shape[axis] == 1 or stride == math.prod(shape[axis + 1 :])
        for axis, stride in enumerate(strides or ())
    )
    _check(is_contiguous, is_written and flags & (_DLPACK_READ_ONLY | _DLPACK_COPIED))
    name = (
        _DLPACK_FP8.get(kind, f"{_DLPACK_KINDS.get(kind)}{bits}") if lanes == 1 else ""
    )
    return (
        address,
        length,
        _code(name, f"DLPack's type {kind, bits, lanes}"),
        place,
        shape,
        capsule,
    )

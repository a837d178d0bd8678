"""Devices, as people name them."""

import sys
from typing import Any, TypeAlias

from . import _native
from ._error import Error

Device: TypeAlias = Any
"""A name such as "cpu", "cuda:1" or "hip:0", an index on the default backend, or a torch.device."""

Place: TypeAlias = tuple[str, int]
CPU: Place = ("cpu", 0)


def torch_backend() -> str:
    """What PyTorch means by "cuda"."""
    return "hip" if sys.modules["torch"].version.hip else "cuda"


def place_of(device: Device) -> Place:
    if isinstance(device, int) and device >= 0:
        return _native.open_device(None, device)
    backend, colon, index = str(device).partition(":")
    if colon and not index.strip().isdecimal():
        raise Error(
            f"device is {device!r}: expected a name such as 'cpu', 'cuda:0' or 'hip:0'"
        )
    if backend == "cuda" and "torch" in sys.modules:
        backend = torch_backend()
    return _native.open_device(backend, int(index) if colon else None)


def device_count(backend: str | None = None) -> int:
    """The devices of "hip", "cuda" or "cpu". The default is WCCL_BACKEND, or the first that has any."""
    return _native.count_devices(backend)


def fp8(device: Device) -> str:
    """What a fused norm quantises to on that device: "f8e4m3" or "f8e4m3fnuz"."""
    return _native.fp8(place_of(device))

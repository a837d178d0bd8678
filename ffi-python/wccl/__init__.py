"""Collective communication on AMD and NVIDIA GPUs and on CPUs.

    with wccl.Communicator.from_env("cpu") as communicator:  # under mpirun, srun or torchrun
        communicator.all_reduce(array)

`import wccl.torch` adds a backend to torch.distributed.
"""

from ._arrays import Array, Stream
from ._calls import Op, Parts, Premultiplied, Routing
from ._communicator import (
    Communicator,
    Group,
    Launcher,
    Registration,
    launcher,
    unique_id,
)
from ._devices import Device, device_count, fp8
from ._error import Error
from ._log import set_log_callback
from ._native import VERSION
from ._operations import Queue
from ._primitives import DeviceLog, Primitives

__version__ = VERSION
__all__ = [
    "Array",
    "Communicator",
    "Device",
    "DeviceLog",
    "Error",
    "Group",
    "Launcher",
    "Op",
    "Parts",
    "Premultiplied",
    "Primitives",
    "Queue",
    "Registration",
    "Routing",
    "Stream",
    "device_count",
    "fp8",
    "launcher",
    "set_log_callback",
    "unique_id",
]

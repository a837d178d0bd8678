"""The communicators behind one process group."""

import atexit
import os
import weakref
from contextlib import suppress
from datetime import timedelta

import torch
import torch.distributed as dist

from .._communicator import Communicator, is_dying, unique_id
from .._error import Error
from ._lanes import GpuLane, HostLane

_CPU = torch.device("cpu")


class Ranks:
    """The CPU's communicator joins at once, and a GPU's at its first call.

    As with NCCL, a lone send on a GPU takes a communicator of its two ranks: the others need not come.
    """

    def __init__(
        self, store: dist.Store, rank: int, size: int, timeout: timedelta
    ) -> None:
        self.rank, self.size, self.timeout = rank, size, timeout
        self._store, self._process = store, os.getpid()
        self._gpus: dict[tuple[torch.device, int | None], GpuLane] = {}
        self._transfers: dict[tuple[int, bool], HostLane] = {}
        self.host = HostLane(self._join("cpu", rank, size, "cpu"))
        _OPEN.add(self)

    def _join(self, name: str, rank: int, size: int, device: object) -> Communicator:
        # A store may outlive a group, and still hold the id of an earlier one of this name.
        generation = (self._store.add(f"wccl/{name}", 1) - 1) // size
        key = f"wccl/{name}/{generation}"
        if rank == 0:
            self._store.set(key, unique_id().hex())
        self._store.wait([key], self.timeout)
        id = bytes.fromhex(self._store.get(key).decode())
        timeout = None if os.environ.get("WCCL_TIMEOUT") else self.timeout
        return Communicator.join(id, rank, size, device, timeout=timeout)

    def lane(self, device: torch.device, peer: int | None = None) -> HostLane | GpuLane:
        """For the whole group, or for a GPU's lone sends and receives with one peer."""
        if device == _CPU:
            return self.host
        return self._gpus.get((device, peer)) or self._add(device, peer)

    def gpu_to_join(self) -> torch.device | None:
        """The current GPU, if the program uses it and the group has joined none."""
        if not torch.cuda.is_initialized() or any(it is None for _, it in self._gpus):
            return None
        index = torch.cuda.current_device()
        is_used = torch._C._cuda_hasPrimaryContext(index)
        return torch.device("cuda", index) if is_used else None

    def _add(self, device: torch.device, peer: int | None) -> GpuLane:
        self.host.communicator.check()
        if device.type != "cuda":
            raise Error(f"the tensor is on {device}, which wccl lacks", "Unsupported")
        if torch.cuda.is_current_stream_capturing():
            raise Error(
                "ranks cannot join during a capture: make the call once before it",
                "InvalidUsage",
            )
        if peer is None:
            communicator = self._join("gpu", self.rank, self.size, device)
        else:
            pair = sorted((self.rank, peer))
            communicator = self._join(f"gpu{pair}", pair.index(self.rank), 2, device)
        return self._gpus.setdefault((device, peer), GpuLane(communicator, device))

    def transfers(self, peer: int, is_send: bool) -> HostLane:
        """On the CPU, each direction with each peer goes on by itself."""
        key = peer, is_send
        return self._transfers.get(key) or self._transfers.setdefault(
            key, HostLane(self.host.communicator)
        )

    def await_gpus(self) -> None:
        for (device, peer), lane in list(self._gpus.items()):
            if peer is None:
                lane.communicator.synchronize()
                torch.cuda.current_stream(device).synchronize()

    def _communicators(self) -> list[Communicator]:
        return [
            self.host.communicator,
            *(lane.communicator for lane in self._gpus.values()),
        ]

    def _has_failed(self) -> bool:
        try:
            self.host.communicator.check()
        except Error:
            return True
        return False

    def abort(self) -> None:
        for communicator in self._communicators():
            communicator.abort()

    def close(self) -> None:
        """Waits for all but the CPU's receives, which may have no sender."""
        _OPEN.discard(self)
        self.host.drain()
        for (_, is_send), lane in self._transfers.items():
            if is_send:
                lane.drain()
        if any(lane.is_busy() for lane in self._transfers.values()):
            self.host.communicator.abort()
        for lane in (self.host, *self._transfers.values()):
            lane.close()
        failures, has_failed = [], self._has_failed()
        for communicator in self._communicators():
            try:
                communicator.close()
            except Error as error:
                failures.append(error)
        # The program has heard of the CPU's failures from its calls, and has asked for any abort.
        if failures and not has_failed and failures[0].kind != "Aborted":
            raise failures[0]


_OPEN: weakref.WeakSet[Ranks] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    ours = [ranks for ranks in _OPEN if ranks._process == os.getpid()]
    if is_dying():
        for ranks in ours:
            ranks.abort()
    for ranks in ours:
        with suppress(Error):
            ranks.close()

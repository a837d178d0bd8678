"""Joining, the life of a rank, and groups of calls."""

from __future__ import annotations

import atexit
import sys
import weakref
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from . import _native
from ._arrays import Array, describe
from ._devices import CPU, Device, place_of
from ._error import Error
from ._operations import Queue


class Launcher(NamedTuple):
    """This process's place in a job. `local_rank` usually picks the GPU."""

    rank: int
    size: int
    local_rank: int


def launcher() -> Launcher | None:
    """What mpirun, srun or torchrun has set, if one started this process."""
    found = _native.launcher()
    return None if found is None else Launcher(*found)


def unique_id() -> bytes:
    """Where ranks meet, and their secret. This process must live until they have joined."""
    return _native.unique_id()


def _settings(given: dict[str, object]) -> _native.Settings:
    def text(value: object) -> str:
        return str(value.total_seconds() if isinstance(value, timedelta) else value)

    return _native.Settings(
        [(name, text(it)) for name, it in given.items() if it is not None]
    )


class Communicator(Queue):
    """One rank, with its `rank`, `size` and `device`. Any thread may use it.

    Each way to join takes settings as keywords, such as `timeout=30`. After the first failure every
    call raises that error, and `shrink` makes a fresh communicator. Leaving a `with` block closes it,
    after an abort if an exception is the cause.
    """

    def __init__(self, inner: _native.Communicator) -> None:
        """Use `from_env`, `connect`, `join` or `local`."""
        self.rank, self.size, self._place = inner.describe()
        self.device = "cpu" if self._place == CPU else "{}:{}".format(*self._place)
        self._inner = inner
        _ALIVE.add(self)

    @classmethod
    def from_env(cls, device: Device, **settings: object) -> Communicator:
        """Joins with the rank, size and address that mpirun, srun or torchrun has set."""
        return cls(_settings(settings).join_from_env(place_of(device)))

    @classmethod
    def connect(
        cls, address: str, rank: int, size: int, device: Device, **settings: object
    ) -> Communicator:
        """Joins at "host:port", where rank 0 listens. Ranks may start in any order."""
        return cls(_settings(settings).connect(address, rank, size, place_of(device)))

    @classmethod
    def join(
        cls, id: bytes, rank: int, size: int, device: Device, **settings: object
    ) -> Communicator:
        """Joins the ranks that were given the same `unique_id()`. Returns once all have."""
        return cls(_settings(settings).join(id, rank, size, place_of(device)))

    @classmethod
    def local(cls, devices: Iterable[Device], **settings: object) -> list[Communicator]:
        """A rank in this process for each device. Drive them with threads or a `Group`."""
        return [
            cls(it)
            for it in _settings(settings).local([place_of(it) for it in devices])
        ]

    def split(
        self, color: int | None, key: int = 0, **settings: object
    ) -> Communicator | None:
        """Every rank calls this. Those of one color form a communicator, ordered by key and rank."""
        inner = _settings(settings).split(self._inner, color, key)
        return None if inner is None else Communicator(inner)

    def shrink(self, exclude: Iterable[int], **settings: object) -> Communicator:
        """Every rank that is not excluded calls this. It works after a failure or an abort too."""
        return Communicator(_settings(settings).shrink(self._inner, list(exclude)))

    def grow(self, id: bytes | None, size: int, **settings: object) -> Communicator:
        """Every rank calls this, and keeps its number in a communicator of `size` ranks.

        At least one has a new id, with which the newcomers `join` as the ranks that follow. After a
        failure, shrink first.
        """
        return Communicator(_settings(settings).grow(self._inner, id, size))

    def transport(self, peer: int) -> str | None:
        """The link to another rank: "p2p", "shm", "tcp" or "rdma"."""
        return self._inner.transport(peer)

    def register(self, array: Array) -> Registration:
        """Lets peers on this host use the array in place. Only this rank takes part."""
        memory = describe(array, True, 0)
        return Registration(self._inner.register(memory), memory)

    def check(self) -> None:
        """Raises the first failure, if there has been one. It does not wait."""
        self._inner.check()

    def synchronize(self) -> None:
        """Waits for every call made so far, replayed ones too, and raises if one failed."""
        self._inner.synchronize()

    def abort(self) -> None:
        """Ends the calls under way. Peers get an error once they wait for this rank."""
        self._inner.abort()

    def close(self) -> None:
        """Waits for the calls made so far and for their delivery, and releases everything."""
        self._inner.close()

    def _end(self, has_failed: bool) -> None:
        # Peers would wait for calls that never come.
        if has_failed:
            self.abort()
        with suppress(Error):
            self.close()

    def __enter__(self) -> Communicator:  # noqa: PYI034  Python 3.10 has no Self.
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self.close()
        else:
            self._end(has_failed=True)

    def __repr__(self) -> str:
        return f"<wccl.Communicator: rank {self.rank} of {self.size} on {self.device}>"


_ALIVE: weakref.WeakSet[Communicator] = weakref.WeakSet()


def is_dying() -> bool:
    """Whether an exception is ending the program."""
    return hasattr(sys, "last_value") and not hasattr(sys, "ps1")


@atexit.register
def _close_all() -> None:
    for communicator in list(_ALIVE):
        communicator._end(is_dying())


class Registration:
    """Keeps an array registered, and alive. Close it after the calls on that array."""

    def __init__(self, inner: _native.Registration, memory: object) -> None:
        """Use `Communicator.register`."""
        self._inner, self._memory = inner, memory

    @property
    def is_mapped(self) -> bool:
        """Whether every peer has mapped it. If not, calls take the ordinary path."""
        return self._inner.is_mapped()

    def close(self) -> None:
        """Ends the registration."""
        self._inner.close()
        self._memory = None

    __del__ = close


class Group:
    """Collects calls, on any communicators, and makes them together at the end of a `with` block.

    If an exception ends the block, they are discarded.
    """

    def __init__(self) -> None:
        self._inner = _native.Group()
        self._kept: list[object] = []

    def on(self, communicator: Communicator) -> Queue:
        """Where the group's calls on that communicator go."""
        queue = Queue()
        queue._inner, queue._place = communicator._inner, communicator._place
        queue._group, queue._kept = self._inner, self._kept
        return queue

    def run(self) -> None:
        """Makes the calls now. Those on the CPU are complete on return."""
        try:
            self._inner.run()
        finally:
            self._kept.clear()

    def __enter__(self) -> Group:  # noqa: PYI034
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is not None:
            self._inner.clear()
        self.run()

"""Where calls run, in order: a thread for the CPU, and a stream for a GPU."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

import torch

from .._communicator import Communicator
from .._error import Error
from ._staging import Staging
from ._work import GpuWork, HostWork, Work, current_stream

Launch = Callable[[Communicator, int | None], None]
"""Makes calls on a communicator and a stream."""


class HostLane:
    def __init__(self, communicator: Communicator) -> None:
        self.communicator = communicator
        self._is_closed = False
        self._pending: deque[HostWork] = deque()
        self._jobs: SimpleQueue[tuple[HostWork, Staging, Launch] | None] = SimpleQueue()
        # An executor's threads would hold up the exit of a program with a receive pending.
        self._thread = threading.Thread(
            target=self._serve, name="wccl-lane", daemon=True
        )

    def run(self, staging: Staging, launch: Launch, is_async: bool) -> Work:
        # A future's callback runs on our thread, and may wait for calls of its own.
        if (
            not (is_async or self._pending)
            or threading.current_thread() is self._thread
        ):
            launch(self.communicator, None)
            staging.copy_back()
            return Work(staging.results)
        if self._is_closed:
            raise Error("the process group was destroyed", "InvalidUsage")
        if self._thread.ident is None:
            self._thread.start()
        work = HostWork(staging.results)
        self._pending.append(work)
        self._jobs.put((work, staging, launch))
        if not is_async:
            work.wait()
        return work

    def _serve(self) -> None:
        while self._do(self._jobs.get()):
            self._pending.popleft()

    def _do(self, job: tuple[HostWork, Staging, Launch] | None) -> bool:
        if job is None:
            return False
        work, staging, launch = job
        try:
            launch(self.communicator, None)
            staging.copy_back()
        except Exception as error:  # noqa: BLE001  Whoever waits gets it.
            work.outcome.set_exception(error)
        else:
            work.outcome.set_result(None)
        return True

    def is_busy(self) -> bool:
        return not all(work.is_completed() for work in self._pending.copy())

    def drain(self) -> None:
        """Waits for its calls. Their errors are for their own callers."""
        for work in self._pending.copy():
            with suppress(Error):
                work.wait()

    def close(self) -> None:
        self._is_closed = True
        self._jobs.put(None)
        if self._thread.is_alive() and threading.current_thread() is not self._thread:
            self._thread.join()


class GpuLane:
    def __init__(self, communicator: Communicator, device: torch.device) -> None:
        self.communicator, self.device = communicator, device
        self._stream = torch.cuda.Stream(device)
        self._ready = torch.cuda.Event()

    def run(self, staging: Staging, launch: Launch, is_async: bool) -> Work:
        if not is_async:
            launch(
                self.communicator, torch._C._cuda_getCurrentRawStream(self.device.index)
            )
            staging.copy_back()
            return Work(staging.results)
        self._ready.record(current_stream(self.device))
        self._ready.wait(self._stream)
        launch(self.communicator, self._stream.cuda_stream)
        if staging.copies:
            with torch.cuda.stream(self._stream):
                staging.copy_back()
        return GpuWork(staging, self.communicator, self._stream)

"""What a call returns."""

import concurrent.futures
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

from .._communicator import Communicator
from .._error import Error
from ._staging import Staging


class Work(dist.Work):
    """Complete on the CPU, or queued on the GPU's current stream."""

    def __init__(self, results: list[Tensor]) -> None:
        super().__init__()
        self._results = results

    def wait(self, timeout: timedelta | None = None) -> bool:
        return True

    def synchronize(self) -> None:
        self.wait()

    block_current_stream = synchronize

    def is_completed(self) -> bool:
        return True

    def exception(self) -> BaseException | None:
        return None

    def is_success(self) -> bool:
        return self.exception() is None

    def result(self) -> list[Tensor]:
        return self._results

    def get_future(self) -> Future:
        future: Future = Future(
            devices=list({it.device for it in self._results if it.is_cuda})
        )
        future.set_result(self._results)
        return future


class HostWork(Work):
    """Runs on another thread."""

    def __init__(self, results: list[Tensor]) -> None:
        super().__init__(results)
        self.outcome: concurrent.futures.Future[None] = concurrent.futures.Future()

    def wait(self, timeout: timedelta | None = None) -> bool:
        try:
            # To PyTorch, zero is no limit.
            self.outcome.result(timeout.total_seconds() if timeout else None)
        except concurrent.futures.TimeoutError:
            raise Error(f"the call has not ended after {timeout}", "Timeout") from None
        return True

    def is_completed(self) -> bool:
        return self.outcome.done()

    def result(self) -> list[Tensor]:
        self.wait()
        return self._results

    def exception(self) -> BaseException | None:
        return self.outcome.exception() if self.outcome.done() else None

    def get_future(self) -> Future:
        # Only a callback that raises makes a future that PyTorch's C++ sees as failed.
        ended: Future = Future()
        future = ended.then(lambda _: self.wait() and self._results)
        self.outcome.add_done_callback(lambda _: ended.set_result(None))
        return future


class GpuWork(Work):
    """Queued on a stream of its own. Waiting holds up the current stream, not the host."""

    def __init__(
        self, staging: Staging, communicator: Communicator, stream: torch.cuda.Stream
    ) -> None:
        super().__init__(staging.results)
        self._staging: Staging | None = staging
        self._communicator, self._stream, self._device = (
            communicator,
            stream,
            staging.device,
        )
        self._done = torch.cuda.Event()
        self._done.record(stream)

    def wait(self, timeout: timedelta | None = None) -> bool:
        self._done.wait(current_stream(self._device))
        self._staging = None
        self._communicator.check()
        return True

    def is_completed(self) -> bool:
        return self._done.query()

    def exception(self) -> BaseException | None:
        try:
            self._communicator.check()
        except Error as error:
            return error
        return None

    def get_future(self) -> Future:
        with torch.cuda.stream(self._stream):
            return super().get_future()

    def __del__(self) -> None:
        # Nobody has waited, so the allocator would hand out memory that the call still uses.
        if self._staging is not None:
            for tensor in self._staging.kept + self._results:
                tensor.record_stream(self._stream)


class Batch(Work):
    """Calls that were made together."""

    def __init__(self) -> None:
        super().__init__([])
        self.works: list[Work] = []
        self.is_open = True

    def wait(self, timeout: timedelta | None = None) -> bool:
        if self.is_open:
            raise Error(
                "the call is part of a batch that has not ended", "InvalidUsage"
            )
        return all(work.wait(timeout) for work in self.works)

    def is_completed(self) -> bool:
        return not self.is_open and all(work.is_completed() for work in self.works)

    def exception(self) -> BaseException | None:
        return next(filter(None, (work.exception() for work in self.works)), None)

    def get_future(self) -> Future:
        self.wait()
        return super().get_future()


_streams: dict[tuple[int, int], torch.cuda.Stream] = {}


def current_stream(device: torch.device) -> torch.cuda.Stream:
    """PyTorch takes longer to make its object than we take to make a call."""
    key = device.index, torch._C._cuda_getCurrentRawStream(device.index)
    if key not in _streams:
        _streams[key] = torch.cuda.current_stream(device)
    return _streams[key]

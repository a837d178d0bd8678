"""What the checks share: this process's rank, and the proof that wccl did the work."""

import os
import unittest
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch


@dataclass(frozen=True)
class Rank:
    index: int
    size: int
    device: torch.device

    @property
    def next(self) -> int:
        return (self.index + 1) % self.size

    @property
    def previous(self) -> int:
        return (self.index - 1) % self.size

    def values(
        self, rank: int, count: int, dtype: torch.dtype = torch.float32
    ) -> torch.Tensor:
        """What `rank` contributes: small integers, exact in every type."""
        generator = torch.Generator().manual_seed(1000 * count + rank)
        drawn = torch.randint(1, 4, (count,), generator=generator)
        return drawn.to(self.device, dtype)

    def everyones(self, count: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        """Each rank's values, as a row."""
        return torch.stack([self.values(r, count, dtype) for r in range(self.size)])


Check = Callable[[Rank], None]


def expect_equal(actual: torch.Tensor, expected: torch.Tensor) -> None:
    torch.testing.assert_close(actual, expected.to(actual.dtype), rtol=0, atol=0)


def need_gpu(rank: Rank) -> None:
    if rank.device.type != "cuda":
        raise unittest.SkipTest("needs a GPU")


def communicators_on_wccl() -> int:
    """How many communicators the drop-in says it has made in this process."""
    log = Path(os.environ["NCCL_DEBUG_FILE"].replace("%p", str(os.getpid())))
    return log.read_text().count("in place of NCCL") if log.exists() else 0


def capture(work: Callable[[], None]) -> Callable[[], None]:
    """Records `work` in a CUDA graph, and returns what replays it."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        work()
    replay: Callable[[], None] = graph.replay
    return replay

"""What all operations share."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, NamedTuple, TypeAlias

from . import _native
from ._arrays import Array, Memory, Stream, describe, is_tensor, stream_of
from ._devices import Place
from ._error import Error


@dataclass(frozen=True)
class Premultiplied:
    """The sum of each rank's values times its factor.

    That is a number, or an array of one element on the device, which is read when the call runs.
    """

    factor: float | Array


Op: TypeAlias = Literal["sum", "prod", "max", "min", "avg"] | Premultiplied


class Parts(NamedTuple):
    """Where each rank's part lies in an array, in elements. By default they follow each other."""

    counts: Sequence[int]
    offsets: Sequence[int] | None = None


@dataclass(frozen=True, kw_only=True)
class Routing:
    """Where `dispatch` sends each token, and what goes with it. `combine` needs the first five.

    A rank receives up to ranks x `capacity` rows. Ids, counts and the handle are int32, and weights
    and scales float32.
    """

    experts: int
    """Of all ranks together, on which they lie in equal runs."""
    top_k: int
    capacity: int
    """The most tokens that a rank may have."""
    ids: Array
    """`top_k` experts for each token, with -1 for none."""
    handle: Array
    """Ranks x (`capacity` + 1) numbers, which a dispatch writes and its combine reads."""
    counts: Array | None = None
    """Gets the rows from each rank, and then their sum."""
    received_ids: Array | None = None
    """Gets each row's ids, and -1 for the rows that stay empty."""
    weights: Array | None = None
    """One for each id, if they are to be sent."""
    received_weights: Array | None = None
    scales: Array | None = None
    """As many for each token, if they are to be sent."""
    received_scales: Array | None = None

    def _arrays(self) -> tuple[Array | None, ...]:
        needed = self.ids, self.handle, self.counts, self.received_ids
        return (
            *needed,
            self.weights,
            self.received_weights,
            self.scales,
            self.received_scales,
        )


class Caller:
    _inner: _native.Communicator
    _place: Place
    _group: _native.Group | None = None
    # A group's arrays, until it has run.
    _kept: list[object]

    def _call(
        self,
        code: int,
        arrays: tuple[Array | None, ...],
        written: tuple[bool, ...],
        stream: Stream,
        op: Op | None = None,
        rank: int = 0,
        parts: Sequence[Parts] | None = None,
        norm: tuple[float, float] | None = None,
        routing: Routing | None = None,
    ) -> None:
        handle = stream_of(stream, arrays, self._place)
        memory: list[Memory | None] = []
        for array, is_written in zip(arrays, written):
            # The input of a call in place has just been described.
            if is_written and memory and array is arrays[0] and is_tensor(array):
                memory.append(memory[0])
            else:
                memory.append(
                    None if array is None else describe(array, is_written, handle)
                )
        # It would pass for a call on no elements.
        if memory and not any(memory):
            raise Error("the array is None")
        reduction = op if op is None or isinstance(op, str) else _factor(op, handle)
        lists = [_lists(each) for each in parts] if parts else None
        experts = (
            (routing.experts, routing.top_k, routing.capacity) if routing else None
        )
        _native.submit(
            self._inner,
            self._group,
            handle,
            code,
            memory,
            reduction,
            rank,
            lists,
            norm,
            experts,
        )
        if self._group is not None:
            self._kept.append((memory, reduction, stream))


def _factor(op: object, stream: int) -> object:
    if not isinstance(op, Premultiplied):
        raise Error(
            f"op is {op!r}: expected sum, prod, max, min, avg or a wccl.Premultiplied"
        )
    return (
        op.factor
        if isinstance(op.factor, int | float)
        else describe(op.factor, False, stream)
    )


def _lists(parts: object) -> list[list[int]]:
    if not isinstance(parts, Parts):
        raise Error(f"the parts are {parts!r}: expected a wccl.Parts")
    counts, offsets = parts
    return [
        list(counts),
        [0, *accumulate(counts)][:-1] if offsets is None else list(offsets),
    ]

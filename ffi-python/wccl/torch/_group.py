"""The process group. PyTorch's Python and C++ call these methods by name."""

# PyTorch's stubs list overloads of each method that only its own C++ classes have.
# mypy: disable-error-code="override"

import sys
from collections.abc import Sequence
from datetime import timedelta
from types import FrameType
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.distributed_c10d import _world

from .._calls import Parts
from .._communicator import Communicator
from .._error import Error
from . import _transfers
from ._lanes import Launch
from ._ranks import Ranks
from ._staging import Staging, operator, width
from ._transfers import Transfer
from ._work import Batch, Work

Tensors = list[Tensor]


class _Features:
    """What PyTorch asks of a group's backend."""

    supports_coalescing = True
    supports_splitting = supports_shrinking = supports_time_estimate = False

    def name(self) -> str:
        return "wccl"

    def supports_tensor_alloc(self, device: torch.device) -> bool:
        return False


class ProcessGroupWccl(dist.ProcessGroup):
    """What `init_process_group("wccl")` and `new_group` make. It serves CPU and GPU tensors."""

    def __init__(
        self, store: dist.Store, rank: int, size: int, timeout: timedelta
    ) -> None:
        # The constructor that takes a store is not for subclasses.
        super().__init__(rank, size)  # type: ignore[arg-type, call-arg]
        self._store = store
        self._name = self._description = ""
        self._ranks = Ranks(store, rank, size, timeout)
        self._batch: Batch | None = None
        self._batched: list[Transfer] = []
        self._caller: FrameType | None = None

    def communicator(self, device: torch.device | str) -> Communicator:
        """For the operations that PyTorch lacks. Every rank calls this, and waits for its async calls."""
        return self._ranks.lane(torch.empty(0, device=device).device).communicator

    def _run(self, staging: Staging, options: Any, launch: Launch) -> Work:
        work = self._ranks.lane(staging.device).run(
            staging, launch, getattr(options, "asyncOp", True)
        )
        if self._batch is not None:
            self._batch.works.append(work)
        return work

    def allreduce(self, tensors: Tensors | Tensor, opts: Any = None) -> Work:
        tensor = _one(tensors)
        staging = Staging(tensor, [tensor])
        op, values = operator(opts, tensor), staging.write(tensor)
        return self._run(
            staging, opts, lambda it, on: it.all_reduce(values, op=op, stream=on)
        )

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Work:
        staging = Staging(tensors[0], tensors)
        calls = [(operator(opts, tensor), staging.write(tensor)) for tensor in tensors]

        def launch(communicator: Communicator, stream: int | None) -> None:
            for op, values in calls:
                communicator.all_reduce(values, op=op, stream=stream)

        return self._run(staging, opts, launch)

    def reduce(self, tensors: Tensors | Tensor, opts: Any = None) -> Work:
        tensor, root = _one(tensors), _root(opts)
        staging = Staging(tensor, [tensor])
        op, values = operator(opts, tensor), staging.write(tensor)
        return self._run(
            staging, opts, lambda it, on: it.reduce(values, op=op, root=root, stream=on)
        )

    def broadcast(self, tensors: Tensors | Tensor, opts: Any = None) -> Work:
        tensor, root = _one(tensors), _root(opts)
        staging = Staging(tensor, [tensor])
        values = (
            staging.read(tensor) if root == self._ranks.rank else staging.write(tensor)
        )
        return self._run(
            staging, opts, lambda it, on: it.broadcast(values, root=root, stream=on)
        )

    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        staging = Staging(outputs[0], outputs)
        calls = [_pair(staging, *pair) for pair in zip(inputs, outputs, strict=True)]

        def launch(communicator: Communicator, stream: int | None) -> None:
            for source, result in calls:
                communicator.all_gather(source, result, stream=stream)

        return self._run(staging, opts, launch)

    def all_gather_single(
        self, output: Tensor, input: Tensor, opts: Any = None
    ) -> Work:
        return self.all_gather_single_coalesced([output], [input], opts)

    def allgather(
        self, output_lists: list[Tensors], inputs: Tensors | Tensor, opts: Any = None
    ) -> Work:
        outputs, input = self._per_rank(output_lists), _one(inputs)
        _check_type(input, outputs[0])
        staging = Staging(input, outputs)
        source, result = staging.read(input), staging.write_all(outputs)
        if _are_even(outputs):
            return self._run(
                staging, opts, lambda it, on: it.all_gather(source, result, stream=on)
            )
        parts = _lengths(outputs)
        return self._run(
            staging,
            opts,
            lambda it, on: it.all_gather_v(source, result, parts, stream=on),
        )

    def allgather_coalesced(
        self, output_lists: list[Tensors], inputs: Tensors, opts: Any = None
    ) -> Work:
        outputs = [output for each in output_lists for output in each]
        if [it.numel() for it in outputs] != [
            it.numel() for it in inputs
        ] * self._ranks.size:
            raise Error("each rank's list of outputs must have the sizes of the inputs")
        _check_type(inputs[0], outputs[0])
        staging = Staging(inputs[0], outputs)
        source, result = staging.read_all(inputs), staging.write_all(outputs)
        return self._run(
            staging, opts, lambda it, on: it.all_gather(source, result, stream=on)
        )

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        staging = Staging(outputs[0], outputs)
        pairs = zip(inputs, outputs, strict=True)
        calls = [(operator(opts, pair[0]), *_pair(staging, *pair)) for pair in pairs]

        def launch(communicator: Communicator, stream: int | None) -> None:
            for op, source, result in calls:
                communicator.reduce_scatter(source, result, op=op, stream=stream)

        return self._run(staging, opts, launch)

    def reduce_scatter_single(
        self, output: Tensor, input: Tensor, opts: Any = None
    ) -> Work:
        return self.reduce_scatter_single_coalesced([output], [input], opts)

    def reduce_scatter(
        self, outputs: Tensors | Tensor, input_lists: list[Tensors], opts: Any = None
    ) -> Work:
        output, inputs = _one(outputs), self._per_rank(input_lists)
        _check_type(inputs[0], output)
        staging = Staging(output, [output])
        op, result = operator(opts, output), staging.write(output)
        source = staging.read_all(inputs)
        if _are_even(inputs):
            return self._run(
                staging,
                opts,
                lambda it, on: it.reduce_scatter(source, result, op=op, stream=on),
            )
        parts = _lengths(inputs)
        return self._run(
            staging,
            opts,
            lambda it, on: it.reduce_scatter_v(source, parts, result, op=op, stream=on),
        )

    def gather(
        self, output_lists: list[Tensors], inputs: Tensors | Tensor, opts: Any = None
    ) -> Work:
        input, root = _one(inputs), _root(opts)
        outputs = self._like(input, output_lists) if root == self._ranks.rank else []
        staging = Staging(input, outputs)
        source, result = (
            staging.read(input),
            staging.write_all(outputs) if outputs else None,
        )
        return self._run(
            staging,
            opts,
            lambda it, on: it.gather(source, result, root=root, stream=on),
        )

    def gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        staging, root = Staging(input, [output]), _root(opts)
        source, result = _pair(staging, input, output)
        return self._run(
            staging,
            opts,
            lambda it, on: it.gather(source, result, root=root, stream=on),
        )

    def scatter(
        self, outputs: Tensors | Tensor, input_lists: list[Tensors], opts: Any = None
    ) -> Work:
        output, root = _one(outputs), _root(opts)
        staging = Staging(output, [output])
        source = (
            staging.read_all(self._like(output, input_lists))
            if root == self._ranks.rank
            else None
        )
        result = staging.write(output)
        return self._run(
            staging,
            opts,
            lambda it, on: it.scatter(source, result, root=root, stream=on),
        )

    def all_to_all_single(
        self,
        output: Tensor,
        input: Tensor,
        output_rows: Sequence[int],
        input_rows: Sequence[int],
        opts: Any = None,
    ) -> Work:
        staging = Staging(output, [output])
        source, result = _pair(staging, input, output)
        # A rank cannot tell whether the others have given sizes, so all make the same kind of call.
        sent, received = (
            self._parts(input, input_rows),
            self._parts(output, output_rows),
        )
        return self._run(
            staging,
            opts,
            lambda it, on: it.all_to_all_v(source, sent, result, received, stream=on),
        )

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        _check_type(inputs[0], outputs[0])
        staging = Staging(outputs[0], outputs)
        source, result = staging.read_all(inputs), staging.write_all(outputs)
        sent, received = _lengths(inputs), _lengths(outputs)
        return self._run(
            staging,
            opts,
            lambda it, on: it.all_to_all_v(source, sent, result, received, stream=on),
        )

    # The names that these had up to PyTorch 2.11.
    _allgather_base = all_gather_single  # type: ignore[assignment]
    allgather_into_tensor_coalesced = all_gather_single_coalesced  # type: ignore[assignment]
    _reduce_scatter_base = reduce_scatter_single  # type: ignore[assignment]
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced  # type: ignore[assignment]
    alltoall_base = all_to_all_single  # type: ignore[assignment]

    def barrier(self, opts: Any = None) -> Work:
        """As with NCCL, it waits for the group's calls on the GPU and for the current stream.

        Programs also count on it to join the GPUs, before a batch that only some ranks make.
        """
        self._ranks.await_gpus()
        gpu = None if getattr(opts, "asyncOp", True) else self._ranks.gpu_to_join()
        joins = torch.tensor([gpu is not None], dtype=torch.uint8, device="cpu")
        work = self._run(
            Staging(joins, []), opts, lambda it, _: it.all_reduce(joins, op="min")
        )
        if gpu is not None and joins.item():
            self._ranks.lane(gpu)
        return work

    def monitored_barrier(
        self, timeout: timedelta | None = None, wait_all_ranks: bool = False
    ) -> None:
        self.barrier().wait(timeout)

    def send(self, tensors: Tensors, peer: int, tag: int = 0) -> Work:
        return self._transfer(Transfer(_one(tensors), peer, tag, is_send=True))

    def recv(self, tensors: Tensors, peer: int, tag: int = 0) -> Work:
        return self._transfer(Transfer(_one(tensors), peer, tag, is_send=False))

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> Work:
        raise Error("wccl cannot receive from any rank: give src", "Unsupported")

    def _transfer(self, transfer: Transfer) -> Work:
        caller = _unannounced_batch()
        # An exception may have ended the last such batch early.
        if caller is not self._caller:
            self._batch, self._batched, self._caller = (
                Batch() if caller else None,
                [],
                caller,
            )
        batch = self._batch
        if batch is None:
            return _transfers.alone(self._ranks, transfer)
        self._batched.append(transfer)
        if caller and len(self._batched) == len(caller.f_locals["p2p_op_list"]):
            self._end_coalescing(transfer.tensor.device)
        return batch

    def _start_coalescing(self, device: torch.device) -> None:
        self._batch, self._batched, self._caller = Batch(), [], None

    def _end_coalescing(self, device: torch.device) -> Work:
        batch, transfers = self._batch or Batch(), self._batched
        self._batch, self._batched, self._caller = None, [], None
        batch.works += _transfers.together(self._ranks, transfers)
        batch.is_open = False
        return batch

    def _per_rank(self, lists: list[Tensors]) -> Tensors:
        tensors: Any = (
            lists[0] if len(lists) == 1 and isinstance(lists[0], list) else lists
        )
        if len(tensors) != self._ranks.size:
            raise Error(
                f"the list has {len(tensors)} tensors, but needs one for each of {self._ranks.size} ranks"
            )
        return tensors

    def _like(self, model: Tensor, lists: list[Tensors]) -> Tensors:
        tensors = self._per_rank(lists)
        _check_type(model, tensors[0])
        if not _are_even([model, *tensors]):
            raise Error(f"each tensor of the list must have {model.numel()} elements")
        return tensors

    def _parts(self, tensor: Tensor, rows: Sequence[int]) -> Parts:
        total, size = tensor.shape[0] if tensor.dim() else 1, self._ranks.size
        rows = [int(count) for count in rows] or [total // size] * size
        if sum(rows) != total:
            raise Error(
                f"the split sizes {rows} do not add up to the tensor's {total} rows"
            )
        return Parts(
            [count * tensor.shape[1:].numel() * width(tensor) for count in rows]
        )

    def abort(self) -> None:
        self._ranks.abort()
        self._ranks.close()

    def shutdown(self) -> None:
        self._ranks.close()

    @property
    def _device_types(self) -> list[torch.device]:
        # While PyTorch makes a group that has devices, it attaches hooks that need a C++ backend.
        is_made = self in _world.pg_map
        return [torch.device("cpu"), torch.device("cuda")] if is_made else []

    def _get_backend(self, device: torch.device) -> _Features:
        return _Features()

    def get_group_store(self) -> dist.Store:
        return self._store

    def getBackendName(self) -> str:
        return "wccl"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description


def _unannounced_batch() -> FrameType | None:
    """PyTorch 2.11 tells only its own groups of a batch, and lone launches would wait for each other.

    So we look for `batch_isend_irecv` above `_transfer`, `send` and `isend`.
    """
    frame = sys._getframe(3).f_back if sys._getframe(2).f_back else None
    if frame is None or frame.f_code.co_name != "batch_isend_irecv":
        return None
    # Where PyTorch has told us, it holds its coalescing manager.
    return None if "cm" in frame.f_locals else frame


def _one(tensors: Tensors | Tensor) -> Tensor:
    if not isinstance(tensors, list):
        return tensors
    if len(tensors) != 1:
        raise Error(f"a call takes one tensor from each process, not {len(tensors)}")
    return tensors[0]


def _root(options: Any) -> int:
    return getattr(options, "rootRank", options or 0)


def _check_type(input: Tensor, output: Tensor) -> None:
    if input.dtype != output.dtype:
        raise Error(f"the input holds {input.dtype}, but the output {output.dtype}")


def _pair(staging: Staging, input: Tensor, output: Tensor) -> tuple[Tensor, Tensor]:
    _check_type(input, output)
    return staging.read(input), staging.write(output)


def _are_even(tensors: Tensors) -> bool:
    return len({tensor.numel() for tensor in tensors}) == 1


def _lengths(tensors: Tensors) -> Parts:
    return Parts([tensor.numel() * width(tensor) for tensor in tensors])

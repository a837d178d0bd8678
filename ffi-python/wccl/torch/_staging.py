"""PyTorch's tensors and operators, in the form that wccl takes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from .._calls import Op, Premultiplied
from .._error import Error

_SUM = ReduceOp.SUM
_OPERATORS: dict[object, Op] = {
    ReduceOp.SUM: "sum",
    ReduceOp.PRODUCT: "prod",
    ReduceOp.MAX: "max",
    ReduceOp.MIN: "min",
    ReduceOp.AVG: "avg",
}
_REDUCED = {
    *(torch.int8, torch.int32, torch.int64, torch.uint8, torch.uint32, torch.uint64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(
        torch.float8_e4m3fn,
        torch.float8_e5m2,
        torch.float8_e4m3fnuz,
        torch.float8_e5m2fnuz,
    ),
}


def operator(options: Any, tensor: Tensor) -> Op:
    """Of a call's options, or of the ReduceOp that may stand in for them."""
    given = _SUM if options is None else getattr(options, "reduceOp", options)
    # PyTorch's enumerations are slow to look up.
    if given == _SUM and tensor.dtype in _REDUCED:
        return "sum"
    kind = getattr(given, "op", given)
    op = _OPERATORS.get(kind)
    if op is None and kind == ReduceOp.PREMUL_SUM:
        factor = given.__getstate__()[1]
        is_tensor = isinstance(factor, Tensor)
        op = Premultiplied(
            factor.to(tensor.device, tensor.real.dtype) if is_tensor else factor
        )
    if op is None:
        raise Error(f"wccl lacks {kind}", "Unsupported")
    if tensor.dtype in _REDUCED or (
        tensor.is_complex() and op not in ("prod", "max", "min")
    ):
        return op
    if tensor.dtype == torch.bool and op in ("sum", "prod", "max", "min"):
        return "max" if op == "sum" else op
    raise Error(f"wccl lacks {kind} of {tensor.dtype}", "Unsupported")


def _plain(dense: Tensor) -> Tensor:
    """The same memory, in a type that wccl has."""
    if dense.dtype in _REDUCED:
        return dense
    return (
        torch.view_as_real(dense)
        if dense.is_complex()
        else dense.as_strided([dense.numel()], [1]).view(torch.uint8)
    )


def _arrived(tensor: Any) -> Tensor:
    """A functional collective, as in DTensor's `full_tensor`, returns a wrapper with no memory."""
    is_wrapper = type(tensor) is not Tensor and hasattr(tensor, "trigger_wait")
    return tensor.trigger_wait() if is_wrapper else tensor


class Staging:
    """The tensors of one call. One that is not contiguous goes by way of a copy."""

    __slots__ = ("copies", "device", "kept", "results")

    def __init__(self, tensor: Tensor, results: list[Tensor]) -> None:
        self.device, self.results = tensor.device, results
        self.kept: list[Tensor] = []
        self.copies: list[tuple[Tensor, Tensor]] = []

    def read(self, tensor: Tensor) -> Tensor:
        tensor = _arrived(tensor)
        if tensor.layout != torch.strided:
            raise Error(
                f"wccl takes dense tensors, and this one is {tensor.layout}",
                "Unsupported",
            )
        if not tensor.is_contiguous() or tensor.is_conj() or tensor.is_neg():
            tensor = tensor.detach().resolve_conj().resolve_neg().contiguous()
        self.kept.append(tensor)
        return _plain(tensor)

    def write(self, tensor: Tensor) -> Tensor:
        """It may be read too."""
        tensor = _arrived(tensor)
        plain = self.read(tensor)
        if self.kept[-1] is not tensor:
            self.copies.append((tensor, self.kept[-1]))
        return plain

    def read_all(self, tensors: Sequence[Tensor]) -> Tensor:
        """One after another."""
        _check_types(tensors)
        return self.read(torch.cat([tensor.detach().reshape(-1) for tensor in tensors]))

    def write_all(self, tensors: Sequence[Tensor]) -> Tensor:
        _check_types(tensors)
        counts = [tensor.numel() for tensor in tensors]
        whole = tensors[0].new_empty(sum(counts))
        self.copies += [
            (to, part.view(to.shape)) for to, part in zip(tensors, whole.split(counts))
        ]
        return self.read(whole)

    def copy_back(self) -> None:
        if self.copies:
            # This mode may write both parameters and the tensors that were made in it.
            with torch.inference_mode():
                for tensor, dense in self.copies:
                    tensor.copy_(dense)


def _check_types(tensors: Sequence[Tensor]) -> None:
    if len({(tensor.dtype, tensor.device) for tensor in tensors}) != 1:
        raise Error("the tensors of a list must have one type and one device")


def width(tensor: Tensor) -> int:
    """How many of wccl's elements one of the tensor's is."""
    if tensor.dtype in _REDUCED:
        return 1
    return 2 if tensor.is_complex() else tensor.element_size()

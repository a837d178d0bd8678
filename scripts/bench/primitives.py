#!/usr/bin/env python3
"""Times wccl's f32 cumsum and sum beside a copy, CUB and PyTorch, and prints a Markdown table.

    scripts/bench/primitives.py dist/lib/libwccl.so ./libcub.so

cub.cu says how to build the second library. Every result is checked against PyTorch's.
"""

import ctypes
import statistics
import sys
from collections.abc import Callable
from ctypes import byref, c_int, c_size_t, c_void_p

import torch

# The operation, rows, columns and axis.
CASES = [
    ("cumsum", 1, 1 << 28, 1),
    ("cumsum", 16384, 16384, 0),
    ("cumsum", 16384, 16384, 1),
    ("cumsum", 4194304, 64, 0),
    ("cumsum", 4194304, 64, 1),
    ("cumsum", 64, 151936, 1),
    ("cumsum", 4096, 50257, 1),
    ("sum", 1, 1 << 28, 1),
    ("sum", 16384, 16384, 0),
    ("sum", 16384, 16384, 1),
    ("sum", 4194304, 64, 1),
]
WCCL_F32 = 7
SAMPLE_MICROSECONDS = 5000


class Shape(ctypes.Structure):
    _fields_ = [
        ("rows", c_size_t),
        ("columns", c_size_t),
        ("axis", c_int),
        ("stride", c_size_t),
        ("output_stride", c_size_t),
    ]


def address(tensor: torch.Tensor) -> c_void_p:
    return c_void_p(tensor.data_ptr())


def stream() -> c_void_p:
    return c_void_p(torch.cuda.current_stream().cuda_stream)


def elapsed(work: Callable[[], object]) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    work()
    end.record()
    end.synchronize()
    return 1000 * float(start.elapsed_time(end))


def microseconds(call: Callable[[], object]) -> float:
    """The median over replays of a graph. A call that takes seconds is timed once."""
    first = elapsed(call)
    if first > 5e5:
        return first
    calls = max(1, min(20, int(SAMPLE_MICROSECONDS / elapsed(call))))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls):
            call()
    graph.replay()
    return statistics.median(elapsed(graph.replay) for _ in range(7)) / calls


class Libraries:
    def __init__(self, wccl: str, cub: str) -> None:
        self.scratch = torch.empty(64 << 20, dtype=torch.uint8, device="cuda")
        self.wccl, self.cub = ctypes.CDLL(wccl), ctypes.CDLL(cub)
        self.wccl.wccl_last_error.restype = ctypes.c_char_p
        self.primitives = c_void_p()
        self.check(self.wccl.wccl_primitives_create(None, byref(self.primitives)))

    def check(self, result: int) -> None:
        if result != 0:
            sys.exit(self.wccl.wccl_last_error().decode())

    def run_wccl(
        self, name: str, values: torch.Tensor, axis: int, output: torch.Tensor
    ) -> None:
        function = getattr(
            self.wccl, "wccl_primitives_" + ("reduce" if name == "sum" else name)
        )
        shape = byref(Shape(*values.shape, axis, 0, 0))
        # Zero is both the sum operator and the flags of a plain cumsum.
        self.check(
            function(
                self.primitives,
                address(values),
                address(output),
                shape,
                WCCL_F32,
                0,
                stream(),
            )
        )

    def run_cub(self, name: str, values: torch.Tensor, output: torch.Tensor) -> None:
        scratch = address(self.scratch), c_size_t(self.scratch.numel())
        function = getattr(self.cub, "cub_" + name)
        if (
            function(
                *scratch, address(values), address(output), values.numel(), stream()
            )
            != 0
        ):
            sys.exit(f"CUB's {name} failed")


def measure(libraries: Libraries, name: str, rows: int, columns: int, axis: int) -> str:
    # Whole numbers around zero keep every sum exact, whatever its order.
    values = torch.randint(-32, 33, (rows, columns), dtype=torch.float32, device="cuda")
    output = torch.empty_like(values)
    wanted = torch.empty(
        values.shape if name == "cumsum" else values.shape[1 - axis], device="cuda"
    )

    def checked(call: Callable[[], None]) -> float:
        output.fill_(float("nan"))
        time = microseconds(call)
        if not torch.equal(output.view(-1)[: wanted.numel()], wanted.view(-1)):
            sys.exit(f"{name} of {rows}x{columns} on axis {axis} is wrong")
        return time

    # The best of three ways: in a graph, a large memcpy goes to a slower engine.
    copy = min(
        microseconds(lambda: output.copy_(values)),
        microseconds(lambda: torch.neg(values, out=output)),
        elapsed(lambda: [output.copy_(values) for _ in range(20)]) / 20,
    )
    pytorch = microseconds(lambda: getattr(torch, name)(values, axis, out=wanted))
    ours = checked(lambda: libraries.run_wccl(name, values, axis, output))
    cub = (
        f"{checked(lambda: libraries.run_cub(name, values, output)):.1f}"
        if rows == 1
        else ""
    )
    work = f"{name} of " + (
        f"{columns}" if rows == 1 else f"{rows}×{columns}, axis {axis}"
    )
    return f"| {work} | {ours:.1f} | {copy:.1f} | {ours / copy:.2f} | {cub} | {pytorch:.1f} |"


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    libraries = Libraries(sys.argv[1], sys.argv[2])
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, f32, µs\n")
    print("| work | wccl | copy | wccl ÷ copy | CUB | PyTorch |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for case in CASES:
        print(measure(libraries, *case), flush=True)


if __name__ == "__main__":
    main()

"""Every operation and primitive, and every kind of array."""

import array
import ctypes
import dataclasses

import numpy as np
import pytest

import wccl
from wccl import Parts, Premultiplied

# Rank r's input is [1, 2, 3] times 10 to the r. An entry is a call, and each rank's output.
CALLS = {
    "all_reduce": (lambda q, x, y: q.all_reduce(x, y, op="max"), [[100, 200, 300]] * 3),
    "all_reduce_bias": (
        lambda q, x, y: q.all_reduce_bias(x, x.copy(), y),
        [[112, 224, 336], [121, 242, 363], [211, 422, 633]],
    ),
    "all_gather": (lambda q, x, y: q.all_gather(x[:1], y), [[1, 10, 100]] * 3),
    "reduce_scatter": (lambda q, x, y: q.reduce_scatter(x, y), [[111], [222], [333]]),
    "broadcast": (
        lambda q, x, y: q.broadcast(x if x[0] == 10 else None, y, root=1),
        [[10, 20, 30]] * 3,
    ),
    "reduce": (
        lambda q, x, y: q.reduce(x, y, op="avg", root=2),
        [[-1] * 3, [-1] * 3, [37, 74, 111]],
    ),
    "all_to_all": (
        lambda q, x, y: q.all_to_all(x, y),
        [[1, 10, 100], [2, 20, 200], [3, 30, 300]],
    ),
    "all_to_all_v": (
        lambda q, x, y: q.all_to_all_v(
            x,
            Parts([1, 0, 2]),
            y,
            Parts([len(y) // 3] * 3, [len(y) // 3 * r for r in (2, 1, 0)]),
        ),
        [[100, 10, 1], [], [200, 300, 20, 30, 2, 3]],
    ),
    "gather": (
        lambda q, x, y: q.gather(x[2:], y if len(y) else None, root=0),
        [[3, 30, 300], [], []],
    ),
    "scatter": (
        lambda q, x, y: q.scatter(x if x[0] == 100 else None, y, root=2),
        [[100], [200], [300]],
    ),
    "send": (
        lambda q, x, y: q.send(x, 2) if x[0] == 1 else len(y) and q.recv(y, 0),
        [[], [], [1, 2, 3]],
    ),
    "recv": (
        lambda q, x, y: q.send(x, 0) if x[0] == 10 else len(y) and q.recv(y, 1),
        [[10, 20, 30], [], []],
    ),
    "barrier": (lambda q, x, y: q.barrier(), [[]] * 3),
    "scan": (lambda q, x, y: q.scan(x, y), [[1, 2, 3], [11, 22, 33], [111, 222, 333]]),
    "exclusive_scan": (
        lambda q, x, y: q.exclusive_scan(x, y),
        [[0] * 3, [1, 2, 3], [11, 22, 33]],
    ),
    "all_gather_v": (
        lambda q, x, y: q.all_gather_v(
            x[: {1: 1, 10: 0, 100: 3}[x[0]]], y, Parts([1, 0, 3])
        ),
        [[1, 100, 200, 300]] * 3,
    ),
    "reduce_scatter_v": (
        lambda q, x, y: q.reduce_scatter_v(x, Parts([2, 0, 1]), y),
        [[111, 222], [], [333]],
    ),
    "premultiplied": (
        lambda q, x, y: q.all_reduce(x, y, op=Premultiplied(-2)),
        [[-222, -444, -666]] * 3,
    ),
    "by_an_array": (
        lambda q, x, y: q.all_reduce(x, y, op=Premultiplied(x[:1].copy())),
        [[10101, 20202, 30303]] * 3,
    ),
}


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("dtype", ["int32", "float64"])
@pytest.mark.parametrize("name", CALLS)
def test_operation(ranks, each, name, dtype, grouped):
    call, wanted = CALLS[name]
    outputs = [np.full(len(values), -1, dtype) for values in wanted]

    def make(queue, rank):
        call(queue, np.array([1, 2, 3], dtype) * 10**rank, outputs[rank])

    if grouped:
        with wccl.Group() as group:
            for it in ranks:
                make(group.on(it), it.rank)
            # The inputs are gone by now, unless the group holds them.
            [np.zeros(3, dtype) for _ in range(100)]
    else:
        each(lambda it: make(it, it.rank), ranks)
    assert [output.tolist() for output in outputs] == wanted


def test_norm(ranks, each):
    def norm(it):
        rows = np.array([[1, -3, 0, 1], [1, 0, 1, 1], [-1, 0, -1, 0]], "f2")[it.rank]
        residual, weight = np.array([3, -1, 0, 2], "f2"), np.array([0, 1, 3, 13], "f2")
        codes, scales = np.zeros(4, "u1"), np.zeros(1, "f4")
        settings = {"weight": weight, "epsilon": 4, "weight_offset": 1}
        it.all_reduce_norm(rows, residual.copy(), codes, scales=scales, **settings)
        it.all_reduce_norm(rows, residual, **settings)
        return rows.tolist(), residual.tolist(), scales[0], codes[3]

    assert each(norm, ranks) == [([1, -2, 0, 14], [4, -4, 0, 4], 14 / 448, 0x7E)] * 3
    assert wccl.fp8("cpu") == "f8e4m3"


def test_dispatch_and_combine(ranks, each):
    def route(it):
        # Expert e is on rank e // 2. Rank r has r tokens.
        tokens = np.full(
            (it.rank, 4), [[10 * it.rank], [10 * it.rank + 1]][: it.rank] or 0, "f4"
        )
        ids = np.array([[0, 5], [1, -1]], "i4")[: it.rank]
        rows, weights = np.zeros((6, 4), "f4"), np.zeros((6, 2), "f4")
        routing = wccl.Routing(
            experts=6,
            top_k=2,
            capacity=2,
            ids=ids,
            handle=np.zeros(9, "i4"),
            counts=np.zeros(4, "i4"),
            received_ids=np.zeros((6, 2), "i4"),
            weights=ids.astype("f4"),
            received_weights=weights,
        )
        with pytest.raises(wccl.Error, match="the ids holds i64, but must hold i32"):
            it.dispatch(
                tokens, rows, dataclasses.replace(routing, ids=ids.astype("i8"))
            )
        it.dispatch(tokens, rows, routing)
        arrived = routing.counts[-1]
        it.combine(rows * (it.rank + 1), tokens, routing)
        return (
            rows[:arrived, 0].tolist(),
            weights[:arrived, 1].tolist(),
            tokens[:, 3].tolist(),
        )

    assert each(route, ranks) == [
        ([10, 20, 21], [5, 5, -1], []),
        ([], [], [40]),
        ([10, 20], [5, 5], [80, 21]),
    ]


class OnlyDLPack:
    def __init__(self, inner):
        self.inner = inner
        self.__dlpack_device__ = inner.__dlpack_device__

    def __dlpack__(self, **arguments):
        return self.inner.__dlpack__(**arguments)


class OldDLPack(OnlyDLPack):
    def __dlpack__(self, stream=None):
        return self.inner.__dlpack__(stream=stream)


@pytest.mark.parametrize("wrap", [np.asarray, memoryview, OnlyDLPack, OldDLPack])
@pytest.mark.parametrize(
    "dtype", ["i1", "u1", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
)
def test_each_protocol_and_type_in_place(ranks, each, wrap, dtype):
    arrays = [np.arange(-4, 4).astype(dtype).reshape(4, 2) for _ in ranks]
    wanted = np.vstack([arrays[0][:1], arrays[0][1:] * 3])
    each(lambda it: it.all_reduce(wrap(arrays[it.rank][1:])), ranks)
    assert all((it == wanted).all() for it in arrays)


def test_the_standard_librarys_buffers(ranks, each):
    def run(it):
        text, floats, ints = (
            bytearray(2),
            array.array("f", [0.5]),
            (ctypes.c_int64 * 1)(-7),
        )
        it.broadcast(b"ok", text, root=0)
        it.all_reduce(floats)
        it.all_reduce(ints)
        return text, floats[0], ints[0]

    assert each(run, ranks) == [(b"ok", 1.5, -21)] * 3


def read_only():
    values = np.ones(3)
    values.flags.writeable = False
    return values


@pytest.mark.parametrize(
    ("text", "call"),
    [
        ("not contiguous", lambda it: it.all_reduce(np.ones((3, 2)).T)),
        ("not contiguous", lambda it: it.all_reduce(OnlyDLPack(np.ones(6)[::2]))),
        ("read-only", lambda it: it.all_reduce(read_only())),
        ("read-only", lambda it: it.all_reduce(OnlyDLPack(read_only()))),
        ("list is no array", lambda it: it.all_reduce([1.0])),
        ("is None", lambda it: it.all_reduce(None)),
        ("is None", lambda it: it.recv(None, 1)),
        ("does not lend", lambda it: it.all_reduce(np.ones(3, "M8[s]"))),
        ("wccl.Parts", lambda it: it.all_gather_v(np.ones(1), np.ones(3), [1, 1, 1])),
        ("format '>f'", lambda it: it.all_reduce(np.ones(3, ">f4"))),
        ("format 'h'", lambda it: it.all_reduce(np.ones(3, "i2"))),
        ("DLPack's type", lambda it: it.all_reduce(OnlyDLPack(np.ones(3, bool)))),
        (
            "holds f32, but must hold f64",
            lambda it: it.all_reduce(np.ones(3), np.ones(3, "f4")),
        ),
        (
            "has 3 elements, but needs 4",
            lambda it: it.all_reduce(np.ones(3), np.ones(4)),
        ),
        ("expected sum", lambda it: it.all_reduce(np.ones(3), op="mean")),
        ("expected sum", lambda it: it.all_reduce(np.ones(3), op=2)),
        (
            "0.5 is no i32",
            lambda it: it.all_reduce(np.ones(3, "i4"), op=Premultiplied(0.5)),
        ),
        (
            "300 is no u8",
            lambda it: it.all_reduce(np.ones(3, "u1"), op=Premultiplied(300)),
        ),
        (
            "is no i64",
            lambda it: it.all_reduce(np.ones(3, "i8"), op=Premultiplied(1e30)),
        ),
        ("root is -1", lambda it: it.broadcast(np.ones(3), root=-1)),
        (
            "is negative",
            lambda it: it.all_to_all_v(
                np.ones(3), Parts([1, -1, 1]), np.ones(3), Parts([1] * 3)
            ),
        ),
        (
            "needs 4",
            lambda it: it.all_to_all_v(
                np.ones(3), Parts([1, 2, 1]), np.ones(3), Parts([1] * 3)
            ),
        ),
    ],
)
def test_bad_input_leaves_the_communicator_usable(ranks, each, text, call):
    with pytest.raises(wccl.Error, match=text):
        call(ranks[0])
    each(lambda it: it.barrier(), ranks)


def test_an_exception_discards_a_groups_calls(ranks):
    with pytest.raises(KeyError), wccl.Group() as group:
        group.on(ranks[0]).barrier()
        raise KeyError
    ranks[0].check()


def test_registered_arrays(ranks, each):
    def run(it):
        values = np.full(1 << 18, it.rank, "f4")
        registration = it.register(values)
        it.all_reduce(values)
        registration.close()
        return set(values), registration.is_mapped

    assert each(run, ranks) == [({3}, False)] * 3


@pytest.mark.parametrize("axis", [None, 0, -1])
def test_primitives(axis):
    primitives, values = wccl.Primitives("cpu"), np.arange(24).reshape(2, 3, 4) % 7
    folded = np.zeros_like(values.max(axis, keepdims=True))
    primitives.reduce(values, folded, op="max", axis=axis)
    assert (folded == values.max(axis, keepdims=True)).all()
    sums = np.zeros_like(values)
    primitives.cumsum(values, sums, axis=axis, exclusive=True)
    assert ((sums + values).ravel() == values.cumsum(axis).ravel()).all()
    wanted = np.flip(np.flip(values, axis).cumsum(axis), axis)
    primitives.cumsum(values, axis=axis, reverse=True)
    assert (values.ravel() == wanted.ravel()).all()
    with pytest.raises(wccl.Error, match="axis 1"):
        primitives.cumsum(values, axis=1)
    with pytest.raises(wccl.Error, match="has 99 elements"):
        primitives.reduce(values, np.zeros(99, int), axis=axis)

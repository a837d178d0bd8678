"""Joining, failing, Ctrl-C and logging."""

import inspect
import logging
import pickle
import socket

import numpy as np
import pytest

import wccl


def total(communicator):
    values = np.array([communicator.rank + 1])
    communicator.all_reduce(values)
    return values[0]


def test_joining_by_address_and_from_a_launcher(each, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    for name, value in {
        "NCCL_COMM_ID": address,
        "RANK": "1",
        "LOCAL_RANK": "0",
        "WORLD_SIZE": "2",
    }.items():
        monkeypatch.setenv(name, value)
    assert wccl.launcher() == wccl.Launcher(rank=1, size=2, local_rank=0)

    def run(rank):
        settings = {"secret": "tests", "transport": "tcp", "graph_register": False}
        if rank == 0:
            communicator = wccl.Communicator.connect(address, 0, 2, "cpu", **settings)
        else:
            communicator = wccl.Communicator.from_env("cpu", **settings)
        with communicator:
            return (
                communicator.device,
                communicator.transport(1 - rank),
                total(communicator),
            )

    assert each(run, [0, 1]) == [("cpu", "tcp", 3)] * 2


@pytest.mark.parametrize(
    ("text", "join"),
    [
        ("not 128", lambda: wccl.Communicator.join(b"short", 0, 1, "cpu")),
        (
            "-1 is negative",
            lambda: wccl.Communicator.join(wccl.unique_id(), -1, 1, "cpu"),
        ),
        ("tpu", lambda: wccl.Communicator.local(["tpu:0"])),
        ("expected a name", lambda: wccl.Communicator.local(["cuda:x"])),
        ("time_out", lambda: wccl.Communicator.local(["cpu"], time_out=1)),
        ("GPU", lambda: wccl.DeviceLog("cpu", 4, 1024)),
    ],
)
def test_bad_joins(text, join):
    with pytest.raises(wccl.Error, match=text):
        join()


def test_split(ranks, each):
    parts = each(lambda it: it.split([5, None, 5][it.rank], key=-it.rank), ranks)
    assert [part and (part.rank, part.size) for part in parts] == [(1, 2), None, (0, 2)]


def test_an_error_names_the_rank_and_the_rest_shrink_and_grow(ranks, each):
    with pytest.raises(KeyError), ranks[1]:
        raise KeyError
    id = wccl.unique_id()

    def run(it):
        if it.rank == 1:
            return total(wccl.Communicator.join(id, 2, 3, "cpu"))
        with pytest.raises(wccl.Error, match="rank 1 .* aborted") as caught:
            total(it)
        error = pickle.loads(pickle.dumps(caught.value))
        assert (error.kind, error.rank) == ("Remote", 1)
        return total(it.shrink([error.rank]).grow(id if it.rank else None, 3))

    assert each(run, ranks) == [6] * 3


SIGNALLED = """
import os, signal, threading, wccl
# A job in the background starts with it ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
a, b = wccl.Communicator.local(["cpu"] * 2, log="error")
def signal_soon(number):
    threading.Timer(0.2, os.kill, (os.getpid(), number)).start()
"""


@pytest.mark.parametrize(
    "wait",
    [
        "a.barrier()",
        "a.split(0)",
        "a.grow(wccl.unique_id(), 3)",
        "wccl.Communicator.join(wccl.unique_id(), 0, 2, 'cpu')",
        "group = wccl.Group(); group.on(a).recv(bytearray(4), 1); group.run()",
    ],
)
def test_ctrl_c_ends_a_wait(program, wait):
    ended = program(f"{SIGNALLED}signal_soon(signal.SIGINT); {wait}")
    assert ended.returncode == -2 and ended.stderr.endswith("KeyboardInterrupt\n"), (
        ended
    )


def test_a_handler_that_does_not_raise_runs_and_ends_nothing(program):
    ended = program(
        SIGNALLED
        + "signal.signal(signal.SIGINT, lambda *_: threading.Thread(target=b.barrier).start())\n"
        + "signal_soon(signal.SIGINT); a.barrier(); print('through')"
    )
    assert ended.stdout == "through\n", ended


@pytest.mark.parametrize(
    ("handler", "text"), [("close", "was aborted"), ("barrier", "signal handler")]
)
def test_a_handler_that_uses_the_communicator_does_not_hang(program, handler, text):
    ended = program(
        f"{SIGNALLED}signal.signal(signal.SIGTERM, lambda *_: a.{handler}())\nsignal_soon(signal.SIGTERM); a.barrier()"
    )
    assert ended.returncode == 1 and text in ended.stderr.splitlines()[-1], ended


def test_log_lines_reach_a_callback_that_may_raise(capfd):
    lines = []

    def note(level, message):
        lines.append((level, message))
        raise KeyError("planted")

    wccl.set_log_callback(note)
    for level in ["info", "info", "error"]:
        wccl.Communicator.local(["cpu"], log=level)[0].close()
    wccl.set_log_callback(None)
    assert lines.count((logging.INFO, "rank 0 of 1 joined on cpu")) == 2
    assert "wccl info" not in capfd.readouterr().err


def test_importing_needs_no_framework(program):
    ended = program(
        "import sys, wccl; print({'torch', 'numpy', 'cupy'} & set(sys.modules))"
    )
    assert ended.stdout == "set()\n", ended


def test_all_that_is_public_has_a_docstring():
    public = [getattr(wccl, name) for name in wccl.__all__]
    ours = [it for it in public if getattr(it, "__module__", "").startswith("wccl")]
    methods = [
        it
        for owner in ours
        for name, it in vars(owner).items()
        if inspect.isfunction(it) and name[0] != "_"
    ]
    assert len(methods) > 30 and [it for it in ours + methods if not it.__doc__] == []

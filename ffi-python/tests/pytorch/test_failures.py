"""How a process group ends, well or badly."""

import pytest

RANK = """
import os, signal, sys, threading, time, torch, torch.distributed as dist, wccl.torch
from datetime import timedelta
rank, values = int(os.environ["RANK"]), torch.ones(4)
def join(**more):
    dist.init_process_group("wccl", f"file://{os.environ['STORE']}", rank=rank, world_size=2, **more)
def error_of(call):
    try:
        call()
    except RuntimeError as error:
        return error
"""


@pytest.fixture
def job(program, each, tmp_path):
    def run(*lines):
        source = RANK + "\n".join(lines)
        return each(
            lambda rank: program(source, RANK=rank, STORE=str(tmp_path / "store")), "01"
        )

    return run


def test_a_death_is_named_by_calls_and_futures(job):
    first, _ = job(
        "join(); dist.barrier(); rank and os._exit(1)",
        "work = dist.all_reduce(values, async_op=True)",
        "error = error_of(work.wait); print(error.kind, error.rank, work.is_success())",
        "print('rank 1' in str(error_of(work.get_future().wait)))",
        "dist.destroy_process_group()",
    )
    assert (first.returncode, first.stdout) == (0, "Remote 1 False\nTrue\n"), first


def test_a_death_ends_ddps_backward_pass(job):
    first, _ = job(
        "join(); model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))",
        "loss = model(values); rank and os._exit(1); loss.backward()",
    )
    assert first.returncode == 1 and "RuntimeError" in first.stderr, first
    assert "died or exited" in first.stderr.split("RuntimeError")[-1], first


def test_the_groups_timeout_ends_a_call(job):
    first, _ = job(
        "join(); group = dist.new_group(timeout=timedelta(seconds=2))",
        "rank or print(error_of(lambda: dist.all_reduce(values, group=group)).kind); dist.barrier()",
    )
    assert first.stdout == "Timeout\n", first


def test_tags_out_of_order_are_an_error(job):
    _, second = job(
        "join(); dist.recv(values, 0, tag=2) if rank else dist.send(values, 1, tag=1)"
    )
    assert "sent tag 1, not 2" in second.stderr, second


def test_exit_delivers_sends_and_does_not_wait_for_receives(job):
    ended = job(
        "join(); dist.irecv(torch.ones(1), 1 - rank) if rank == 0 else None",
        "long = torch.full([5_000_000], float(1 - rank))",
        "(time.sleep(1), dist.recv(long, 0), print(long.min().item())) if rank else dist.isend(long, 1)",
    )
    assert [(it.returncode, it.stdout) for it in ended] == [(0, ""), (0, "1.0\n")], (
        ended
    )


@pytest.mark.parametrize(
    "wait", ["dist.all_reduce(values)", "dist.all_reduce(values, async_op=True).wait()"]
)
def test_ctrl_c_ends_the_program_and_the_peer_hears(job, wait):
    first, second = job(
        "join(); dist.barrier()",
        "rank and dist.recv(values, 0)",
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start(); {wait}",
    )
    assert first.returncode == -2 and "KeyboardInterrupt" in first.stderr, first
    assert "rank 0" in second.stderr.splitlines()[-1], second


def test_a_store_serves_one_group_after_another(job):
    ended = job(
        "store = dist.FileStore(os.environ['STORE'])",
        "for _ in range(3):",
        "    time.sleep(0.2 * (1 - rank)); dist.init_process_group('wccl', store=store, rank=rank, world_size=2)",
        "    dist.all_reduce(values); dist.destroy_process_group()",
        "print(values[0].item(), threading.active_count())",
    )
    assert [it.stdout for it in ended] == ["8.0 1\n"] * 2, ended


def test_nothing_is_swallowed_after_a_broken_batch_or_a_destroyed_group(job):
    ended = job(
        "join(); group = dist.new_group(); good = dist.P2POp(dist.isend, values, 1 - rank)",
        "bad = dist.P2POp(dist.isend, values, 1 - rank); bad.tensor = None",
        "try: dist.batch_isend_irecv([good, bad])",
        "except TypeError: pass",
        "print(error_of(lambda: dist.recv(values, 0) if rank else dist.send(2 * values, 1)) or values.sum().item())",
        "group.allreduce([values]).wait(); dist.destroy_process_group(group)",
        "print(error_of(lambda: group.allreduce([values]).wait()))",
    )
    sent, received = (it.stdout.splitlines() for it in ended)
    # Where PyTorch announces batches, it leaves the broken one open.
    assert (
        received[0] == "8.0" or "not ended" in sent[0] and "not ended" in received[0]
    ), ended
    assert "destroyed" in sent[1], ended


def test_tags_to_oneself_out_of_order_are_an_error(job):
    first, _ = job(
        "join(); calls = (dist.isend, 1), (dist.isend, 2), (dist.irecv, 2), (dist.irecv, 1)",
        "batch = [dist.P2POp(call, torch.ones(1), rank, tag=tag) for call, tag in calls]",
        "print(error_of(lambda: dist.batch_isend_irecv(batch)).kind)",
    )
    assert first.stdout == "Mismatch\n", first


def test_odd_tensors_and_an_early_result(job):
    ended = job(
        "from torch.distributed.tensor import DTensor, Replicate, init_device_mesh",
        "from torch.distributed._functional_collectives import all_reduce",
        "join(); wrapped = all_reduce(values, 'sum', dist.group.WORLD)",
        "dist.all_reduce(wrapped[2:]); print(wrapped.tolist())",
        "spread = DTensor.from_local(values, init_device_mesh('cpu', (2,)), [Replicate()])",
        "print('to_local' in str(error_of(lambda: dist.all_reduce(spread[2:]))))",
        "column = torch.full((1, 3), rank + 5, dtype=torch.int16)[:, 1]",
        "dist.broadcast(column, 0); print(column.item()); time.sleep(0.3 * rank)",
        "print(dist.all_reduce(values, async_op=True).result()[0][0].item())",
    )
    assert [it.stdout for it in ended] == [
        "[2.0, 2.0, 4.0, 4.0]\nTrue\n5\n2.0\n"
    ] * 2, ended

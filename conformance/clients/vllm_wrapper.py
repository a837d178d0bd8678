"""vLLM's own NCCL wrapper, which loads VLLM_NCCL_SO_PATH."""

import torch
import torch.distributed as dist
from harness import Check, Rank, capture, communicators_on_wccl, expect_equal
from vllm.distributed.device_communicators.pynccl import PyNcclCommunicator

COUNT = 4099
REPLAYS = 20


def vllm_communicator(rank: Rank) -> None:
    before = communicators_on_wccl()
    comm = PyNcclCommunicator(dist.new_group(backend="gloo"), rank.device)
    # vLLM goes on without NCCL if it cannot load the library.
    assert not comm.disabled and communicators_on_wccl() == before + 1
    rows = rank.everyones(COUNT, torch.bfloat16)
    mine = rows[rank.index].clone()
    total, received = torch.zeros_like(mine), torch.zeros_like(mine)

    def pipeline_step() -> None:
        stream = torch.cuda.current_stream()
        comm.all_reduce(mine, total, stream=stream)
        if rank.index > 0:
            comm.recv(received, rank.previous, stream=stream)
        if rank.next > 0:
            comm.send(mine, rank.next, stream=stream)

    # The first send and receive are the captured ones.
    replay = capture(pipeline_step)
    for _ in range(REPLAYS):
        rows += 1
        mine += 1
        replay()
        expect_equal(total, rows.float().sum(0))
        if rank.index > 0:
            expect_equal(received, rows[rank.previous])

    gathered = torch.zeros_like(rows)
    comm.all_gather(gathered, mine)
    expect_equal(gathered, rows)
    comm.broadcast(mine, 0)
    expect_equal(mine, rows[0])
    comm.destroy()


CHECKS: list[Check] = [vllm_communicator]

"""Sends and receives, alone and in batches."""

from typing import NamedTuple

import torch
from torch import Tensor

from .._communicator import Communicator, Group
from .._error import Error
from .._operations import Queue
from ._ranks import Ranks
from ._staging import Staging
from ._work import Work


class Transfer(NamedTuple):
    tensor: Tensor
    peer: int
    tag: int
    is_send: bool

    def stage(self, staging: Staging) -> Tensor:
        return staging.read(self.tensor) if self.is_send else staging.write(self.tensor)

    def make(self, queue: Queue, plain: Tensor, peer: int, stream: int | None) -> None:
        (queue.send if self.is_send else queue.recv)(plain, peer, stream=stream)


def alone(ranks: Ranks, transfer: Transfer) -> Work:
    tensor, peer, tag, is_send = transfer
    if peer == ranks.rank or not 0 <= peer < ranks.size:
        raise Error(
            f"peer {peer} is no other rank. To send to this one, use batch_isend_irecv"
        )
    staging = Staging(tensor, [tensor])
    plain = transfer.stage(staging)
    if not tensor.is_cpu:
        other = int(peer > ranks.rank)
        lane = ranks.lane(tensor.device, peer)
        return lane.run(
            staging, lambda it, on: transfer.make(it, plain, other, on), True
        )

    def launch(communicator: Communicator, _: object) -> None:
        # Messages are matched in order. A tag goes first, so that no other's data passes for ours.
        if tag != 0:
            theirs = torch.tensor([tag] * 3, dtype=torch.int32).view(torch.uint32)
            transfer.make(communicator, theirs, peer, None)
            if (sent := int(theirs.view(torch.int32)[0])) != tag:
                communicator.abort()
                message = f"rank {peer} sent tag {sent}, not {tag}: wccl matches messages in order"
                raise Error(message, "Mismatch", peer)
        transfer.make(communicator, plain, peer, None)

    return ranks.transfers(peer, is_send).run(staging, launch, True)


def together(ranks: Ranks, transfers: list[Transfer]) -> list[Work]:
    """On the CPU they progress together anyway, except for those of a rank with itself."""
    grouped = [it for it in transfers if not it.tensor.is_cpu or it.peer == ranks.rank]
    sent, expected = (
        [it.tag for it in grouped if it.tensor.is_cpu and it.is_send == is_send]
        for is_send in (True, False)
    )
    if sent != expected:
        message = f"this rank sends itself the tags {sent}, and receives {expected}: wccl matches messages in order"
        raise Error(message, "Mismatch", ranks.rank)
    works = [
        alone(ranks, it)
        for it in transfers
        if it.tensor.is_cpu and it.peer != ranks.rank
    ]
    if not grouped:
        return works
    staging = Staging(grouped[0].tensor, [it.tensor for it in grouped])
    staged = [(it, it.stage(staging)) for it in grouped]

    def launch(communicator: Communicator, stream: int | None) -> None:
        with Group() as group:
            for transfer, plain in staged:
                transfer.make(group.on(communicator), plain, transfer.peer, stream)

    return [*works, ranks.lane(staging.device).run(staging, launch, True)]

# Code generated from core/src/operations by `make generate`. DO NOT EDIT.

"""The operations."""

from ._arrays import Array, Stream
from ._calls import Caller, Op, Parts, Routing


class Queue(Caller):
    """Where calls go: a communicator, or one in a group.

    Every rank makes the same collectives in the same order. On the CPU a call is complete on
    return. On a GPU it is queued on `stream`, or else on the arrays' framework's current stream.
    """

    def all_reduce(
        self,
        input: Array,
        output: Array | None = None,
        *,
        op: Op = "sum",
        stream: Stream = None,
    ) -> None:
        """Every rank gets the reduction of all inputs. With no output it is in place."""
        self._call(
            0,
            (input, input if output is None else output),
            (False, True),
            stream,
            op=op,
        )

    def all_reduce_bias(
        self,
        input: Array,
        bias: Array,
        output: Array | None = None,
        *,
        op: Op = "sum",
        stream: Stream = None,
    ) -> None:
        """Like `all_reduce`, and each rank combines the rounded result with its own bias. With no
        output it is in place.
        """
        self._call(
            1,
            (input, bias, input if output is None else output),
            (False, False, True),
            stream,
            op=op,
        )

    def all_gather(self, input: Array, output: Array, *, stream: Stream = None) -> None:
        """Every rank gets all inputs, in rank order."""
        self._call(2, (input, output), (False, True), stream)

    def reduce_scatter(
        self, input: Array, output: Array, *, op: Op = "sum", stream: Stream = None
    ) -> None:
        """Each rank gets its part of the reduction of all inputs."""
        self._call(3, (input, output), (False, True), stream, op=op)

    def broadcast(
        self,
        input: Array | None,
        output: Array | None = None,
        *,
        root: int,
        stream: Stream = None,
    ) -> None:
        """Every rank gets the root's input. The others' inputs are not looked at. With no output it
        is in place.
        """
        self._call(
            4,
            (input, input if output is None else output),
            (False, True),
            stream,
            rank=root,
        )

    def reduce(
        self,
        input: Array,
        output: Array | None = None,
        *,
        op: Op = "sum",
        root: int,
        stream: Stream = None,
    ) -> None:
        """The root gets the reduction of all inputs. The others' outputs are not touched. With no
        output it is in place.
        """
        self._call(
            5,
            (input, input if output is None else output),
            (False, True),
            stream,
            op=op,
            rank=root,
        )

    def all_to_all(
        self, input: Array, output: Array | None = None, *, stream: Stream = None
    ) -> None:
        """Part `p` of rank `r`'s input becomes part `r` of rank `p`'s output. With no output it is
        in place.
        """
        self._call(
            6, (input, input if output is None else output), (False, True), stream
        )

    def all_to_all_v(
        self,
        input: Array,
        sent: Parts,
        output: Array,
        received: Parts,
        *,
        stream: Stream = None,
    ) -> None:
        """Like `all_to_all`, with parts of any length and place."""
        self._call(7, (input, output), (False, True), stream, parts=[sent, received])

    def gather(
        self, input: Array, output: Array | None, *, root: int, stream: Stream = None
    ) -> None:
        """The root gets all inputs, in rank order. The others' outputs are not touched."""
        self._call(8, (input, output), (False, True), stream, rank=root)

    def scatter(
        self, input: Array | None, output: Array, *, root: int, stream: Stream = None
    ) -> None:
        """Each rank gets its part of the root's input. The others' inputs are not looked at."""
        self._call(9, (input, output), (False, True), stream, rank=root)

    def send(self, input: Array, peer: int, *, stream: Stream = None) -> None:
        """Pairs with the peer's next receive from this rank, and may wait for it."""
        self._call(10, (input,), (False,), stream, rank=peer)

    def recv(self, output: Array, peer: int, *, stream: Stream = None) -> None:
        """Pairs with the peer's next send to this rank, which has the same type and length."""
        self._call(11, (output,), (True,), stream, rank=peer)

    def barrier(self, *, stream: Stream = None) -> None:
        """No rank's stream gets past this before every rank's has reached it."""
        self._call(12, (), (), stream)

    def scan(
        self, input: Array, output: Array | None = None, *, stream: Stream = None
    ) -> None:
        """Each rank gets the sum of the inputs of the ranks up to and including itself. With no
        output it is in place.
        """
        self._call(
            13, (input, input if output is None else output), (False, True), stream
        )

    def exclusive_scan(
        self, input: Array, output: Array | None = None, *, stream: Stream = None
    ) -> None:
        """Each rank gets the sum of the inputs of the ranks below it, and rank 0 zeros. With no
        output it is in place.
        """
        self._call(
            14, (input, input if output is None else output), (False, True), stream
        )

    def all_reduce_norm(
        self,
        input: Array,
        residual: Array | None,
        output: Array | None = None,
        *,
        weight: Array,
        epsilon: float = 1e-6,
        weight_offset: float = 0.0,
        scales: Array | None = None,
        stream: Stream = None,
    ) -> None:
        """Sums the inputs, adds that to the residual, and gives each rank the RMS norm of every
        row. With no output it is in place.
        """
        self._call(
            15,
            (input, residual, input if output is None else output, weight, scales),
            (False, True, True, False, True),
            stream,
            norm=(epsilon, weight_offset),
        )

    def all_gather_v(
        self, input: Array, output: Array, received: Parts, *, stream: Stream = None
    ) -> None:
        """Like `all_gather`, with parts of any length and place."""
        self._call(16, (input, output), (False, True), stream, parts=[received])

    def reduce_scatter_v(
        self,
        input: Array,
        sent: Parts,
        output: Array,
        *,
        op: Op = "sum",
        stream: Stream = None,
    ) -> None:
        """Like `reduce_scatter`, with parts of any length and place."""
        self._call(17, (input, output), (False, True), stream, op=op, parts=[sent])

    def dispatch(
        self, input: Array, output: Array, routing: Routing, *, stream: Stream = None
    ) -> None:
        """Sends each token's row once to every rank that has any of its experts. The output has
        room for the capacity of all ranks, and gets the rows in the order of rank and token.
        """
        self._call(
            18,
            (input, output, *routing._arrays()),
            (False, True, False, True, True, True, False, True, False, True),
            stream,
            routing=routing,
        )

    def combine(
        self, input: Array, output: Array, routing: Routing, *, stream: Stream = None
    ) -> None:
        """Sends the rows of a `dispatch` back, and gives each token the sum of its own in rank
        order.
        """
        self._call(
            19,
            (input, output, *routing._arrays()),
            (False, True, False, True, True, True, False, True, False, True),
            stream,
            routing=routing,
        )

"""The one exception."""

from typing import Literal

Kind = Literal[
    "InvalidArgument",
    "InvalidUsage",
    "Unsupported",
    "Gpu",
    "System",
    "Remote",
    "Mismatch",
    "Timeout",
    "Aborted",
    "Internal",
]


class Error(RuntimeError):
    """A failure. `kind` is its class, and `rank` the rank at fault, where one is known."""

    __module__ = "wccl"

    def __init__(
        self, message: str, kind: Kind = "InvalidArgument", rank: int | None = None
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.rank = rank

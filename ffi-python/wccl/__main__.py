"""The `wccl` command. It lies in the package, where the drop-ins beside it shadow no real NCCL."""

import os
import sys
from pathlib import Path


def main() -> None:
    os.execv(Path(__file__).parent / "bin" / "wccl", ["wccl", *sys.argv[1:]])


if __name__ == "__main__":
    main()

"""maturin as a build backend, with the command and the drop-ins in the package.

maturin builds one crate, and each of those is a crate of its own.
"""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

import maturin
from maturin import (
    build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]

_PACKAGE = Path(__file__).parent / "wccl"
_CRATES = ["wccl-cli", "wccl-dropin-rccl"]
_PLACES = {"wccl": "bin/wccl", "librccl.so": "lib/librccl.so.1"}


def _add_programs() -> None:
    if shutil.which("cargo") is None:
        raise SystemExit(
            "Building wccl needs Rust 1.95 or later, and cargo is not on PATH."
        )
    command = [
        "cargo",
        "build",
        "--release",
        "--locked",
        "--message-format=json-render-diagnostics",
    ]
    output = subprocess.check_output(
        command + [f"--package={crate}" for crate in _CRATES]
    )
    for message in map(json.loads, output.splitlines()):
        for built in map(Path, message.get("filenames", [])):
            if built.name in _PLACES:
                place = _PACKAGE / _PLACES[built.name]
                place.parent.mkdir(exist_ok=True)
                place.unlink(missing_ok=True)
                shutil.copy(built, place)
    # librccl has all of NCCL's functions, so the wheel needs no second copy of the kernels.
    flags = "-Wl,-soname,libnccl.so.2,-rpath,$ORIGIN,--no-as-needed"
    link = ["cc", "-shared", "-nostdlib", flags, "librccl.so.1", "-o", "libnccl.so.2"]
    subprocess.check_call(link, cwd=_PACKAGE / "lib")


def build_wheel(*arguments: Any, **keywords: Any) -> str:
    _add_programs()
    return maturin.build_wheel(*arguments, **keywords)


def build_editable(*arguments: Any, **keywords: Any) -> str:
    _add_programs()
    return maturin.build_editable(*arguments, **keywords)

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

import wccl


@pytest.fixture
def ranks():
    communicators = wccl.Communicator.local(["cpu"] * 3, timeout=60, log="error")
    yield communicators
    for communicator in communicators:
        communicator.abort()


@pytest.fixture
def each():
    """Runs a function for each item, all at once."""

    def run(function, items):
        with ThreadPoolExecutor(len(items)) as pool:
            return list(pool.map(function, items))

    return run


@pytest.fixture
def program():
    """Runs a script in a process of its own."""

    def run(source, **variables):
        command = [sys.executable, "-c", textwrap.dedent(source)]
        environment = {**os.environ, **variables}
        return subprocess.run(
            command,
            env=environment,
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )

    return run

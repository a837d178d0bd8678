#!/usr/bin/env python3
"""Times two CPU ranks on a link shaped to a given rate, beside a bare TCP stream on that link.

The ranks are in two network namespaces, which end with this script. It needs `ip`, `tc` and
`unshare`, and no privilege. Run it on an idle machine.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import time

from report import markdown
from results import size_name

ADDRESSES = ("10.77.0.1", "10.77.0.2")
STREAM_PORT, MEETING_PORT = 29599, 29600
# What crosses the link in its busier direction, over the size that `wccl perf` is given.
PROGRAMS = {"all_reduce": 1.0, "all_gather": 0.5, "broadcast": 1.0, "sendrecv": 1.0}
SIZES = (1 << 20, 4 << 20, 32 << 20)
# How long each sample keeps the link busy, in seconds.
SAMPLE = 0.1
LIMIT = 120


class Link:
    """A cable from this process's namespace to one that a child holds."""

    def __init__(self) -> None:
        self.holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.holder.stdout is not None and self.holder.stdout.readline()
        self.run(
            0, f"ip link add eth0 type veth peer name eth0 netns {self.holder.pid}"
        )
        for end, address in enumerate(ADDRESSES):
            self.run(end, f"ip address add {address}/24 dev eth0")
            self.run(end, "ip link set eth0 up; ip link set lo up")

    def at(self, end: int) -> list[str]:
        return ["nsenter", "--net", "--target", str(self.holder.pid)] if end else []

    def run(self, end: int, script: str) -> None:
        script = f"PATH=$PATH:/usr/sbin:/sbin; {script}"
        subprocess.run([*self.at(end), "sh", "-ec", script], check=True)

    def shape(self, gigabits: float) -> None:
        # The bucket holds two of the kernel's largest packets, so an idle link saves up little.
        for end in (0, 1):
            shaper = f"tbf rate {gigabits}gbit burst 136kb latency 50ms"
            self.run(end, f"tc qdisc replace dev eth0 root {shaper}")


def send_stream() -> None:
    with socket.create_connection((ADDRESSES[0], STREAM_PORT), LIMIT) as stream:
        stream.settimeout(None)
        # Like wccl's, this socket is not paced where the system's default is BBR.
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
        block, end = bytes(1 << 20), time.monotonic() + 6 * SAMPLE
        while time.monotonic() < end:
            stream.sendall(block)


def stream_rate(link: Link) -> float:
    """Bytes a second, once the stream has got up to speed."""
    with socket.create_server((ADDRESSES[0], STREAM_PORT)) as listener:
        listener.settimeout(LIMIT)
        sender = subprocess.Popen([*link.at(1), sys.executable, __file__, "--send"])
        with sender, listener.accept()[0] as stream:
            room, warm = bytearray(1 << 20), time.monotonic() + SAMPLE
            while time.monotonic() < warm:
                stream.recv_into(room)
            start = time.monotonic()
            total = sum(iter(lambda: stream.recv_into(room), 0))
            return total / (time.monotonic() - start)


def wccl_rate(
    link: Link, wccl: str, program: str, size: int, rate: float, compress: str = "off"
) -> float:
    calls = max(1, round(SAMPLE * rate / size / PROGRAMS[program]))
    command = ["timeout", str(LIMIT), wccl, "perf", program, "--sizes", str(size)]
    command += ["-d", "bf16", "--set", f"compress={compress}"]
    command += [
        "-n",
        str(calls),
        "-w",
        "2",
        "--samples",
        "3",
        "--out-of-place",
        "--json",
    ]
    variables = os.environ | {
        "WORLD_SIZE": "2",
        "NCCL_COMM_ID": f"{ADDRESSES[0]}:{MEETING_PORT}",
        "WCCL_SECRET": "shaped",
        "WCCL_BACKEND": "cpu",
        "WCCL_TRANSPORT": "tcp",
    }
    with subprocess.Popen(link.at(1) + command, env=variables | {"RANK": "1"}):
        printed = subprocess.check_output(command, env=variables | {"RANK": "0"})
    return size * PROGRAMS[program] / json.loads(printed)["results"][0]["time_us"] * 1e6


def table(link: Link, wccl: str, gigabits: float, rounds: int) -> str:
    """They take turns, and each figure is a median."""
    link.shape(gigabits)
    streams = []
    rates: dict[tuple[str, int], list[float]] = {}
    for _ in range(rounds):
        for program in PROGRAMS:
            streams.append(stream_rate(link))
            for size in SIZES:
                rate = wccl_rate(link, wccl, program, size, streams[-1])
                rates.setdefault((program, size), []).append(rate)
    bare = statistics.median(streams)
    title = f"{gigabits:g} Gbit/s, where a stream gets {bare * 8e-9:.2f}"
    rows = [[title, *map(size_name, SIZES)]]
    for program in PROGRAMS:
        shares = (statistics.median(rates[program, size]) / bare for size in SIZES)
        rows.append([program, *(f"{share:.0%}" for share in shares)])
    return markdown(rows)


def compression_table(link: Link, wccl: str, gigabits: float, rounds: int) -> str:
    """How many times as fast as an exact all-reduce a compressed one is."""
    link.shape(gigabits)
    stream = stream_rate(link)

    def gain(form: str, size: int) -> float:
        exact, compressed = (
            wccl_rate(link, wccl, "all_reduce", size, stream, it)
            for it in ("off", form)
        )
        return compressed / exact

    rows = [[f"{gigabits:g} Gbit/s", *map(size_name, SIZES)]]
    for form in ("int8", "int4"):
        gains = (
            statistics.median(gain(form, size) for _ in range(rounds)) for size in SIZES
        )
        rows.append([form, *(f"{it:.2f}×" for it in gains)])
    return markdown(rows)


def main() -> None:
    if sys.argv[1:] == ["--send"]:
        return send_stream()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wccl", help="the path of the command")
    parser.add_argument("gigabits", nargs="*", type=float, default=[1, 10])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compress", action="store_true", help="time compressed sums")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.inside:
        alone = ["unshare", "--map-root-user", "--net"]
        os.execvp(alone[0], [*alone, sys.executable, *sys.argv, "--inside"])
    link = Link()
    for gigabits in options.gigabits:
        make = compression_table if options.compress else table
        print(
            make(link, options.wccl, gigabits, options.rounds), end="\n\n", flush=True
        )


if __name__ == "__main__":
    main()

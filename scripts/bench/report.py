#!/usr/bin/env python3
"""Makes the tables and the plot of docs/performance.md from the output of `wccl perf --json`."""

import argparse
import statistics
import sys
from pathlib import Path

import plot
from results import BySize, Results, read, size_name


def markdown(rows: list[list[str]]) -> str:
    rows = [rows[0], ["---"] + ["---:"] * (len(rows[0]) - 1), *rows[1:]]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def figure(value: float) -> str:
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def table(results: Results, unit: str) -> str:
    """A row for each series, with the peer, the ratio and a copy below it."""
    sizes = sorted({size for series in results.series for size in series.own})
    rows = [[unit, *map(size_name, sizes)]]

    def add(label: str, values: BySize, form: str = "{}") -> None:
        cells = [
            form.format(figure(values[size])) if size in values else ""
            for size in sizes
        ]
        rows.extend([[label, *cells]] if values else [])

    for series in results.series:
        add(", ".join(filter(None, ["wccl", results.label(series)])), series.own)
        add(results.peer_name, series.peer)
        add("ratio", series.ratios(), "**{}×**")
        add("copy", series.copy)
    return markdown(rows)


def summary(results: Results) -> str:
    """A row for each series, with the range of its ratios."""
    rows = [
        [f"{results.peer_name} / wccl", "lowest", "at", "geometric mean", "highest"]
    ]
    everything: list[float] = []
    for series in (series for series in results.series if series.ratios()):
        ratios = series.ratios()
        worst, mean = (
            min(ratios, key=ratios.__getitem__),
            statistics.geometric_mean(ratios.values()),
        )
        cells = [
            figure(ratios[worst]),
            size_name(worst),
            figure(mean),
            figure(max(ratios.values())),
        ]
        rows.append([results.label(series), *cells])
        everything += ratios.values()
    mean = statistics.geometric_mean(everything)
    rows.append(
        ["all", figure(min(everything)), "", figure(mean), figure(max(everything))]
    )
    return markdown(rows)


def joins(results: Results) -> str:
    rows = [["joining", "ranks", "ms", "MiB of GPU memory per rank"]]
    for join in results.joins:
        name, memory = (
            "wccl" if join["library"] == "wccl" else results.peer_name,
            join["gpu_mib_per_rank"],
        )
        cells = [
            str(join["ranks"]),
            figure(join["time_ms"]),
            "" if memory is None else f"{memory:.0f}",
        ]
        rows.append([f"{name}, {join['settings']}".removesuffix(", default"), *cells])
    return markdown(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("form", choices=["table", "summary", "joins", "plot"])
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="FIELD=A/B",
        help="keep some results, as in type=f32, graph=true or size=128/8192",
    )
    parser.add_argument(
        "--metric",
        default="time_us",
        choices=["time_us", "host_us", "product_slowdown"],
    )
    parser.add_argument(
        "--caption", default="", help="the plot's second line: hardware and method"
    )
    parser.add_argument(
        "--medians", action="store_true", help="of runs that repeat the same case"
    )
    parser.add_argument(
        "--peers", type=Path, nargs="+", default=[], help="more files, for their peers"
    )
    arguments = parser.parse_args()
    pairs = (condition.lower().partition("=") for condition in arguments.only)
    try:
        results = read(
            arguments.files,
            {name: values.split("/") for name, _, values in pairs},
            arguments.metric,
            arguments.medians,
            arguments.peers,
        )
        match arguments.form:
            case "table":
                print(
                    table(
                        results,
                        "µs" if arguments.metric.endswith("_us") else "slowdown",
                    )
                )
            case "summary":
                print(summary(results))
            case "joins":
                print(joins(results))
            case "plot":
                print(plot.draw(results, arguments.caption))
    except (OSError, ValueError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()

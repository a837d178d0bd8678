"""Reads the output of `wccl perf --json`, and sets each series beside its peer."""

import json
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Record = dict[str, Any]
BySize = dict[int, float]

# A peer's record may leave some of these out, and then stands for any value of them.
CHOICES = (
    "program",
    "ranks",
    "type",
    "op",
    "root",
    "graph",
    "registered",
    "width",
    "interleaved",
)


@dataclass
class Series:
    """One variant of wccl over the sizes, with the peer's best time and a copy's."""

    choices: Record
    own: BySize = field(default_factory=dict)
    peer: BySize = field(default_factory=dict)
    copy: BySize = field(default_factory=dict)

    def ratios(self) -> BySize:
        return {
            size: self.peer[size] / own
            for size, own in self.own.items()
            if size in self.peer
        }


@dataclass
class Results:
    peer_name: str
    series: list[Series]
    joins: list[Record]

    def label(self, series: Series) -> str:
        """The choices that set this series apart from the others."""
        varying = [
            words(name, value)
            for name, value in series.choices.items()
            if len({other.choices[name] for other in self.series} - {None}) > 1
        ]
        return ", ".join(filter(None, varying))


def words(name: str, value: object) -> str:
    match name, value:
        case "settings", "graph_register=0":
            return "FIFOs"
        case (_, None) | ("settings", "default"):
            return ""
        case "ranks", _:
            return f"{value} ranks"
        case "root", _:
            return f"root {value}"
        case "width", _:
            return f"width {value}"
        case "interleaved", _:
            return "between kernels" if value else ""
        case "graph", _:
            return "graph" if value else "eager"
        case "registered", _:
            return "registered" if value else "ordinary"
    return str(value)


def size_name(size: int) -> str:
    for shift, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size >= 1 << shift:
            return f"{size / (1 << shift):g} {unit}"
    return f"{size} B"


def peer_name(documents: list[Record]) -> str:
    """`/lib/libnccl.so.2 2.32.3` becomes `NCCL 2.32.3`."""
    name = next(
        (str(document["peer"]) for document in documents if "peer" in document), "peer"
    )
    libraries = [library for library in ("nccl", "rccl") if f"lib{library}" in name]
    return f"{libraries[0].upper()} {name.split()[-1]}" if libraries else name


def medians_of(records: list[Record], metric: str) -> list[Record]:
    """One record for each case, with the median of its runs."""
    runs: dict[str, list[Record]] = {}
    for record in records:
        case = [record.get(name) for name in (*CHOICES, "library", "settings", "size")]
        runs.setdefault(str(case), []).append(record)
    return [
        same[0] | {metric: statistics.median(run[metric] for run in same)}
        for same in runs.values()
    ]


def documents_in(paths: list[Path]) -> list[Record]:
    """Each line that starts with a brace is one."""
    lines = [line for path in paths for line in path.read_text().splitlines()]
    return [json.loads(line) for line in lines if line.startswith("{")]


def read(
    paths: list[Path],
    wanted: dict[str, list[str]],
    metric: str,
    medians: bool,
    peers: list[Path],
) -> Results:
    """Only out-of-place results count. The further `peers` stand beside their program and type."""
    documents = documents_in(paths)
    records = [record for document in documents for record in document["results"]]
    records += [
        {
            name: record[name]
            for name in record.keys() - {"op", "root", "graph", "registered", "width"}
        }
        for document in documents_in(peers)
        for record in document["results"]
        if record["library"] == "peer"
    ]
    if any(record.get("wrong") for record in records if record["library"] == "wccl"):
        raise ValueError(
            "wccl got values wrong in these runs, so their times mean nothing"
        )

    def is_wanted(record: Record) -> bool:
        names = wanted.keys() & record.keys()
        names -= set() if record["library"] == "wccl" else {"settings"}
        return (
            all(str(record[name]).lower() in wanted[name] for name in names)
            and record.get(metric) is not None
            and record.get("bytes") != 0
            and not (record.get("in_place") or record.get("wrong"))
        )

    records = list(filter(is_wanted, records))
    records = medians_of(records, metric) if medians else records
    found: dict[str, Series] = {}
    for record in (record for record in records if record["library"] == "wccl"):
        choices = {name: record.get(name) for name in (*CHOICES, "settings")}
        found.setdefault(str(choices), Series(choices)).own[record["size"]] = record[
            metric
        ]
    for record in (record for record in records if record["library"] != "wccl"):
        for series in found.values():
            if all(
                record[name] == series.choices[name] for name in record.keys() & CHOICES
            ):
                best = series.peer if record["library"] == "peer" else series.copy
                best[record["size"]] = min(
                    record[metric], best.get(record["size"], record[metric])
                )
    if not found:
        raise ValueError("no result of wccl's is left to show")
    joins = [join for document in documents for join in document.get("joins", [])]
    return Results(peer_name(documents), list(found.values()), joins)

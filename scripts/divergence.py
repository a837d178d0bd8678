#!/usr/bin/env python3
"""Looks for a fault of ptxas 12.9 and 13.0 in NVIDIA machine code. Needs nvdisasm.

ptxas may turn a store under a condition into a branch, and forget to join the lanes again. A warp has
one set of uniform registers, so where both halves then update one, it is updated twice.

usage: scripts/divergence.py CUBIN...
"""

import itertools
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field

LINE = re.compile(r"\s+/\*([0-9a-f]+)\*/\s+(?:@(!?\w+) )?([\w.]+) ?(.*?) ?;")
REGISTER = re.compile(r"\b(U?[RP])(\d+)(\.64)?")
PREDICATE = re.compile(r"U?P(\d|T)$")
MASK = re.compile(r"(R\d+|P\d, RZ), (R\d+)(?:\.reuse)?, (0x\w+), RZ, (0x\w+), !PT")
ONE_LANE = re.compile(r", (RZ|0x\w+), 0x1f$")
SPILL = re.compile(r"\[R1(?:\+(0x\w+))?\]")
AND, OR = "0xc0", "0xfc"
# Whatever they read, all lanes get one result.
AGREES = ("VOTE", "REDUX", "R2UR")
DIFFERS = ("LDL", "ATOM")
WRITES_NOTHING = ("ST", "RED.", "REDG", "BRA", "BRX", "CCTL", "WARPSYNC", "BAR")


@dataclass
class Instruction:
    address: str
    guard: str | None
    name: str
    operands: str
    writes: set[str] = field(default_factory=set)
    reads: set[str] = field(default_factory=set)
    successors: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        parts = self.operands.split(", ")
        results = 0 if self.name.startswith(WRITES_NOTHING) else 1
        if self.name.startswith(("SHFL", "LOP3")) and PREDICATE.match(parts[0]):
            results = 2
        elif results:
            most = 2 if "SETP" in self.name or "PLOP" in self.name else 3
            while results < min(most, len(parts)) and PREDICATE.match(parts[results]):
                results += 1
        self.writes = registers(", ".join(parts[:results]), self.words)
        self.reads = registers(", ".join([*parts[results:], self.guard or ""]), 1)

    @property
    def words(self) -> int:
        wide = ".64" in self.name or ".WIDE" in self.name or self.name == "CS2R"
        return 4 if ".128" in self.name else 2 if wide else 1

    def varying_after(self, varying: frozenset[str]) -> frozenset[str]:
        """The registers that may differ between lanes."""
        is_broadcast = self.name == "SHFL.IDX" and ONE_LANE.search(self.operands)
        if self.name.startswith(AGREES) or is_broadcast:
            differs = bool(registers(self.guard or "", 1) & varying)
        else:
            asks = "SR_TID" in self.operands or "SR_LANEID" in self.operands
            differs = (
                asks or self.name.startswith(DIFFERS) or bool(self.reads & varying)
            )
        if differs:
            return varying | {name for name in self.writes if name[0] != "U"}
        return varying if self.guard else varying - self.writes


def registers(text: str, words: int) -> set[str]:
    return {
        f"{kind}{int(number) + offset}"
        for kind, number, pair in REGISTER.findall(text)
        for offset in range(1 if kind[-1] == "P" else 2 if pair else words)
    }


def name_spills(code: list[Instruction]) -> None:
    """Each word of the stack is a register here, if every access is of whole words in a fixed place."""
    steps = [step for step in code if step.name.startswith(("STL", "LDL"))]
    places = [found for step in steps if (found := SPILL.search(step.operands))]
    if len(places) < len(steps) or any(re.search(r"\.[US]\d", it.name) for it in steps):
        return
    for step, place in zip(steps, places):
        start = int(place[1] or "0", 16)
        slots = {f"R1+{start + 4 * word}" for word in range(step.words)}
        if step.name.startswith("STL"):
            step.writes = slots
            step.reads |= registers(step.operands[place.end() :], step.words)
        else:
            step.name, step.reads = "MOV", step.reads | slots


def name_packed_predicates(code: list[Instruction]) -> None:
    """Short of predicates, ptxas keeps them as bits of a register. Each bit is one of its own here."""
    masks = [(step, found) for step in code if (found := MASK.match(step.operands))]
    packed = {it[2] + it[3] for step, it in masks if step.guard and it[4] == OR}
    for step, found in masks:
        result, register, mask, operation = found.groups()
        cleared = register + hex(int(mask, 16) ^ 0xFFFFFFFF)
        if result == register and operation == AND and cleared in packed:
            step.writes, step.reads = {cleared}, set()
        elif result == register and operation == OR and register + mask in packed:
            step.writes, step.reads = {register + mask}, step.reads - {register}
        elif operation == AND and register + mask in packed:
            step.reads = step.reads - {register} | {register + mask}


def name_guarded_results(code: list[Instruction], targets: set[int]) -> None:
    """What reads a result only where its guard held never sees the register's old value."""
    for index, writer in enumerate(code):
        results = {name for name in writer.writes if name[0] == "R"}
        implying = {writer.guard} if writer.guard else set()
        for later in range(index + 1, len(code)):
            if later in targets or not results or not implying:
                break
            step = code[later]
            operands = step.operands.split(", ")
            is_and = step.name.startswith("ISETP") and step.name.endswith(".AND")
            narrows = is_and and operands[-1] in implying
            if narrows or step.guard in implying:
                names = {f"={name}@{index}" for name in step.reads & results}
                step.reads = step.reads - results | names
                writer.writes |= names
            results -= step.writes
            implying = {it for it in implying if it.lstrip("!") not in step.writes}
            if narrows and not step.guard:
                implying.add(operands[0])


def kernels(listing: str) -> Iterator[tuple[str, list[Instruction]]]:
    for section in re.split(r"^\.text\.", listing, flags=re.MULTILINE)[1:]:
        code: list[Instruction] = []
        labels: dict[str, int] = {}
        for line in section.splitlines():
            if line.startswith(".L_"):
                labels[line.rstrip(":")] = len(code)
            elif found := LINE.match(line):
                code.append(Instruction(found[1], found[2], found[3], found[4]))
        for index, step in enumerate(code):
            jumps = step.name.startswith(("BRA", "BRX"))
            if jumps:
                targets = re.findall(r"\.L_\w+", step.operands)
                step.successors = [labels[target] for target in targets]
            is_certain = not step.guard and not step.reads and step.name != "BRA.DIV"
            ends = is_certain and (jumps or step.name == "EXIT")
            if not ends and not step.name.startswith("RET") and index + 1 < len(code):
                step.successors.append(index + 1)
        name_spills(code)
        name_packed_predicates(code)
        name_guarded_results(code, set(labels.values()))
        yield section.partition(":")[0], code


def divergent_branches(code: list[Instruction]) -> list[Instruction]:
    varying: dict[int, frozenset[str]] = {0: frozenset()}
    pending = {0}
    while pending:
        pending.remove(index := min(pending))
        after = code[index].varying_after(varying[index])
        for successor in code[index].successors:
            if successor not in varying or not after <= varying[successor]:
                varying[successor] = after | varying.get(successor, after)
                pending.add(successor)
    branches = (index for index in sorted(varying) if code[index].name == "BRA")
    return [code[index] for index in branches if code[index].reads & varying[index]]


def run_apart(code: list[Instruction], start: int) -> set[int]:
    """What some lanes may run from here, until they wait for the others."""
    seen: set[int] = set()
    pending: list[tuple[int, frozenset[str]]] = [(start, frozenset())]
    while pending:
        index, own_barriers = pending.pop()
        step = code[index]
        barrier = step.operands.partition(",")[0]
        waits = step.name.startswith("BSYNC") and barrier not in own_barriers
        if index in seen or waits or step.name.startswith(("WARPSYNC", "BAR")):
            continue
        seen.add(index)
        if step.name.startswith("BSSY"):
            own_barriers |= {barrier}
        pending += [(successor, own_barriers) for successor in step.successors]
    return seen


def is_read_first(
    code: list[Instruction], start: int, path: set[int], name: str
) -> bool:
    """Whether the register may be read on this path before it is written."""
    seen: set[int] = set()
    pending = [start]
    while pending:
        if (index := pending.pop()) in seen or index not in path:
            continue
        seen.add(index)
        if name in code[index].reads:
            return True
        if name not in code[index].writes:
            pending += code[index].successors
    return False


def faults(listing: str) -> Iterator[str]:
    r"""
    >>> def listing(join):
    ...     code = ["S2R R0, SR_TID.X", "ISETP.GE.AND P0, PT, R0, 0x8, PT", "@P0 BRA `(.L_x_0)"]
    ...     code += ["STG.E [R2.64], R0", join, "UIADD3 UR4, UR4, 0x1, URZ", "EXIT"]
    ...     lines = [f" /*{at}*/ {text} ;" for at, text in enumerate(code)]
    ...     return "\n".join([".text.sum:", *lines[:4], ".L_x_0:", *lines[4:]])
    >>> set(faults(listing("NOP")))
    {"sum: lanes part at 2, and some overwrite the others' UR4"}
    >>> set(faults(listing("BSYNC B0")))
    set()
    >>> def reader(guard):
    ...     steps = f"@P1 MOV R0, RZ ;\n /*1*/ ISETP.GE.AND P0, PT, R0, 0x8, {guard}"
    ...     return listing("NOP").replace("ISETP.GE.AND P0, PT, R0, 0x8, PT", steps)
    >>> [any(faults(reader(guard))) for guard in ("P1", "!P1", "P2")]
    [False, True, True]
    >>> def spilled(store):
    ...     steps = f"S2R R3, SR_TID.X ;\n /*0*/ {store} ;\n /*0*/ LDL R0, [R1+0x4]"
    ...     return listing("NOP").replace("S2R R0, SR_TID.X", steps)
    >>> stores = ["STL [R1+0x4], R2", "STL [R1+0x4], R3", "STL.64 [R1], R2", "STL [R4], R2"]
    >>> [any(faults(spilled(store))) for store in stores]
    [False, True, True, True]
    """
    for kernel, code in kernels(listing):
        for branch in divergent_branches(code):
            paths = {start: run_apart(code, start) for start in branch.successors}
            for first, second in itertools.permutations(paths):
                written = set().union(*(code[index].writes for index in paths[first]))
                for name in sorted(name for name in written if name[0] == "U"):
                    if is_read_first(code, second, paths[second], name):
                        yield (
                            f"{kernel}: lanes part at {branch.address}, "
                            f"and some overwrite the others' {name}"
                        )


def main(paths: list[str]) -> None:
    found: set[str] = set()
    for path in paths:
        listing = subprocess.check_output(["nvdisasm", "--print-code", path], text=True)
        if not any(code for _, code in kernels(listing)):
            found.add(f"{path}: no instruction was understood")
        found |= {f"{path}: {fault}" for fault in faults(listing)}
    sys.exit("\n".join(sorted(found)) or 0)


if __name__ == "__main__":
    main(sys.argv[1:])

#!/usr/bin/env python3
"""Fails if Rust files, or the top modules of a crate, import each other in a circle.

A name counts as coming from the file that defines it, whatever re-exports it. Unit tests are left
out. usage: scripts/cycles.py FOLDER...
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

Name = tuple[str, ...]

NOT_CODE = re.compile(
    r"""//.*|r(#+)"[\s\S]*?"\1|"(?:\\[\s\S]|[^"\\])*"|'(?:\\.|[^'])'"""
    r"|^#\[cfg\(test\)\]\nmod \w+ \{[\s\S]*?^\}",
    re.MULTILINE,
)
USE = re.compile(r"(pub(?:\([\w :]+\))? )?\buse ([^;]+);")


def leaves(tree: str) -> Iterator[tuple[str, Name]]:
    """Each name that a `use` brings in, with its path."""
    prefixes: list[Name] = [()]
    for text, end in re.findall(r"([^{},]*)([{},]|$)", tree):
        words = re.findall(r"\w+|\*", text)
        path = prefixes[-1] + tuple(words[:-2] if "as" in words else words)
        if end == "{":
            prefixes.append(path)
        elif words:
            path = path[:-1] if path[-1] == "self" else path
            yield words[-1] if "as" in words else path[-1], path
        if end == "}":
            prefixes.pop()


class Module:
    def __init__(self, file: Path, parent: "Module | None" = None) -> None:
        self.file = file
        code = NOT_CODE.sub("", file.read_text())
        self.scope: dict[str, Module] = {"self": self, "super": parent or self}
        self.scope["crate"] = parent.scope["crate"] if parent else self
        self.top: Module = (
            parent.top if parent and parent.scope["crate"] != parent else self
        )
        folder = (
            file.parent if file.name == "mod.rs" or not parent else file.with_suffix("")
        )
        self.children = {
            name: Module(child, self)
            for name in re.findall(r"\bmod (\w+);", code)
            for child in (folder / f"{name}.rs", folder / name / "mod.rs")
            if child.exists()
        }
        self.scope |= self.children
        uses = [
            (not public, *leaf)
            for public, tree in USE.findall(code)
            for leaf in leaves(tree)
        ]
        self.imports = {name: path for _, name, path in uses if name != "*"}
        self.globs = [path[:-1] for _, name, path in uses if name == "*"]
        body = re.sub(r"\bmod \w+;", "", USE.sub("", code))
        kinds = "struct|enum|trait|type|const|static|fn|macro_rules!"
        self.items = set(
            re.findall(rf"^(?:\S.* )?(?:{kinds}) (\w+)", body, re.MULTILINE)
        )
        self.paths = {
            path for is_private, _, path in uses if is_private and path[-1] != "*"
        } | {
            tuple(path.split("::"))
            for path in re.findall(r"(?<![.:\w])\w+(?:::\w+)*", body)
        }

    def all(self) -> Iterator["Module"]:
        yield self
        for child in self.children.values():
            yield from child.all()

    def find(
        self, path: Name, seen: frozenset = frozenset()
    ) -> "tuple[Module, bool] | None":
        """The module that `path` is, with True, or else the one that defines it."""
        if not path or (self, path) in seen:
            return None if path else (self, True)
        seen |= {(self, path)}
        if path[0] in self.scope and (path[1:] or path[0] not in self.imports):
            inner = self.scope[path[0]]
            # What cannot be found there is made by a macro, unless it is from another crate.
            is_own = path[1:] and path[1] not in inner.imports
            return inner.find(path[1:], seen) or ((inner, False) if is_own else None)
        if path[0] in self.items:
            return self, False
        if path[0] in self.imports:
            imported = self.imports[path[0]]
            return (
                self.find(imported + path[1:], seen)
                if imported[0] in self.scope
                else None
            )
        sources = [
            self.find(glob, seen) for glob in self.globs if glob[0] in self.scope
        ]
        found = (
            source[0].find(path, seen) for source in sources if source and source[1]
        )
        return next(filter(None, found), None)


def circles(edges: dict[Module, dict[Module, set[str]]]) -> Iterator[str]:
    reach = {}
    for start in list(edges):
        reached: set[Module] = set()
        fresh = {start}
        while fresh := {to for module in fresh for to in edges[module]} - reached:
            reached |= fresh
        reach[start] = reached
    for source, reached in reach.items():
        for target, names in edges[source].items():
            if source in reach.get(target, ()):
                yield f"{source.file} -> {target.file}: {', '.join(sorted(names))}"


def check(root: Module) -> list[str]:
    files: dict = defaultdict(lambda: defaultdict(set))
    tops: dict = defaultdict(lambda: defaultdict(set))
    for module in root.all():
        for path in module.paths if module.file.name != "tests.rs" else ():
            target, is_module = module.find(path) or (module, True)
            if not is_module and target != module:
                files[module][target].add(path[-1])
                if target.top != module.top:
                    tops[module.top][target.top].add(path[-1])
    return sorted({*circles(files), *circles(tops)})


roots = [file for folder in sys.argv[1:] for file in Path(folder).rglob("*.rs")]
found = [
    c
    for f in sorted(roots)
    if f.name in ("lib.rs", "main.rs")
    for c in check(Module(f))
]
sys.exit("\n".join(found) or None)

"""Fails if sibling modules of a crate import each other, directly or through other siblings.

A folder counts as one module among its siblings. A name that is imported through a re-export
counts against the module that defines it.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]

USE = re.compile(r"^\s*(?:pub\S* )?use ([^;]+);", re.MULTILINE)
INLINE_PATH = re.compile(r"\b(?:crate|super)(?:::\w+)+")


def expand(tree: str) -> Iterator[Module]:
    """Turns `a::{b, c::{d}}` into its paths."""
    prefixes: list[Module] = [()]
    path: Module = ()
    for token in re.findall(r"\w+|[{},]", re.sub(r"\bas\s+\w+", "", tree) + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
        elif token not in "},":
            path += (token,)
            continue
        elif path:
            yield prefixes[-1] + path
        if token == "}":
            prefixes.pop()
        path = ()


class Crate:
    def __init__(self, source: Path) -> None:
        self.code: dict[Module, str] = {}
        for file in source.rglob("*.rs"):
            module = file.relative_to(source).with_suffix("").parts
            if module[-1] in ("mod", "lib", "main"):
                module = module[:-1]
            self.code[module] = re.sub(r"//.*", "", file.read_text())
        self.imports = {module: list(self.read_imports(module)) for module in self.code}

    def read_imports(self, module: Module) -> Iterator[Module]:
        """Yields absolute paths, and skips those of other crates."""
        code = self.code[module]
        for tree in USE.findall(code) + INLINE_PATH.findall(USE.sub("", code)):
            for path in expand(tree):
                if path[0] == "crate":
                    yield path[1:]
                elif path[0] in ("self", "super") or (*module, path[0]) in self.code:
                    base = module[: len(module) - path.count("super")]
                    yield base + tuple(p for p in path if p not in ("self", "super"))

    def defining_module(self, path: Module) -> Module:
        length = max(n for n in range(len(path) + 1) if path[:n] in self.code)
        for imported in self.imports[path[:length]]:
            if imported[-1:] == path[length : length + 1] and imported != path:
                return self.defining_module(imported)
        return path[:length]

    def find_cycle(self) -> list[Module]:
        graph = graphlib.TopologicalSorter[Module]()
        for module, paths in self.imports.items():
            for target in map(self.defining_module, paths):
                fork = next(
                    (n for n, (a, b) in enumerate(zip(module, target), 1) if a != b), 0
                )
                if fork:
                    graph.add(module[:fork], target[:fork])
        try:
            graph.prepare()
        except graphlib.CycleError as error:
            return list(reversed(error.args[1]))
        return []


def main() -> int:
    has_cycle = False
    for source in sorted(Path("crates").glob("*/src")):
        if cycle := Crate(source).find_cycle():
            has_cycle = True
            print(f"{source}: {' imports '.join('::'.join(m) for m in cycle)}")
    return has_cycle


if __name__ == "__main__":
    sys.exit(main())

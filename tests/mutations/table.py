"""Reads the table of mutations, and applies one to the text of the library's sources."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
SHIM = HERE.parents[1] / "shim"


class TableError(Exception):
    pass


@dataclass
class Edit:
    file: str
    function: str
    old: str
    new: str = ""

    def scope_in(self, text: str) -> tuple[int, int]:
        if not self.function:
            return 0, len(text)
        definition = rf"^\w[^\n;]*\b{self.function}\([^;{{]*\)\n{{$.*?^}}$"
        found = re.search(definition, text, re.MULTILINE | re.DOTALL)
        if not found:
            raise TableError(f"{self.file} has no function {self.function}")
        return found.span()

    def apply(self, text: str) -> str:
        start, end = self.scope_in(text)
        pattern = re.compile(r"\s+".join(map(re.escape, self.old.split())))
        found = list(pattern.finditer(text, start, end))
        if len(found) != 1:
            raise TableError(f"{self.file} {self.function} has `{self.old}` {len(found)} times")
        return text[: found[0].start()] + self.new + text[found[0].end() :]


@dataclass
class Mutation:
    title: str
    place: str
    edits: list[Edit] = field(default_factory=list)
    test: str = ""
    way: str = ""

    def __str__(self) -> str:
        return f"{self.place}: {self.title}"

    def sources(self) -> dict[str, str]:
        """The new text of each file that it changes."""
        texts: dict[str, str] = {}
        for edit in self.edits:
            if not (SHIM / edit.file).is_file():
                raise TableError(f"there is no file shim/{edit.file}")
            texts[edit.file] = edit.apply(texts.get(edit.file) or (SHIM / edit.file).read_text())
        return texts


def read_file(path: Path) -> list[Mutation]:
    mutations: list[Mutation] = []
    file = function = ""
    for number, line in enumerate(path.read_text().splitlines(), 1):
        place = f"{path.name}:{number}"
        word, _, rest = line.strip().partition(" ")
        if not word or word.startswith("#"):
            continue
        if not line[0].isspace():
            mutations.append(Mutation(line, place))
            file = ""
        elif word == "in" and mutations:
            file, _, function = rest.partition(" ")
        elif word == "-" and file:
            mutations[-1].edits.append(Edit(file, function, rest))
        elif word == "+" and file and mutations[-1].edits:
            mutations[-1].edits[-1].new = rest
        elif word == "fails" and file:
            mutations[-1].test, _, way = rest.partition(" ")
            mutations[-1].way = way or "auto"
        else:
            raise TableError(f"{place}: cannot read `{line.strip()}`")
    for mutation in mutations:
        if not mutation.edits or not mutation.test:
            raise TableError(f"{mutation}: it needs a `-` line and a `fails` line")
    return mutations


def read() -> list[Mutation]:
    return [mutation for path in sorted(HERE.glob("table/*.txt")) for mutation in read_file(path)]

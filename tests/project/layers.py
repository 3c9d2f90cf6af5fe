"""Checks how the code is arranged: layers.py [ROOT]. It reads the sources, and the built objects.

- A folder uses only what its row in LAYERS names, whether by an include or by a linked symbol.
- There is no cycle between folders, or between modules. A module is x.c and x.h.
- No folder of the library has more than MOST_FILES files.
- A function that may drop its caller's lock says so in its name, as shim/state/state.h describes.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

# What a folder may use besides itself and the system: folders, or single headers. Lowest first.
# A folder knows CUDA only if its row has cuda.h or a folder that knows it.
LOW = "base/ observe/ pool/ linker/ driver/ cuda.h"
SERVICES = "state/ diagnostics/ sync/ streams/ movable/ compact/ copy/ cache/ waits/ debug/"
DRIVERLESS = "base/ observe/ pool/"  # the command links these too
LAYERS = {
    "include": "",
    "shim/base": "",
    "shim/observe": "base/",
    "shim/pool": "base/ observe/",
    "shim/linker": "base/",
    "shim/driver": "base/ linker/ cuda.h",
    "shim/state": LOW,
    "shim/diagnostics": f"{LOW} state/",
    "shim/sync": f"{LOW} state/ diagnostics/",
    "shim/streams": f"{LOW} state/ diagnostics/ sync/",
    "shim/movable": f"{LOW} state/ diagnostics/ sync/",
    "shim/compact": f"{LOW} state/ diagnostics/ sync/ movable/",
    "shim/copy": f"{LOW} state/ diagnostics/ sync/",
    "shim/cache": f"{LOW} state/ diagnostics/ sync/ streams/ movable/ compact/ copy/",
    "shim/waits": f"{LOW} state/ diagnostics/ sync/ movable/ cache/",
    "shim/debug": f"{LOW} state/ diagnostics/ sync/",
    "shim/memory": f"{LOW} {SERVICES} cupool.h",
    "shim/sleep": f"{LOW} {SERVICES} memory/",
    "shim/lifecycle": f"{LOW} {SERVICES} memory/ sleep/",
    "shim/hooks": f"{LOW} {SERVICES} memory/ sleep/ lifecycle/ cupool.h",
    "cli/common": "base/ observe/",
    "cli/sites": "common/",
    "cli/compare": "common/",
    "cli/spending": "base/ observe/ common/",
    "cli/top": "base/ observe/ common/",
    "cli/profile": "common/ sites/",
    "cli/gate": "base/ observe/ common/ sites/ profile/",
    "cli/trace": f"{DRIVERLESS} common/",
    "cli/replay": f"{DRIVERLESS} waits/decision.h common/ trace/",
    "cli/report": f"{DRIVERLESS} common/ sites/ spending/ trace/ replay/",
    "cli/diff": f"{DRIVERLESS} common/ sites/ spending/ profile/ gate/ trace/ replay/ report/",
    "cli": f"{DRIVERLESS} cuda.h common/ sites/ compare/ top/ profile/ gate/ trace/ replay/ "
    "spending/ report/ diff/",
}
TOPS = ("shim", "cli", "include")
MOST_FILES = 40
MOST_CYCLES_SHOWN = 3  # one stray use can close hundreds
INTERPOSED = (
    "dlopen",
    "dlsym",
    "dlvsym",
    "__gmon_start__",
)  # the hooks define these, but a caller means glibc's

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])(.*)[>"]')
COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"', re.S)
FUNCTION = re.compile(r"^(\w[^;{}#]*)\n\{$(.*?)^\}", re.M | re.S)
ATTRIBUTE = re.compile(r"__attribute__\(\(.*?\)\)+")
TAKES_LOCK = re.compile(r"\b(\w+_lock|state_lock_at_exit|lock_take|lock_try)\(")
DROPS_LOCK = re.compile(
    r"\b(UNLOCKED|UNLOCKED_UNTIL|lock_release|(?!pthread_)\w+_unlock(?:ing)?)\("
)


class Use(NamedTuple):
    user: Path
    used: Path  # both relative to the root; a header from outside keeps its bare name
    how: str

    def __str__(self) -> str:
        return f"{self.user} {self.how}"


def includes_in(root: Path, file: Path) -> Iterator[Use]:
    """Angle brackets do not make one of our headers, or CUDA's, the system's."""
    for found in filter(None, map(INCLUDE.match, (root / file).read_text().splitlines())):
        quote, header = found.groups()
        ours = [Path(top, header) for top in TOPS if (root / top / header).exists()]
        if ours or quote == '"' or header.startswith("cuda"):
            yield Use(file, ours[0] if ours else Path(header), f"includes {header}")


def objects_of(root: Path) -> dict[Path, Path]:
    """The object that each source has in the library or the command, not in a test's build."""
    commands = root / "build/compile_commands.json"
    objects = {}
    for entry in json.loads(commands.read_text()) if commands.exists() else []:
        source, output = (Path(entry["directory"], entry[key]) for key in ("file", "output"))
        if Path(entry["output"]).parts[0] in TOPS and output.exists():
            objects[Path(os.path.relpath(source.resolve(), root))] = output
    return objects


def links_between(objects: dict[Path, Path]) -> Iterator[Use]:
    """Within one program. These show the calls that no include does."""
    definers, needs = {}, []
    for source, output in objects.items():
        symbols = subprocess.check_output(["nm", "-gP", output], text=True)
        for name, kind, *_ in map(str.split, symbols.splitlines()):
            if kind in "Uvw":
                needs.append((source, name))
            else:
                definers[name] = source
    for source, name in needs:
        if name in definers and name not in INTERPOSED:
            yield Use(source, definers[name], f"links to {name} in {definers[name]}")


def is_allowed(use: Use) -> bool:
    if ".." in use.used.parts:
        return False
    name = Path(*use.used.parts[1:]) if use.used.parts[0] in TOPS else use.used
    allowed = LAYERS[str(use.user.parent)].split()
    return (
        use.used.parent == use.user.parent or str(name) in allowed or f"{name.parent}/" in allowed
    )


def cycles_in(uses: list[Use], part_of: Callable[[Path], Path]) -> Iterator[list[Use]]:
    """One for each use that closes a cycle in a depth-first walk."""
    edges: dict[Path, dict[Path, Use]] = defaultdict(dict)
    for use in uses:
        if part_of(use.user) != part_of(use.used):
            edges[part_of(use.user)].setdefault(part_of(use.used), use)
    done = set()

    def walk(part: Path, path: list[Use]) -> Iterator[list[Use]]:
        passed = [part_of(use.user) for use in path]
        if part in passed:
            yield path[passed.index(part) :]
        elif part not in done:
            for target, use in edges[part].items():
                yield from walk(target, [*path, use])
            done.add(part)

    for part in list(edges):
        yield from walk(part, [])


def without_locked_statements(body: str) -> str:
    """Inside LOCKED(...) the lock is the function's own."""
    while found := re.search(r"\bLOCKED\(", body):
        end, depth = found.end(), 1
        while depth:
            depth += {"(": 1, ")": -1}.get(body[end], 0)
            end += 1
        body = body[: found.start()] + body[end:]
    return body


def hidden_unlocks_in(root: Path, file: Path) -> Iterator[str]:
    """The lock is the caller's if it is dropped in a statement before any that takes it."""
    for head, body in FUNCTION.findall(COMMENT_OR_STRING.sub("", (root / file).read_text())):
        name = re.findall(r"\w+", ATTRIBUTE.sub("", head).partition("(")[0])[-1]
        for statement in without_locked_statements(body).split(";"):
            if TAKES_LOCK.search(statement) or name.endswith(("_unlocking", "_unlock")):
                break
            if drop := DROPS_LOCK.search(statement):
                yield (
                    f"{file}: {name}() may drop its caller's lock, by {drop[1]}(); "
                    "end its name in _unlocking or _unlock"
                )
                break


def faults_in_folders(files: list[Path]) -> Iterator[str]:
    folders = [file.parent for file in files]
    for folder in sorted(set(folders)):
        if str(folder) not in LAYERS:
            yield f"{folder} has no place among the layers in {Path(__file__).name}"
        if folder.parts[0] == "shim" and folders.count(folder) > MOST_FILES:
            yield f"{folder} has more than {MOST_FILES} files"


def faults_in_uses(uses: list[Use]) -> Iterator[str]:
    for use in uses:
        folder = str(use.user.parent)
        if folder in LAYERS and not is_allowed(use):
            yield f"{use}, which points up; {folder} may use {LAYERS[folder] or 'nothing else'}"
    for parts, cycles in (
        ("folders", cycles_in(uses, lambda file: file.parent)),
        ("modules", cycles_in(uses, lambda file: file.with_suffix(""))),
    ):
        for cycle in sorted(cycles, key=len)[:MOST_CYCLES_SHOWN]:
            yield "\n    ".join([f"a cycle of {parts}:", *map(str, cycle)])


def faults_in(root: Path) -> Iterator[str]:
    files = sorted(file.relative_to(root) for top in TOPS for file in (root / top).rglob("*.[chS]"))
    if not files:
        yield f"{root} has no sources"
    yield from faults_in_folders(files)

    objects = objects_of(root)
    unbuilt = [file for file in files if file.suffix != ".h" and file not in objects]
    if unbuilt:
        yield f"{unbuilt[0]} has no object in {root / 'build'}; run scripts/build"
    uses = [use for file in files for use in includes_in(root, file)]
    for top in TOPS:
        uses += links_between({file: objects[file] for file in objects if file.parts[0] == top})
    yield from faults_in_uses(uses)

    for file in files:
        if file.parts[0] == "shim":
            yield from hidden_unlocks_in(root, file)


def main(folder: str = str(Path(__file__).resolve().parents[2])) -> int:
    faults = list(faults_in(Path(folder).resolve()))
    for fault in faults:
        print(fault)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

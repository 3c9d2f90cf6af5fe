"""Runs the command's tests on the simulator: run.py BUILD DRIVER_HEADERS [NAME...], or --list."""

from __future__ import annotations

import inspect
import sys
import tempfile
from pathlib import Path

import accidents
import comparing
import formats
import guarding
import jobs
import regressions
import running
import watching
from harness import Bench, Skip

TESTS = {
    name: test
    for module in (accidents, comparing, formats, guarding, jobs, regressions, running, watching)
    for name, test in inspect.getmembers(module, inspect.isfunction)
    if test.__module__ == module.__name__ and not name.startswith("_")
}


def main(build: str, driver_headers: str, *names: str) -> int:
    for name in names or TESTS:
        with tempfile.TemporaryDirectory() as folder:
            try:
                TESTS[name](Bench(Path(build).resolve(), Path(folder).resolve(), driver_headers))
            except Skip as reason:
                print(f"skip: {reason}")
                return 77
    return 0


if __name__ == "__main__":
    if sys.argv[1:] == ["--list"]:
        print("\n".join(TESTS))
    else:
        sys.exit(main(*sys.argv[1:]))

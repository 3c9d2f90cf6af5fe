"""The command line of a folder's run.py: BUILD DRIVER_HEADERS [NAME...], or --list."""

from __future__ import annotations

import inspect
import sys
import tempfile
from pathlib import Path
from types import ModuleType

from harness import Bench, Skip


def main(*modules: ModuleType) -> int:
    """Each public function of the modules is a test."""
    tests = {
        name: test
        for module in modules
        for name, test in inspect.getmembers(module, inspect.isfunction)
        if test.__module__ == module.__name__ and not name.startswith("_")
    }
    if sys.argv[1:] == ["--list"]:
        print("\n".join(tests))
        return 0
    build, driver_headers, *names = sys.argv[1:]
    for name in names or tests:
        with tempfile.TemporaryDirectory() as folder:
            try:
                tests[name](Bench(Path(build).resolve(), Path(folder).resolve(), driver_headers))
            except Skip as reason:
                print(f"skip: {reason}")
                return 77
    return 0

"""Tries the pytest plug-in on a real GPU, in about two minutes.

    python3 tests/python/plugin/on_gpu.py BUILD [SUITE...]

BUILD is build/, or a folder from scripts/pack-bench. The suites are pytorch and cupy; ctypes runs
on the simulator too. A machine that lacks pytest or pytest-xdist needs a copy of .deps/pytest, from
scripts/fetch-pytest. Each suite's baseline is made once. Then ten unchanged runs must pass, and a
growth of 20% must fail its test alone and name the line, in several orders and under xdist.
"""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
SUITES = ("pytorch", "cupy", "ctypes")
UNCHANGED_RUNS = 10
CONFTEST = """
import os, random

def pytest_collection_modifyitems(items):
    order = os.environ["ORDER"]
    if order == "reversed":
        items.reverse()
    elif order != "written":
        random.Random(order).shuffle(items)
"""


class Trial:
    def __init__(self, build: Path, folder: Path, seconds: float) -> None:
        self.folder = folder
        self.deadline = time.monotonic() + seconds
        self.results: list[tuple[bool, str]] = []
        shutil.copytree(HERE / "suites", folder / "suites", ignore=shutil.ignore_patterns("fake_*"))
        (folder / "conftest.py").write_text(CONFTEST)
        # The package finds the library and the command beside its folder, as in a build.
        packages = folder / "build/site-packages"
        packages.mkdir(parents=True)
        shutil.copy(HERE / "suites/fake_gpu.py", packages)
        (packages / "cupool").symlink_to(ROOT / "python/cupool")
        (folder / "build/cli").symlink_to(build / "cli")
        (folder / "build/shim").mkdir()
        (folder / "build/shim/libcupool.so.0").symlink_to(build / "shim/libcupool.so")
        path = [str(packages), *filter(None, [os.environ.get("PYTHONPATH")])]
        if not (importlib.util.find_spec("pytest") and importlib.util.find_spec("xdist")):
            path += map(str, ROOT.glob(".deps/pytest/lib/python*/site-packages"))
        self.env = os.environ | {
            "PYTHONPATH": ":".join(path),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "COLUMNS": "200",
        }

    def pytest(self, suite: str, order: str, mib: int, *words: str) -> tuple[int | None, str]:
        command = [sys.executable, "-m", "pytest", "-pcupool.pytest_plugin", "-pxdist", "-v"]
        command += [f"--cupool-baseline={suite}.json", "--cupool-strict", "--cupool-leaks"]
        with subprocess.Popen(
            [*command, *words, f"suites/on_{suite}.py"],
            cwd=self.folder,
            env=self.env | {"ORDER": order, "EXTRA_MIB": str(mib)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        ) as process:
            try:
                output = process.communicate(timeout=max(0, self.deadline - time.monotonic()))[0]
            except subprocess.TimeoutExpired:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                return None, f"{process.communicate()[0]}\nout of time"
        return process.returncode, output

    def note(self, good: bool, title: str, output: str, *, shows: bool = False) -> bool:
        if shows or not good:
            print(f"== {title}\n{output[-5000:]}", flush=True)
        self.results.append((good, title))
        return good

    def update(self, suite: str) -> bool:
        status, output = self.pytest(suite, "written", 10, "--cupool-update")
        path = self.folder / f"{suite}.json"
        tests = json.loads(path.read_text())["tests"] if path.exists() else {}
        # A framework that is still on its own pool would leave some test at zero.
        good = status == 0 and all(test["peak_bytes"] for test in tests.values())
        self.note(good, f"{suite}: update", output, shows=True)
        return bool(tests)

    def unchanged(self, suite: str, order: str, *words: str) -> None:
        status, output = self.pytest(suite, order, 10, *words)
        good = status == 0 and "lower than in the baseline" not in output
        self.note(good, " ".join([f"{suite}: unchanged, order {order}", *words]), output)

    def planted(self, suite: str, order: str, *words: str) -> None:
        status, output = self.pytest(suite, order, 20, *words)
        file = f"suites/on_{suite}.py"
        lines = (self.folder / file).read_text().splitlines()
        (line,) = (number for number, text in enumerate(lines, 1) if text.endswith("# planted"))
        texts = ("= 1 failed, ", f"FAILED {file}::test_planted", f"(+20.0%), most at {file}:{line}")
        good = status == 1 and all(text in output for text in texts)
        self.note(good, " ".join([f"{suite}: planted, order {order}", *words]), output)


def try_suites(build: Path, suites: list[str], seconds: float) -> list[tuple[bool, str]]:
    lanes = max(2, len(os.sched_getaffinity(0)) * 3 // 4)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(lanes) as threads:
        trial = Trial(build, Path(folder), seconds)
        runs = []
        for suite, has_baseline in zip(suites, threads.map(trial.update, suites)):
            if has_baseline:
                for how in (["written"], ["reversed"], ["1", "-n2"]):
                    runs.append(threads.submit(trial.planted, suite, *how))
                hows = [["reversed"], ["1", "-n2"], *([str(n)] for n in range(2, UNCHANGED_RUNS))]
                runs += (threads.submit(trial.unchanged, suite, *how) for how in hows)
        for run in runs:
            run.result()
    return sorted(trial.results, key=lambda result: result[1])


def main(words: list[str]) -> int:
    if not words or set(words[1:]) - set(SUITES):
        sys.exit(__doc__)
    results = try_suites(Path(words[0]).resolve(), words[1:] or ["pytorch", "cupy"], seconds=300)
    for good, title in results:
        print("ok    " if good else "FAILED", title)
    return not all(good for good, _ in results)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

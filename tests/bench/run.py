"""Times programs on a GPU, bare and preloaded by turns, with cupool's default settings.

Exits with 1 if a program fails, a checksum differs or a target is missed.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

RESULT = re.compile(r"^(\w+) ([\d.]+) (ms|us)/step(?: checksum (\S+))?$", re.MULTILINE)
WAYS = ("bare", "cupool")
MOST_US_A_PAIR = 1.0
LEAST_SPEED_UP = {
    "thrust_pipeline": 3.0,
    "cupy_stencil": 4.0,
    "resnet": 1.8,
    "transformer": 1.8,
    "camera_threads_pinned": 10.0,
    "malloc_async_4MiB": 10.0,
}
NOT_SLOWER = ("camera_threads", "numba_arrays", "jax_eager")
COMPILED = {
    "pairs": ["pairs"],
    "thrust_pipeline": ["thrust_pipeline"],
    "camera_threads": ["camera_threads"],
    "camera_threads_pinned": ["camera_threads", "pinned"],
}
MODULE_FOR = {
    "cupy_stencil": "cupy",
    "resnet": "torchvision",
    "transformer": "torch",
    "numba_arrays": "numba",
    "jax_eager": "jax",
}


class Failure(Exception):
    pass


@dataclass
class Row:
    name: str
    unit: str
    times: dict[str, list[float]] = field(default_factory=dict)
    checksums: list[str] = field(default_factory=list)
    statistics: dict[str, Any] = field(default_factory=dict)

    def median(self, way: str) -> float:
        return statistics.median(self.times[way])

    def speed_up(self) -> float:
        return self.median("bare") / self.median("cupool")

    def target(self) -> tuple[str, bool]:
        if self.name in NOT_SLOWER:
            # Equal speeds put either median first by chance, so slower means beyond the spread.
            return "not slower", min(self.times["cupool"]) <= max(self.times["bare"])
        if self.name in LEAST_SPEED_UP:
            least = LEAST_SPEED_UP[self.name]
            return f"at least {least:g}x", self.speed_up() >= least
        if re.match(r"malloc_\d", self.name):
            return f"at most {MOST_US_A_PAIR:g} us", self.median("cupool") <= MOST_US_A_PAIR
        return "", True

    def agrees(self) -> bool:
        return len(set(self.checksums)) <= 1

    def line(self) -> str:
        cells = [self.name]
        for way in WAYS:
            spread = f"({min(self.times[way]):.4g} to {max(self.times[way]):.4g})"
            cells.append(f"{self.median(way):.4g} {self.unit} {spread}")
        text, met = self.target()
        checksum = ("same" if self.agrees() else "DIFFERS") if self.checksums else ""
        cells += [f"{self.speed_up():.2f}x", text + ("" if met else ": MISSED"), checksum]
        return "| " + " | ".join(cells) + " |"


def command_for(workload: str, build: Path) -> list[str] | str:
    """The command, or the reason why this machine cannot run it."""
    if workload in COMPILED:
        program = build / "tests/bench" / COMPILED[workload][0]
        return [str(program), *COMPILED[workload][1:]] if program.exists() else "there is no nvcc"
    if not importlib.util.find_spec(MODULE_FOR[workload]):
        return f"Python has no {MODULE_FOR[workload]}"
    return [sys.executable, str(Path(__file__).with_name("frameworks.py")), workload]


def run_once(command: list[str], library: Path | None) -> tuple[str, dict[str, Any]]:
    ours = ("CUPOOL_", "LD_PRELOAD")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    with tempfile.TemporaryDirectory() as folder:
        stats = Path(folder) / "stats.json"
        if library:
            environment |= {"LD_PRELOAD": str(library), "CUPOOL_STATS": str(stats)}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode or not RESULT.search(done.stdout):
            raise Failure(f"exit status {done.returncode}\n{done.stderr[-2000:]}")
        counters = json.loads(stats.read_text()) if stats.exists() else {}
    if library and not counters.get("allocs"):
        raise Failure(f"cupool saw no allocation\n{done.stderr[-2000:]}")
    return done.stdout, counters


def measure(workload: str, command: list[str], build: Path, rounds: int) -> list[Row]:
    rows: dict[str, Row] = {}
    for turn in range(rounds):
        for way in reversed(WAYS) if turn % 2 else WAYS:
            library = build / "shim/libcupool.so" if way == "cupool" else None
            output, counters = run_once(command, library)
            results = RESULT.findall(output)
            for name, time, unit, checksum in results:
                row = rows.setdefault(name, Row(name if len(results) > 1 else workload, unit))
                row.times.setdefault(way, []).append(float(time))
                row.checksums += [checksum] if checksum else []
                row.statistics = counters or row.statistics
    return list(rows.values())


def hardware() -> str:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    gpus = subprocess.check_output(query, text=True) if shutil.which(query[0]) else "unknown GPU"
    return "; ".join([*gpus.splitlines(), cpu[1] if cpu else "unknown CPU"])


def parse_arguments() -> argparse.Namespace:
    known = [*COMPILED, *MODULE_FOR]
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("workloads", nargs="*", default=known, help=f"of: {', '.join(known)}")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each way (default 3)")
    parser.add_argument("--json", type=argparse.FileType("a"), help="write all figures here too")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    for workload in set(options.workloads) - set(known):
        parser.error(f"there is no workload {workload!r}; try one of {', '.join(known)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def main() -> int:
    options = parse_arguments()
    print(f"{hardware()}\nMedian (lowest to highest) of {options.rounds} runs, for one step.\n")
    print("| Work | Bare | cupool | Speed-up | Target | Checksum |\n" + "| --- " * 6 + "|")
    rows: list[Row] = []
    failed = False
    for workload in options.workloads:
        command = command_for(workload, options.build)
        if isinstance(command, str):
            print(f"{workload} is skipped: {command}", file=sys.stderr)
            continue
        try:
            measured = measure(workload, command, options.build, options.rounds)
        except Failure as failure:
            print(f"{workload} failed: {failure}", file=sys.stderr)
            failed = True
            continue
        print("\n".join(row.line() for row in measured), flush=True)
        rows += measured
    if options.json:
        if options.json.seekable():
            options.json.truncate(0)
        json.dump({"hardware": hardware(), "rows": list(map(asdict, rows))}, options.json, indent=1)
    return int(failed or not rows or not all(row.agrees() and row.target()[1] for row in rows))


if __name__ == "__main__":
    sys.exit(main())

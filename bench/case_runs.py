"""Runs a case in each of its ways, and notes what the program prints."""

from __future__ import annotations

import contextlib
import importlib.util
import math
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.cases import Case
from bench.results import Result
from bench.turns import Entry, Failure, environment_for, read_stats
from bench.workloads import Way, python_path

EXIT_SKIP = 77


@dataclass
class Outcome:
    """What one way's process left."""

    lines: list[str] = field(default_factory=list)
    stats: dict[str, Any] = field(default_factory=dict)
    skipped: bool = False
    failure: str = ""


def entry_for(case: Case, way: Way, build: Path) -> Entry | str:
    """How to start the way, or why this machine cannot."""
    settings = (case.settings if way.preloaded else {}) | way.settings
    if case.needs_torch:
        if not importlib.util.find_spec("torch"):
            return "Python has no torch"
        command = [sys.executable, "-m", "bench.gpu.torch_cases"]
        settings = settings | python_path()
    else:
        command = [str(build / "bench" / case.program)]
        if not Path(command[0]).exists():
            return "its program is not built"
    return Entry(way.name, [*command, case.name, *case.arguments], way.library_in(build), settings)


def execute(entry: Entry, stats: Path, output: Path, timeout: float) -> int:
    """Also ends the processes that the program has started, which would keep the GPU's memory."""
    with output.open("w") as file:
        process = subprocess.Popen(
            entry.command,
            env=environment_for(entry, stats),
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    try:
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        raise Failure(f"timed out after {timeout:g} s") from None
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        # A process that is stuck inside the driver outlives even a kill.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(5)


def run(entry: Entry, timeout: float) -> Outcome:
    outcome = Outcome()
    with tempfile.TemporaryDirectory() as folder:
        stats, output = Path(folder, "stats.json"), Path(folder, "output")
        try:
            status = execute(entry, stats, output, timeout)
            if status == EXIT_SKIP:
                outcome.skipped = True
            elif status:
                outcome.failure = f"exit status {status}"
            elif entry.library:
                outcome.stats = read_stats(stats)
        except (Failure, OSError) as failure:
            outcome.failure = str(failure)
        outcome.lines = output.read_text(errors="replace").splitlines()
    return outcome


def note_figures(result: Result, way: str, lines: list[str]) -> None:
    for words in map(str.split, lines):
        if len(words) == 3 and words[0] in ("@figure", "@bare"):
            with contextlib.suppress(ValueError):  # the figure's absence is reported
                if math.isfinite(value := float(words[2])):
                    result.note_measure(words[1], way if words[0] == "@figure" else "bare", value)


def note(result: Result, case: Case, way: str, outcome: Outcome) -> None:
    said = "\n".join(line for line in outcome.lines if line and line[0] != "@")[-1500:]
    if outcome.skipped:
        result.skipped[way] = said.removeprefix("skip: ")
        return
    note_figures(result, way, outcome.lines)
    if outcome.stats:
        result.stats[way] = outcome.stats
    failure = outcome.failure
    for measure in () if failure else case.measures:
        name = measure.name
        if measure.is_statistic:
            result.note_measure(name, way, outcome.stats.get(name, 0))
        elif way not in result.measures.get(name, {}) and not (measure.is_ours and way == "bare"):
            failure = f"it printed no figure {name!r}"
    if failure:
        result.failed[way] = f"{failure}\n{said}".strip()


def checksum_in(outcome: Outcome) -> str:
    lines = (line for line in outcome.lines if line.startswith("@checksum "))
    return next(lines, "-").removeprefix("@checksum ")


def measure(result: Result, case: Case, ways: list[Way], build: Path, timeout: float) -> None:
    entries = []
    for way in ways:
        entry = entry_for(case, way, build)
        if isinstance(entry, str):
            result.skipped[way.name] = entry
        elif entry.library or case.runs_bare:
            entries.append(entry)
    timeouts = [timeout * case.timeouts] * len(entries)
    with ThreadPoolExecutor() as threads:
        outcomes = list((threads.map if case.at_once else map)(run, entries, timeouts))
    checksums = {}
    for entry, outcome in zip(entries, outcomes):
        note(result, case, entry.way, outcome)
        if entry.way not in result.failed | result.skipped:
            checksums[entry.way] = checksum_in(outcome)
    if len(checksums) > 1:
        result.note_checksums(case.name, checksums)

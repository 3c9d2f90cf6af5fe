#!/usr/bin/env python3
"""Runs one test of the manifest in each of its ways, and holds cupool's runs to the bare one."""

from __future__ import annotations

import argparse
import contextlib
import difflib
import importlib.util
import json
import operator
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cases.case import BARE, LINKED, OPENED, PRELOADED, Case
from cases.manifest import CASES
from trace_check import unlike_the_run

EXIT_SKIP = 77
# On the simulator, auto runs again for each seed, with the queued work in a random order.
SHUFFLED = "shuffled"
# A test that cannot be shuffled runs auto again in order. These ways have assertions and a trace.
TRACED = "traced"
CHECKED = (SHUFFLED, TRACED, "wait", "defer", *OPENED)
SEEDS = os.environ.get("TEST_SEEDS", "").split() or ["1"]
COMPARISONS = {"==": operator.eq, ">=": operator.ge, "<=": operator.le}
UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
OURS = ("CUPOOL_", "SIMCUDA_", "LD_PRELOAD", "RANK")


class Failure(Exception):
    pass


class Skip(Exception):
    pass


@dataclass(frozen=True)
class Run:
    """One way of running a case."""

    case: Case
    build: Path
    driver: str
    way: str
    emulator: str = ""
    seed: str = ""

    def __str__(self) -> str:
        return f"{self.way} with seed {self.seed}" if self.seed else self.way

    @property
    def mode(self) -> str:
        return "auto" if self.way in (SHUFFLED, TRACED, *LINKED, *OPENED) else self.way

    @property
    def is_checked(self) -> bool:
        return self.way in CHECKED

    @property
    def command(self) -> list[str]:
        program, *arguments = (self.built(word) for word in self.case.command)
        return [program + "-linked" * (self.way in LINKED), *arguments]

    def built(self, word: str) -> str:
        return (
            str(self.build / "tests/library/clients" / word[1:]) if word.startswith("@") else word
        )

    def library_path(self) -> str:
        simulators = self.build / "tests/sim"
        if self.driver == "sim" and self.case.uses_cuda:
            return str(simulators / self.case.old_driver)
        # Meson puts the folders of a test's dependencies on the path.
        inherited = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
        return ":".join(p for p in inherited if not Path(p).resolve().is_relative_to(simulators))

    def settings(self, folder: Path) -> dict[str, str]:
        shim = self.build / ("tests/checked" if self.is_checked else "shim")
        is_preloaded = self.way in (*PRELOADED, SHUFFLED, TRACED)
        cupool = [str(shim / "libcupool.so")] * is_preloaded
        other = self.build / ("shim" if self.is_checked else "tests/checked") / "libcupool.so"
        ours = {"cupool": cupool, "cupool's copy": [str(other)] * is_preloaded}
        preload = [
            path for word in self.case.preload for path in ours.get(word, [self.built(word)])
        ]
        folders = filter(None, (self.library_path(), str(shim) * self.case.uses_api))
        settings = {"LD_LIBRARY_PATH": ":".join(folders), "LD_PRELOAD": ":".join(preload)}
        if self.way in OPENED:
            settings["CLIENT_OPENS_CUPOOL"] = "1"
        if self.way != "bare":
            settings |= {"CUPOOL_FREE": self.mode, "CUPOOL_STATS": "stats-%p.json"}
        if self.emulator:  # qemu takes a second for every 60 GiB that the simulator reserves
            settings |= {"SIMCUDA_MEMORY": "2G", "SIMCUDA_HOST_MEMORY": "1G"}
        if self.driver == "sim":
            settings |= {"SIMCUDA_MACHINE": str(folder / "machine"), **self.case.sim_env}
        if self.way == SHUFFLED:
            settings["SIMCUDA_SEED"] = self.seed
        own = {name: self.built(value) for name, value in self.case.env.items()}
        return settings | own | {"CLIENT_NAMES_DRIVER": "1"}


@dataclass(frozen=True)
class Outcome:
    pid: int
    status: int | None
    stdout: str
    stderr: str
    files: dict[str, str]


def execute(command: list[str], settings: dict[str, str], folder: Path, time_out_s: int) -> Outcome:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(OURS)}
    with subprocess.Popen(
        command,
        cwd=folder,
        env=inherited | settings,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=time_out_s)
            status = process.returncode
        except subprocess.TimeoutExpired:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            stdout, stderr = process.communicate()
            status = None
    files = {p.name: p.read_text("utf-8") for p in folder.iterdir() if p.name != "machine"}
    return Outcome(process.pid, status, stdout, stderr, files)


def emulate(
    emulator: str, command: list[str], settings: dict[str, str]
) -> tuple[list[str], dict[str, str]]:
    """The loader's variables are for the program alone: qemu's own loader would refuse them."""
    loader = {name: value for name, value in settings.items() if name.startswith("LD_")}
    flags = [word for name, value in loader.items() for word in ("-E", f"{name}={value}")]
    return [emulator, *flags, *command], {n: v for n, v in settings.items() if n not in loader}


def check_status(run: Run, outcome: Outcome) -> None:
    reason = re.search("^skip: (.*)", outcome.stdout, re.MULTILINE)
    if reason:
        raise Skip(reason[1])
    if outcome.status is None:
        raise Failure(f"still running after {run.case.time_out_s} s")
    if outcome.status != 0:
        raise Failure(f"exit status {outcome.status}")


def check_output(run: Run, outcome: Outcome) -> None:
    case = run.case
    if case.prints not in outcome.stdout:
        raise Failure(f"did not print {case.prints!r}")
    lines = outcome.stderr.splitlines()
    announcement = f"driver: {run.driver}"
    if case.uses_cuda and case.names_driver and case.sim and announcement not in lines:
        raise Failure(f"did not say {announcement!r}")
    allowed = [announcement] if case.sim else [case.may_warn]
    if run.way != "bare" or case.ways == BARE:
        allowed += [*case.warns, case.may_warn]
        for pattern in case.warns:
            if sum(bool(re.fullmatch(pattern, line)) for line in lines) != 1:
                raise Failure(f"did not print exactly one line like {pattern!r}")
    # This also catches the loader's warning about a preload that it could not load.
    for line in lines:
        if not any(re.fullmatch(pattern, line) for pattern in allowed):
            raise Failure(f"unexpected on standard error: {line!r}")


def check_expectations(stats: dict[str, Any], expectations: str) -> None:
    for expectation in expectations.split():
        parts = re.fullmatch(r"([\w.:]+)([=<>]=)(\d+)([KMG]?)", expectation)
        if not parts:
            raise Failure(f"cannot read the expectation {expectation!r}")
        value: Any = stats
        for key in parts[1].split("."):
            value = value[key]
        if isinstance(value, dict):
            value = sum(value.values())
        if not COMPARISONS[parts[2]](value, int(parts[3]) * UNITS[parts[4]]):
            raise Failure(f"expected {expectation}, but it is {value}")


def check_statistics(run: Run, outcome: Outcome) -> None:
    case = run.case
    writers = 0 if run.way == "bare" else case.writers
    if len(outcome.files) != writers:
        raise Failure(f"expected {writers} statistics files, found {sorted(outcome.files)}")
    if not writers:
        return
    for text in outcome.files.values() if "stale_records" not in case.expect else ():
        check_expectations(json.loads(text), "stale_records==0")
    name = case.stats_file.format(pid=outcome.pid, host=socket.gethostname())
    if name not in outcome.files:
        raise Failure(f"expected statistics in {name}, found {sorted(outcome.files)}")
    by_mode = {"auto": case.expect_in_auto, "wait": "fences==0"}.get(run.mode, "")
    clean = "" if "bad_frees" in case.expect else "bad_frees==0"
    # A program that calls the API fails by itself if cupool is not there.
    present = "" if case.uses_api or "allocs==0" in case.expect.split() else "allocs>=1"
    sized = "wrong_sizes==0" if case.uses_api and "wrong_sizes" not in case.expect else ""
    stats = {"staged": {"copies": 0, "bytes": 0}} | json.loads(outcome.files[name])
    check_expectations(stats, f"{present} {clean} {sized} {case.expect} {by_mode}")
    if case.scopes and sorted(stats["scopes"]) != sorted(case.scopes):
        raise Failure(f"expected the scopes {case.scopes!a}, found {list(stats['scopes'])!a}")


def check_same(case: Case, bare: str, preloaded: str) -> None:
    before, after = (re.sub(case.varies, "", text).splitlines() for text in (bare, preloaded))
    difference = list(difflib.unified_diff(before, after, "bare", "preloaded", n=0, lineterm=""))
    if difference:
        raise Failure("the output differs:\n" + "\n".join(difference[:40]))


def describe(command: list[str], settings: dict[str, str], outcome: Outcome) -> str:
    lines = [subprocess.list2cmdline([f"{k}={v}" for k, v in settings.items()] + command)]
    lines += [f"stdout: {line}" for line in outcome.stdout.splitlines()[-12:]]
    lines += [f"stderr: {line}" for line in outcome.stderr.splitlines()[-12:]]
    lines += [f"{name}: {''.join(text.split())}" for name, text in outcome.files.items()]
    return "\n".join(f"  {line}" for line in lines)


def has_real_gpu(run: Run) -> bool:
    probe = "import ctypes; driver = ctypes.CDLL('libcuda.so.1')"
    if not run.case.sim:  # cuInit is slow, and the other clients skip by themselves if it fails
        probe += "; exit(driver.cuInit(0) != 0)"
    settings = os.environ | {"LD_LIBRARY_PATH": run.library_path()}
    return not subprocess.run(
        [sys.executable, "-c", probe], env=settings, capture_output=True
    ).returncode


def check_can_run(run: Run, command: list[str], is_first: bool) -> None:
    if run.driver == "gpu" and is_first and not has_real_gpu(run):
        raise Skip("there is no GPU")
    for word, path in zip(run.case.command, command):
        if (word.startswith("@") or path == command[0]) and not shutil.which(path):
            raise (Skip if run.case.optional else Failure)(f"there is no program {path}")
    for module in run.case.modules:
        if not importlib.util.find_spec(module):
            raise Skip(f"Python has no {module}")


def perform(run: Run, bare_output: str | None, is_first: bool) -> str:
    """Returns what the client printed."""
    command = run.command
    check_can_run(run, command, is_first)
    with tempfile.TemporaryDirectory(prefix="cupool-client-") as scratch:
        folder, traces = Path(scratch, "work"), Path(scratch)
        folder.mkdir()
        settings = run.settings(folder)
        traced = run.is_checked and not run.emulator and "CUPOOL_TRACE" not in settings
        if traced:
            settings["CUPOOL_TRACE"] = str(traces / "%p.trace")
        if run.emulator:
            command, settings = emulate(run.emulator, command, settings)
        outcome = execute(command, settings, folder, run.case.time_out_s)
        differences = list(unlike_the_run(run.build, traces, outcome.files)) if traced else []
    try:
        check_status(run, outcome)
        check_output(run, outcome)
        if bare_output is not None:
            check_same(run.case, bare_output, outcome.stdout)
        check_statistics(run, outcome)
        if differences:
            raise Failure("; ".join(differences))
    except Failure as failure:
        raise Failure(f"{failure}\n{describe(command, settings, outcome)}") from None
    return outcome.stdout


def ways_of(case: Case, driver: str) -> list[str]:
    if case.uses_api and driver == "gpu":
        # Starting a process is slow there, and being linked is the same as being preloaded.
        return [way for way in case.ways if way in ("bare", "auto", *OPENED)] or list(case.ways)
    ways = [way for way in case.ways if way != "defer" or (driver == "sim" and not case.needs_wait)]
    if driver == "sim" and "auto" in ways:
        ways.append(SHUFFLED if "wait" in ways else TRACED)
    return ways


def worth_sanitizing(ways: list[str]) -> list[str]:
    """A bare run has nothing of cupool's, and a linked one nothing that a preloaded one has not."""
    return [way for way in ways if way not in BARE + LINKED] or ways


def most_telling(ways: list[str]) -> list[str]:
    """For a quick run: bare, and one way in the default mode, with assertions if it has such."""
    if "auto" not in ways:
        return ways
    return [way for way in ways if way in (*BARE, SHUFFLED, TRACED, *OPENED)]


def run_case(case: Case, build: Path, driver: str, ways: list[str], emulator: str) -> int:
    bare_output = None
    status = 0
    runs = [
        Run(case, build, driver, way, emulator, seed)
        for way in ways
        for seed in (SEEDS if way == SHUFFLED else [""])
    ]
    for run in runs:
        try:
            output = perform(run, bare_output, run is runs[0])
        except Failure as failure:
            print(f"FAILED {case.name} ({driver}, {run}): {failure}")
            status = 1
            continue
        except Skip as reason:
            if run is not runs[0]:
                print(f"FAILED {case.name} ({driver}, {run}): only this way skips: {reason}")
                return 1
            print(f"skip: {reason}")
            return EXIT_SKIP
        print(f"passed: {run}")
        if run.way == "bare":
            bare_output = output
            print("".join(re.findall(".*unlike on the simulator\n", output)), end="")
    return status


def run_batch(build: Path, batch: str) -> int:
    """Of tests that differ only in their seed, one is enough."""
    index, count = map(int, batch.split("/"))
    cases = [c for c in CASES.values() if c.sim and not re.search("_seed_[2-9]$", c.name)]
    statuses = [
        run_case(case, build, "sim", most_telling(ways_of(case, "sim")), "")
        for case in cases[index::count]
    ]
    return int(1 in statuses)


def check_coverage(build: Path) -> int:
    used = {case.command[:2] for case in CASES.values()}
    unused = [
        name
        for program in ("scenarios", "loader", "../api/scenarios", "../api/driverless")
        for name in subprocess.check_output(
            [build / "tests/library/clients" / program],
            env={"LD_LIBRARY_PATH": str(build / "tests/sim")},
            text=True,
        ).split()
        if (f"@{program}", name) not in used
    ]
    for name in unused:
        print(f"FAILED: no test in manifest.py runs {name}")
    return 1 if unused else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("test", nargs="?", choices=CASES, metavar="TEST")
    action.add_argument("--list", action="store_true", help="print: test, driver, sharing")
    action.add_argument("--batch", metavar="I/N", help="run every Nth test, in its main ways")
    action.add_argument("--coverage", action="store_true", help="check that each scenario is run")
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument("--driver", choices=("sim", "gpu"), default="sim")
    parser.add_argument("--emulator", default="", help="qemu-user's program, for a cross build")
    parser.add_argument(
        "--way", action="append", choices=(*BARE, *PRELOADED, SHUFFLED, TRACED, *LINKED, *OPENED)
    )
    options = parser.parse_args()
    if not all(seed.isdecimal() and int(seed) for seed in SEEDS):
        parser.error(f'TEST_SEEDS="{" ".join(SEEDS)}" is not a list of numbers above 0 (try "1 2")')
    if options.coverage:
        return check_coverage(options.build.resolve())
    if options.batch:
        return run_batch(options.build.resolve(), options.batch)
    if options.test:
        case = CASES[options.test]
        ways = ways_of(case, options.driver)
        if os.environ.get("CLIENT_IS_SANITIZED"):
            case, ways = replace(case, time_out_s=5 * case.time_out_s), worth_sanitizing(ways)
        ways = options.way or ways
        return run_case(case, options.build.resolve(), options.driver, ways, options.emulator)
    for case in CASES.values():
        if case.sim:
            print(case.name, "sim", "parallel")
        if case.gpu:
            print(case.name, "gpu", "alone" if case.alone else "parallel")
    return 0


if __name__ == "__main__":
    sys.exit(main())

"""The runner's side of taking turns: one benchmark's process, and the exchange with it.

A program started with --serve gets ready and prints `@rows NAME...`. For each row's name that it
then reads, it takes a turn, leaves the GPU idle, and prints `@turn MICROSECONDS CHECKSUM`, with `-`
for no checksum. Only in a turn does it have the GPU to itself, so it warms up in its first. A
turn that has also timed the same step past cupool adds those microseconds to the line.

At the end of its input it may print `@memory LIVE RESERVED`, its own pool's peaks in bytes, and
exits. Other output is ignored.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import select
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.results import Result, direct

# Settings in the caller's environment that would change what a way means.
NOT_INHERITED = (
    "CUPOOL_",
    "LD_PRELOAD",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_CUDA_ALLOC_CONF",
    "PYTORCH_NO_CUDA_MEMORY_CACHING",
    "XLA_PYTHON_CLIENT_",
)
SHARED_CPUS = 4


class Failure(Exception):
    pass


@dataclass(frozen=True)
class Entry:
    """One way of one workload, ready to start."""

    way: str
    command: list[str]
    library: Path | None = None
    settings: dict[str, str] = field(default_factory=dict)
    preloaded: bool = True  # if not, the program opens the library that BENCH_LIBRARY names


def environment_for(entry: Entry, stats: Path) -> dict[str, str]:
    kept = {name: text for name, text in os.environ.items() if not name.startswith(NOT_INHERITED)}
    if entry.library:
        kept |= {"BENCH_LIBRARY": str(entry.library), "CUPOOL_STATS": str(stats)}
        if entry.preloaded:
            kept["LD_PRELOAD"] = str(entry.library)
    return kept | entry.settings


def without_zeros(counters: dict[str, Any]) -> dict[str, Any]:
    inner = {k: without_zeros(v) if isinstance(v, dict) else v for k, v in counters.items()}
    return {key: value for key, value in inner.items() if value}


def read_stats(path: Path) -> dict[str, Any]:
    try:
        stats = without_zeros(json.loads(path.read_text()))
    except (OSError, ValueError):
        stats = {}
    if not stats.get("allocs"):
        raise Failure("cupool saw no allocation")
    return stats


class Player:
    """The process of one way."""

    def __init__(self, entry: Entry, folder: Path) -> None:
        self.entry = entry
        self.rows: list[str] = []
        self.unread = b""
        # The process's time from its start to its exit, less its waits for the other ways.
        self.busy_seconds = 0.0
        self.woken = time.monotonic()
        self.stats = folder / f"{entry.way}.json"
        self.errors = folder / f"{entry.way}.errors"
        with self.errors.open("w") as errors:
            self.process = subprocess.Popen(
                [*entry.command, "--serve"],
                env=environment_for(entry, self.stats),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                bufsize=0,
            )
        assert self.process.stdin and self.process.stdout
        self.input, self.output = self.process.stdin, self.process.stdout

    def hear(self, word: str, deadline: float) -> list[str] | None:
        """The rest of the next line that starts with the word, or None at the output's end."""
        while True:
            while b"\n" in self.unread:
                line, self.unread = self.unread.split(b"\n", 1)
                words = line.decode(errors="replace").split()
                if words[:1] == [word]:
                    return words[1:]
            if not select.select([self.output], [], [], max(0, deadline - time.monotonic()))[0]:
                raise Failure("timed out")
            more = os.read(self.output.fileno(), 65536)
            if not more:
                return None
            self.unread += more

    def exit_status(self, deadline: float) -> int:
        try:
            return self.process.wait(max(1, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            raise Failure("timed out") from None

    def note_idle(self) -> None:
        self.busy_seconds += time.monotonic() - self.woken

    def expect(self, word: str, deadline: float) -> list[str]:
        words = self.hear(word, deadline)
        if words is None:
            raise Failure(f"ended early, with exit status {self.exit_status(deadline)}")
        self.note_idle()
        return words

    def learn_rows(self, deadline: float) -> None:
        self.rows = self.expect("@rows", deadline)

    def take_turn(self, row: str, timeout: float) -> tuple[dict[str, float], str]:
        """The microseconds by way, and the checksum."""
        self.woken = time.monotonic()
        with contextlib.suppress(BrokenPipeError):  # the answer's absence will say more
            self.input.write(f"{row}\n".encode())
        words = self.expect("@turn", time.monotonic() + timeout)
        with contextlib.suppress(ValueError):
            microseconds, checksum, *more = words
            way = self.entry.way
            times = dict(zip((way, direct(way)), map(float, [microseconds, *more])))
            if all(0 < each < math.inf for each in times.values()):
                return times, checksum
        raise Failure(f"answered a turn with {' '.join(words)!r}")

    def pin(self) -> None:
        """CPUs of one host differ in speed from moment to moment, so all ways get the same."""
        cpus = sorted(os.sched_getaffinity(0))[-SHARED_CPUS:]
        if len(cpus) < 2:
            return
        with contextlib.suppress(OSError):  # the process may have ended
            for thread in map(int, os.listdir(f"/proc/{self.process.pid}/task")):
                with contextlib.suppress(OSError):
                    main = thread == self.process.pid
                    os.sched_setaffinity(thread, cpus[-1:] if main else cpus[:-1])

    def dismiss(self) -> None:
        with contextlib.suppress(OSError):  # on one CPU, the ways would exit one after another
            os.sched_setaffinity(self.process.pid, os.sched_getaffinity(0))
        self.woken = time.monotonic()
        self.input.close()

    def finish(self, result: Result, deadline: float) -> None:
        memory = self.hear("@memory", deadline)
        status = self.exit_status(deadline)
        self.note_idle()
        if status:
            raise Failure(f"exit status {status}")
        way = self.entry.way
        if self.entry.library:
            stats = result.stats[way] = read_stats(self.stats)
            memory = memory or [stats.get(f"peak_{key}_bytes", 0) for key in ("live", "reserved")]
        if memory:
            result.note_memory(way, int(memory[0]), int(memory[1]))

    def stop(self) -> None:
        self.process.kill()
        # A process that is stuck inside the driver outlives even a kill.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        self.input.close()
        self.output.close()

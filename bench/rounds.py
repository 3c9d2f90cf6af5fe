"""Runs every way of a workload at once, and lets them use the GPU by turns.

A host's speed can swing twofold within seconds, so only times from adjacent turns are compared.
The same code also differs by up to a tenth from one process to the next, for as long as they live,
so a comparison to a few percent takes many rounds, each with fresh processes.
"""

from __future__ import annotations

import contextlib
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from bench.results import Result, whole
from bench.turns import Entry, Failure, Player

STARTING_TIMEOUTS = 4  # starting may take this many times as long as a turn
Item = TypeVar("Item")


@dataclass(frozen=True)
class Plan:
    rounds: int
    turns: int  # in each round, after one that is not counted
    # Rounds whose processes start at once. They still play one after another: in one long cycle,
    # a way would idle until its cache had decayed.
    together: int = 1
    # Ways that need only a rough figure. They play the first round, and pair with its turns.
    rough: tuple[str, ...] = ()
    threaded: bool = False
    # Also times each process from start to exit. That needs rounds that start one at a time.
    whole: bool = False


def rotated(players: list[Item], turn: int) -> list[Item]:
    """Each moves one place back. Forward, the first would idle two cycles, and its cache decay."""
    cut = -turn % len(players) if players else 0
    return players[cut:] + players[:cut]


@dataclass
class Round:
    """One process for each way. A way that fails drops out, and the others go on."""

    result: Result
    plan: Plan
    number: int
    timeout: float
    players: list[Player] = field(default_factory=list)

    @contextlib.contextmanager
    def dropping_on_failure(self, player: Player) -> Iterator[None]:
        try:
            yield
        except Failure as failure:
            player.stop()
            self.players.remove(player)
            errors = player.errors.read_text(errors="replace")[-1500:]
            self.result.failed[player.entry.way] = f"{failure}\n{errors}".strip()

    def each_within(self, seconds: float, action: Callable[[Player, float], None]) -> None:
        """All at once, so that no process's time includes a wait for another."""
        deadline = time.monotonic() + seconds
        threads = ThreadPoolExecutor(len(self.players) or 1)
        for player, done in [(p, threads.submit(action, p, deadline)) for p in self.players]:
            with self.dropping_on_failure(player):
                done.result()
        threads.shutdown()  # not on an interrupt, which must go on to stop the processes

    def start(self, entries: list[Entry], cleanup: contextlib.ExitStack) -> None:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        for entry in rotated(entries, self.number):
            if entry.way in self.result.failed or (self.number and entry.way in self.plan.rough):
                continue
            try:
                self.players.append(Player(entry, folder))
                cleanup.callback(self.players[-1].stop)
            except OSError as error:
                self.result.failed[entry.way] = str(error)

    def await_rows(self) -> None:
        self.each_within(self.timeout * STARTING_TIMEOUTS, Player.learn_rows)

    def cycle(self, row: str, turn: int) -> None:
        checksums: dict[str, str] = {}
        for player in rotated([each for each in self.players if row in each.rows], turn):
            way = player.entry.way
            with self.dropping_on_failure(player):
                if not self.plan.threaded:
                    player.pin()  # every time, since it may have started threads
                times, checksums[way] = player.take_turn(row, self.timeout)
                if turn > 0:  # the first loads kernels and fills caches
                    self.result.note_times(row, times)
        self.result.note_checksums(row, checksums)

    def play(self) -> None:
        # A way may have failed in another round since these processes started.
        self.players = [each for each in self.players if each.entry.way not in self.result.failed]
        for row in dict.fromkeys(row for player in self.players for row in player.rows):
            for turn in range(self.plan.turns + 1):
                self.cycle(row, turn)
        for player in self.players:
            player.dismiss()
        self.each_within(self.timeout, lambda each, end: each.finish(self.result, end))
        if self.plan.whole:
            for each in self.players:
                self.result.note_times(
                    whole(each.rows[0]), {each.entry.way: each.busy_seconds * 1e6}
                )


def measure(result: Result, entries: list[Entry], plan: Plan, timeout: float) -> None:
    for first in range(0, plan.rounds, plan.together):
        numbers = range(plan.rounds)[first : first + plan.together]
        rounds = [Round(result, plan, number, timeout) for number in numbers]
        with contextlib.ExitStack() as cleanup:
            for each in rounds:
                each.start(entries, cleanup)
            for each in rounds:  # nothing is timed while any process is still starting
                each.await_rows()
            for each in rounds:
                each.play()

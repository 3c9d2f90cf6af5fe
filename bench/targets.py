"""The targets, and whether a workload's figures meet them."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from bench.results import Result, Spread, direct, in_whole_pages
from bench.workloads import THIRD_PARTY, TITLES

MIB = 1 << 20
RESERVED_FACTOR = 1.15


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 999.5 else f"{value:#.3g}".rstrip(".")


def with_spread(spread: Spread, unit: str = "") -> str:
    return f"{figure(spread.median)}{unit} ({figure(spread.low)}–{figure(spread.high)})"


def as_ratio(spread: Spread) -> str:
    if 0.9 < spread.median < 1.1:  # where the targets are a percent or two
        return f"{spread.median:.3f}× ({spread.low:.3f}–{spread.high:.3f})"
    return with_spread(spread, "×")


@dataclass(frozen=True)
class Verdict:
    """With an empty target, it only reports a figure."""

    row: str
    target: str
    measured: str = "a way is missing"
    met: bool | None = None

    def word(self) -> str:
        if not self.target:
            return ""
        return {True: "met", False: "**MISSED**", None: "not judged"}[self.met]


def about(way: str, target: str) -> str:
    """Names the way, if it is one of cupool's other than the plain preload."""
    _, ours, variant = TITLES[way].partition("cupool, ")
    return f"{variant}: {target}" if ours else target


class Target(Protocol):
    @property
    def rows(self) -> str:
        """A pattern for the names of the rows that it applies to."""

    def judge(self, row: str, result: Result) -> Verdict: ...


def by_ratio(
    row: str, result: Result, target: str, ways: tuple[str, str], holds: Callable[[Spread], bool]
) -> Verdict:
    """Judges the first way's time over the second's."""
    if not result.has(row, *ways):
        return Verdict(row, target)
    ratio = result.ratio(row, *ways)
    return Verdict(row, target, as_ratio(ratio), holds(ratio))


@dataclass(frozen=True)
class AtMost:
    rows: str
    limit: float
    other: str
    text: str
    way: str = "auto"
    peer: str = ""  # a way that does the same job, and whose ratio is shown beside it

    def title(self) -> str:
        return about(self.way, f"at most {self.limit:.2f}× {self.text}")

    def judge(self, row: str, result: Result) -> Verdict:
        target = self.title()
        if not result.has(row, self.way, self.other):
            return Verdict(row, target)
        ratio = result.ratio(row, self.way, self.other)
        measured = as_ratio(ratio)
        if result.has(row, self.peer):
            measured += (
                f"; {TITLES[self.peer]} {as_ratio(result.ratio(row, self.peer, self.other))}"
            )
        return Verdict(row, target, measured, ratio.median <= self.limit)


@dataclass(frozen=True)
class Faster:
    rows: str
    other: str
    text: str
    way: str

    def judge(self, row: str, result: Result) -> Verdict:
        target = about(self.way, f"faster than {self.text}")
        return by_ratio(row, result, target, (self.way, self.other), lambda ratio: ratio.median < 1)


@dataclass(frozen=True)
class SpeedUp:
    rows: str
    least: float

    def judge(self, row: str, result: Result) -> Verdict:
        target = f"at least {self.least:g}× as fast as bare"
        return by_ratio(
            row, result, target, ("bare", "auto"), lambda ratio: ratio.median >= self.least
        )


@dataclass(frozen=True)
class NotSlower:
    """Equal speeds put either median first by chance, so slower means in three turns of four."""

    rows: str

    def judge(self, row: str, result: Result) -> Verdict:
        target = "not slower than bare"
        return by_ratio(row, result, target, ("auto", "bare"), lambda ratio: ratio.low <= 1)


@dataclass(frozen=True)
class WithinNoise:
    """The noise is how far the control's quartiles lie from 1, on whichever side is further."""

    rows: str
    text: str = "not slower than bare"
    way: str = "auto"
    other: str = "bare"
    control: str = "bare_again"  # a way that runs the same code as the other

    def judge(self, row: str, result: Result) -> Verdict:
        target = f"{self.text}, beyond the control's noise"
        if not result.has(row, self.way, self.other, self.control):
            return Verdict(row, target)
        ratio, control = (result.ratio(row, way, self.other) for way in (self.way, self.control))
        measured = f"{as_ratio(ratio)}, control {as_ratio(control)}"
        return Verdict(row, target, measured, ratio.median <= max(control.high, 1 / control.low))


@dataclass(frozen=True)
class Microseconds:
    rows: str
    limit: float

    def judge(self, row: str, result: Result) -> Verdict:
        target = f"at most {self.limit:g} µs"
        if not result.has(row, "auto"):
            return Verdict(row, target)
        time = result.time(row, "auto")
        return Verdict(row, target, with_spread(time, " µs"), time.median <= self.limit)


@dataclass(frozen=True)
class LessMemory:
    rows: str
    way: str

    def judge(self, row: str, result: Result) -> Verdict:
        target = about(self.way, "reserves less than PyTorch's default allocator")
        if not (result.has(row, self.way, "own") and {self.way, "own"} <= result.memory.keys()):
            return Verdict(row, target)
        ours, theirs = (result.memory[way][1] for way in (self.way, "own"))
        measured = f"{ours / MIB:.0f} against {theirs / MIB:.0f} MiB"
        return Verdict(row, target, measured, ours < theirs)


def against_bare_peak(reserved: float, bare: float) -> str:
    return f"{reserved / MIB:.0f} against {bare / MIB:.0f} MiB, {reserved / bare:.2f}×"


@dataclass(frozen=True)
class NearBarePeak:
    rows: str

    def judge(self, row: str, result: Result) -> Verdict:
        target = f"reserves at most {RESERVED_FACTOR}× the bare driver's peak"
        ways = ("auto", "uncached")
        if not (result.has(row, *ways) and set(ways) <= result.memory.keys()):
            return Verdict(row, target)
        ours, bare = result.memory["auto"][1], in_whole_pages(result.memory["uncached"][1])
        return Verdict(row, target, against_bare_peak(ours, bare), ours <= RESERVED_FACTOR * bare)


PLUGINS = ("plugin", "plugin_opened")
AGAINST_WAIT = AtMost("(?!floor_).*", 1.05, "wait", "`wait`")
TARGETS: list[Target] = [
    WithinNoise("|".join(program.name for program in THIRD_PARTY)),
    SpeedUp("jax_platform", 1.8),
    AtMost("cupy_managed_kmeans", 1.30, "own", "CuPy's managed pool"),
    WithinNoise("(managed|array|mapped)_.*", "a round is not slower than bare"),
    SpeedUp("managed_gpu_16MiB|array_pair", 20),
    AtMost("cupy_stencil", 1.05, "own", "its own pool"),
    AtMost("resnet", 1.20, "own", "its own pool"),
    AtMost("transformer", 1.30, "own", "its own pool"),
    WithinNoise(
        "cupy_stencil|resnet|transformer|jax_eager",
        "keeping its own pool, not slower than with no preload",
        way="own_preloaded",
        other="own",
        control="own_again",
    ),
    WithinNoise(
        "resnet|transformer",
        "ready to sleep, not slower than with no preload",
        way="own_awake",
        other="own",
        control="own_again",
    ),
    NearBarePeak("resnet|transformer|cupy_stencil|thrust_pipeline"),
    *(
        AtMost(row, limit, direct("auto"), "the direct call")
        for row, limit in (("launch", 1.02), ("launch_pinned", 1.03), ("launch_pinned_1KiB", 1.05))
    ),
    AtMost("mixed|mixed_8_threads", 1.00, "cub", "tuned CUB"),
    AtMost("mixed_kernel", 1.05, "cub", "tuned CUB"),
    AtMost("mixed_8_threads", 1.00, "rmm", "RMM"),
    AtMost("async_4MiB", 1.17, "async_tuned", "the tuned driver pool"),
    AtMost("async_4MiB_sync|async_mixed.*", 1.15, "async_tuned", "the tuned driver pool"),
    *(
        Faster("mixed|mixed_8_threads", other, text, way)
        for way in ("api", "api_opened")
        for other, text in (("rmm", "RMM"), ("async_tuned", "the tuned driver pool"))
    ),
    *(AtMost("resnet|transformer", 1.05, "own", "its own pool", way) for way in PLUGINS),
    *(LessMemory("resnet|transformer", way) for way in PLUGINS),
    AtMost("thrust_pipeline|resnet", 2.00, "bare", "the bare driver", way="sites"),
    AtMost("resnet", 1.25, "own", "its own pool", "stacks", peer="own_history"),
    SpeedUp("thrust_pipeline", 3),
    SpeedUp("cupy_stencil", 4),
    SpeedUp("resnet|transformer", 1.8),
    SpeedUp("camera_threads_pinned|async_4MiB_sync", 10),
    NotSlower("camera_threads|numba_arrays|jax_eager"),
    Microseconds(r"malloc_\d.*", 1),
]


def verdicts(result: Result) -> list[Verdict]:
    held = [*TARGETS, AGAINST_WAIT] if "wait" in result.ways() else TARGETS
    return [
        target.judge(row, result)
        for row in result.times
        for target in held
        if re.fullmatch(target.rows, row)
    ]

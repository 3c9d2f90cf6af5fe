"""The targets that need no GPU, and the figures that are reported beside them without one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from bench import long_trace
from bench.results import Result, Spread, in_whole_pages, quartiles
from bench.targets import (
    MIB,
    RESERVED_FACTOR,
    AtMost,
    Verdict,
    against_bare_peak,
    as_ratio,
    with_spread,
)

MOST_NS = {"pair": 100, "pair_after_launch": 110}
MOST_NS_TO_TRACE = 100
MOST_BYTES_A_BLOCK = 200
RESERVED_SLACK_MIB = 16
DRIVER_PERCENT = 2
TRACE_STATS = (
    "late_allocs",
    "late_driver_allocs",
    "peak_reserved_bytes",
    "bare_peak_bytes",
    "uncached_peak_bytes",
)
SCALING = AtMost("pair_among_many", 1.5, "fewer", "its time among 100,000 blocks")


def in_nanoseconds(spread: Spread) -> str:
    return with_spread(Spread(*(value * 1000 for value in spread)), " ns")


def judge_trace(name: str, stats: dict[str, Any]) -> Iterator[Verdict]:
    if not stats.keys() >= set(TRACE_STATS):  # from an older runner
        return
    reserved, bare = stats["peak_reserved_bytes"], stats["bare_peak_bytes"]
    yield Verdict(
        name,
        f"reserves at most {RESERVED_FACTOR}× the bare driver's peak + {RESERVED_SLACK_MIB} MiB",
        against_bare_peak(reserved, bare),
        reserved <= round(RESERVED_FACTOR * bare) + RESERVED_SLACK_MIB * MIB,
    )
    requests, passed = stats["late_allocs"], stats["late_driver_allocs"]
    yield Verdict(
        name,
        f"under {DRIVER_PERCENT}% of the second half's requests reach the driver",
        f"{passed} of {requests}, {passed / requests:.2%}",
        100 * passed < DRIVER_PERCENT * requests,
    )
    # Runs on the GPU take that way's peak for the bare driver's, so a higher one would flatter.
    uncached = in_whole_pages(stats["uncached_peak_bytes"])
    yield Verdict(
        name,
        "no cache: reserves at most 1.01× the bare driver's peak",
        against_bare_peak(uncached, bare),
        100 * uncached <= 101 * bare,
    )


def judge_row(workload: str, row: str, result: Result) -> Iterator[Verdict]:
    if row in MOST_NS and result.has(row, "auto"):
        time = result.time(row, "auto")
        met = time.median * 1000 <= MOST_NS[row]
        yield Verdict(row, f"at most {MOST_NS[row]} ns of cupool's own", in_nanoseconds(time), met)
    elif workload == "launch_hook" and result.has(row, "auto", "bare"):
        added = quartiles(a - b for a, b in zip(*(result.times[row][w] for w in ("auto", "bare"))))
        yield Verdict(row, "", f"adds {in_nanoseconds(added)}")
    elif row == SCALING.rows:
        yield SCALING.judge(row, result)
    elif result.has(row, "auto", "fewer"):
        yield Verdict(row, "", f"{as_ratio(result.ratio(row, 'auto', 'fewer'))} {SCALING.text}")


def judge_tracing(row: str, result: Result) -> Verdict:
    pairs = zip(*(result.times[row][way] for way in ("traced", "auto")))
    added = quartiles((traced - plain) / 2 for traced, plain in pairs)
    target = f"tracing adds at most {MOST_NS_TO_TRACE} ns to a call"
    return Verdict(row, target, in_nanoseconds(added), added.median * 1000 <= MOST_NS_TO_TRACE)


def verdicts(workload: str, result: Result) -> Iterator[Verdict]:
    for row in result.times:
        yield from judge_row(workload, row, result)
        if result.has(row, "traced", "auto"):
            yield judge_tracing(row, result)
    if workload == "long_trace":
        yield from long_trace.verdicts(result.figures)
    if workload == "traces":
        for name, stats in result.stats.items():
            yield from judge_trace(f"{name}.csv", stats)
    if (size := result.figures.get("bytes_a_block")) is not None:
        target = f"at most {MOST_BYTES_A_BLOCK} bytes a live block"
        yield Verdict(workload, target, f"{size:g} bytes", size <= MOST_BYTES_A_BLOCK)

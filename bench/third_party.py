"""What other people's programs show together: their tables, and the mean of their speed-ups."""

from __future__ import annotations

import statistics

from bench.results import Result, whole
from bench.tabulation import table
from bench.targets import Verdict, as_ratio, figure
from bench.workloads import THIRD_PARTY, ThirdParty

LEAST_MEAN = 1.5
# With fewer, the choice would decide the mean. Seven remain without scripts/fetch-programs.
FEWEST_PROGRAMS = 7


def mean_speed_up(measured: dict[str, Result]) -> Verdict:
    """A program that went wrong makes it a miss: leaving that one out could only flatter."""
    target = f"geometric mean at least {LEAST_MEAN}× as fast as bare"
    names = [each.name for each in THIRD_PARTY if each.allocates]
    found = {name: measured[name] for name in names if name in measured}
    if wrong := [f"`{name}`" for name, result in found.items() if result.problems()]:
        return Verdict("third_party", target, f"none, as {', '.join(wrong)} went wrong", False)
    ratios = [
        result.ratio(name, "bare", "auto").median
        for name, result in found.items()
        if result.has(name, "bare", "auto")
    ]
    if len(ratios) < FEWEST_PROGRAMS:
        return Verdict("third_party", target, f"none, with {len(ratios)} of {len(names)} measured")
    mean = statistics.geometric_mean(ratios)
    shown = f"{mean:.2f}× over {len(ratios)} of {len(names)}"
    return Verdict("third_party", target, shown, mean >= LEAST_MEAN)


def verdicts(measured: dict[str, Result]) -> list[Verdict]:
    ran = any(each.name in measured for each in THIRD_PARTY)
    return [mean_speed_up(measured)] if ran else []


def cells(program: ThirdParty, result: Result | None, in_full: bool) -> list[str]:
    if result and result.problems():
        return ["**failed**" if result.failed else "**results differ**"]
    if not result or not result.has(program.name, "bare", "auto", "bare_again"):
        return ["not measured"]

    def times(row: str, unit: str, microseconds: float) -> list[str]:
        medians = (result.time(row, way).median / microseconds for way in ("bare", "auto"))
        return [f"{figure(median)} {unit}" for median in medians]

    def gain(row: str, way: str = "auto") -> str:
        return f"{result.ratio(row, 'bare', way).median:.2f}×"

    loop, process = program.name, whole(program.name)
    if not in_full:
        return [*times(loop, "ms", 1e3), gain(loop), gain(process)]
    spreads = [as_ratio(result.ratio(loop, "bare", way)) for way in ("auto", "bare_again")]
    gains = [gain(process), gain(process, "bare_again")]
    return [*times(loop, "ms", 1e3), *spreads, *times(process, "s", 1e6), *gains]


def tabulate(measured: dict[str, Result], in_full: bool = True) -> str:
    """Every program has its row, whatever became of it."""
    head = ["Program", "A step, bare", "cupool", "Speed-up"]
    if in_full:
        head += ["Control", "Whole process, bare", "cupool", "Speed-up", "Control"]
    else:
        head += ["For the whole process"]
    rows = []
    for program in THIRD_PARTY:
        name = f"`{program.name}`" if in_full else program.title
        row = [name + ("" if program.allocates else " †")]
        row += cells(program, measured.get(program.name), in_full)
        rows.append(row + [""] * (len(head) - len(row)))
    return (
        f"{table(head, rows)}\n\n"
        f"Geometric mean of the steps' speed-ups: {mean_speed_up(measured).measured}.\n"
        "† Its loop neither allocates from the driver nor copies much, so it is not in the mean."
    )

"""Markdown tables of results, for the terminal and for the docs."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from bench.cases import Case, Measure, judge_measure
from bench.results import Result, Spread
from bench.targets import MIB, Verdict, with_spread
from bench.workloads import DIRECT_TITLES, TITLES

WHOLE_PROGRAMS = ("third_party", "programs", "frameworks")
MOST_WAYS_ACROSS = 5
MOST_WINS_LISTED = 4

# By row and way.
Cells = dict[str, dict[str, str]]


def unit_of(section: str) -> str:
    return "ms" if section in WHOLE_PROGRAMS else "ns" if section == "host" else "µs"


def table(head: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [head, ["---"] * len(head), *rows])


def grid(corner: str, cells: Cells) -> str:
    """The ways go across, or down if there are many."""
    titles = TITLES | DIRECT_TITLES
    found = dict.fromkeys(way for by_way in cells.values() for way in by_way)
    ways = [way for way in titles if way in found] + [way for way in found if way not in titles]
    lines = [[corner, *(titles.get(way, way) for way in ways)]]
    lines += [[f"`{row}`", *(cells[row].get(way, "") for way in ways)] for row in cells]
    if len(ways) > max(MOST_WAYS_ACROSS, len(cells)):
        lines = [list(column) for column in zip(*lines)]
    return table(lines[0], lines[1:])


def times(results: list[Result], unit: str, show: Callable[[Spread], str] = with_spread) -> str:
    scale = {"ns": 0.001, "µs": 1, "ms": 1000}[unit]
    cells = {
        row: {way: show(Spread(*(each / scale for each in result.time(row, way)))) for way in ways}
        | dict.fromkeys(result.skipped, "skipped")
        | dict.fromkeys(result.failed, "failed")
        for result in results
        for row, ways in result.times.items()
    }
    return grid(f"{unit} a step", cells) if cells else "Not measured."


def memory(results: dict[str, Result]) -> str:
    cells = {
        name: {
            way: f"{reserved / MIB:.0f} / {live / MIB:.0f} = {reserved / live:.2f}"
            for way, (live, reserved) in result.memory.items()
            if live
        }
        for name, result in results.items()
    }
    return grid("Peak reserved / live, MiB", cells)


def measure_cell(measure: Measure, result: Result, way: str) -> str:
    value = result.measures.get(measure.name, {}).get(way)
    if way in result.failed:
        return "failed" if value is None else f"{measure.show(value)}, then failed"
    return "" if value is None else measure.show(value)


def cases(shown: Iterable[Case], results: dict[str, Result]) -> str:
    """A case that has no result is listed all the same."""
    found = [(case, results.get(case.name, Result(""))) for case in shown]
    others = {way for _, result in found for way in result.ways()} - {"bare", "auto"}
    ways = ["bare", "auto", *sorted(others)]
    rows = []
    for case, result in found:
        for place, measure in enumerate(case.measures):
            verdict = judge_measure(case, measure, result)
            cells = [measure_cell(measure, result, way) for way in ways]
            word = "not measured" if result.is_empty() else verdict.word()
            name = "" if place else f"`{case.name}`"
            rows.append([name, measure.title, *cells, verdict.target, word])
    titles = (TITLES.get(way, way) for way in ways)
    return table(["Case", "Figure", *titles, "Target", "Verdict"], rows)


def targets(verdicts: Iterable[Verdict]) -> str:
    rows = (
        [f"`{each.row}`", each.target or "none", each.measured, each.word()] for each in verdicts
    )
    return table(["Work", "Target", "Measured", "Verdict"], rows)


def target_line(verdicts: list[Verdict]) -> list[str]:
    """Many wins are only counted. Every loss is listed."""
    met = [f"`{each.row}` {each.measured}" for each in verdicts if each.met]
    if len(met) > MOST_WINS_LISTED:
        met = [f"{len(met)} of {len(verdicts)}"]
    missed = [f"`{each.row}` **{each.measured}**" for each in verdicts if each.met is False]
    missed += [f"`{each.row}` not judged" for each in verdicts if each.met is None]
    return [verdicts[0].target, "<br>".join(met), "<br>".join(missed)]


def by_target(verdicts: Iterable[Verdict]) -> str:
    groups: dict[str, list[Verdict]] = {}
    for verdict in verdicts:
        if verdict.target:
            groups.setdefault(verdict.target, []).append(verdict)
    judged = [group for group in groups.values() if any(each.met is not None for each in group)]
    return table(["Target", "Met", "Missed"], map(target_line, judged))

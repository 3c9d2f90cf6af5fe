"""What a run has measured, and its JSON form. Verdicts and tables are made from this alone."""

from __future__ import annotations

import json
import statistics
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

SCHEMA = 1
PAGE = 2 << 20


class Spread(NamedTuple):
    low: float
    median: float
    high: float


def quartiles(values: Iterable[float]) -> Spread:
    data = list(values)
    return Spread(*(statistics.quantiles(data, method="inclusive") if data[1:] else data * 3))


def in_whole_pages(size: int) -> int:
    return -(-size // PAGE) * PAGE


def direct(way: str) -> str:
    """The name for the times of calls that went past cupool in that way's own process."""
    return f"{way}_direct"


def whole(row: str) -> str:
    """The name for the times of that row's whole process."""
    return f"{row}_process"


@dataclass
class Result:
    """One workload's figures."""

    hardware: str
    # By row and way, the microseconds of a step in each turn. Equal places are the same turn.
    times: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    # By row: "same", or the first checksums that differed.
    checksums: dict[str, str] = field(default_factory=dict)
    # By way: peak live and peak reserved bytes, in the round that reserved the most.
    memory: dict[str, list[int]] = field(default_factory=dict)
    # By way, or by trace: the last round's CUPOOL_STATS, less its zeros.
    stats: dict[str, dict[str, Any]] = field(default_factory=dict)
    # A case's figures, by name and way.
    measures: dict[str, dict[str, float]] = field(default_factory=dict)
    # What is neither a time nor among the statistics.
    figures: dict[str, float] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)

    def note_times(self, row: str, by_way: dict[str, float]) -> None:
        for way, microseconds in by_way.items():
            self.times.setdefault(row, {}).setdefault(way, []).append(float(f"{microseconds:.4g}"))

    def note_checksums(self, row: str, by_way: dict[str, str]) -> None:
        distinct = set(by_way.values())
        if distinct - {"-"} and self.checksums.get(row, "same") == "same":
            listed = ", ".join(f"{way} {checksum}" for way, checksum in by_way.items())
            self.checksums[row] = "same" if len(distinct) == 1 else listed

    def note_memory(self, way: str, live: int, reserved: int) -> None:
        if reserved >= self.memory.get(way, [0, 0])[1]:
            self.memory[way] = [live, reserved]

    def note_measure(self, name: str, way: str, value: float) -> None:
        self.measures.setdefault(name, {})[way] = round(value, 3)

    def ways(self) -> set[str]:
        """Those that were run, even if they failed."""
        rows: list[dict[str, Any]] = [*self.times.values(), *self.measures.values(), self.failed]
        return {way for row in rows for way in row}

    def has(self, row: str, *ways: str) -> bool:
        return all(way in self.times.get(row, {}) and way not in self.failed for way in ways)

    def time(self, row: str, way: str) -> Spread:
        return quartiles(self.times[row][way])

    def ratio(self, row: str, way: str, other: str) -> Spread:
        """Turn by turn, so that a change in the host's speed cancels out."""
        times = self.times[row]
        ratios = [a / b for a, b in zip(times[way], times[other])]
        if self.has(row, direct(way), direct(other)):  # so does the speed of each process
            ratios = [
                r * b / a for r, a, b in zip(ratios, times[direct(way)], times[direct(other)])
            ]
        return quartiles(ratios)

    def is_empty(self) -> bool:
        return not (self.times or self.stats or self.measures or self.figures or self.failed)

    def problems(self) -> list[str]:
        found = [f"{way} FAILED: {why}" for way, why in self.failed.items()]
        differing = {row: text for row, text in self.checksums.items() if text != "same"}
        return found + [f"the checksums of {row} DIFFER: {text}" for row, text in differing.items()]


def to_json(value: Any, depth: int = 0) -> str:
    """Each row, and each way's statistics, is one line."""
    if not isinstance(value, dict) or depth == 4:
        return json.dumps(value, separators=(",", ":"))
    indent = "\n" + " " * (depth + 1)
    items = (f"{indent}{json.dumps(k)}: {to_json(v, depth + 1)}" for k, v in value.items() if v)
    return "{" + ",".join(items) + "}"


def save(results: dict[str, Result], path: Path) -> None:
    workloads = {name: asdict(result) for name, result in results.items()}
    path.write_text(to_json({"schema": SCHEMA, "workloads": workloads}) + "\n")


def load(path: Path) -> dict[str, Result]:
    """Raises OSError or ValueError."""
    try:
        whole = json.loads(path.read_text())
        if whole["schema"] == SCHEMA:
            return {name: Result(**fields) for name, fields in whole.get("workloads", {}).items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise ValueError(f"{path} is not what this version of scripts/bench --json writes")

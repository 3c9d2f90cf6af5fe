"""Times programs bare, preloaded and over other pools, by turns, and judges cupool's targets.

Exits with 1 if a way fails, a checksum differs or a target is missed.
"""

from __future__ import annotations

import argparse
import functools
import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from bench import (
    arguments,
    case_runs,
    footprint,
    long_trace,
    results,
    rounds,
    tabulation,
    targets,
    third_party,
)
from bench.cases import CASES
from bench.judging import judge, judge_all
from bench.results import Result
from bench.workloads import AUTO, BARE, WITHOUT_GPU, WORKLOADS, Way, Workload

# The most that a framework's process takes on the GPU, with its context.
MEBIBYTES_A_PROCESS = 3800


def cpu() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else "unknown CPU"


def ask_gpus(fields: str) -> list[str]:
    query = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    if not shutil.which(query[0]):
        return []
    answer = subprocess.run(query, capture_output=True, text=True)
    return [] if answer.returncode else answer.stdout.splitlines()


@functools.cache
def hardware() -> str:
    gpus = [gpu.replace(", ", ", driver ") for gpu in ask_gpus("name,driver_version")]
    return "; ".join([*gpus, cpu()])


def free_gpu_mebibytes() -> int:
    return min((int(free) for free in ask_gpus("memory.free") if free.isdecimal()), default=0)


def chosen(ways: tuple[Way, ...], options: argparse.Namespace) -> list[Way]:
    return [*(way for way in ways if not options.ways or way.name in options.ways), *options.also]


def take_turns(result: Result, workload: Workload, options: argparse.Namespace) -> None:
    entries = []
    for way in chosen(workload.ways, options):
        entry = workload.entry(way, options.build)
        if isinstance(entry, str):
            result.skipped[way.name] = entry
        else:
            entries.append(entry)
    plan = replace(workload.plan, turns=options.turns or workload.plan.turns)
    if options.rounds:
        plan = replace(plan, rounds=options.rounds, rough=())
    if plan.together > 1 and entries:
        room = free_gpu_mebibytes() // (MEBIBYTES_A_PROCESS * len(entries))
        plan = replace(plan, together=max(1, min(plan.together, room)))
    rounds.measure(result, entries, plan, options.timeout)


def measure(name: str, options: argparse.Namespace) -> Result:
    result = Result(cpu() if name in WITHOUT_GPU else hardware())
    if name == "traces":
        footprint.replay(result, options.traces, options.build, options.timeout)
    elif name == "host_memory":
        footprint.weigh_blocks(result, options.build, options.timeout)
    elif name == "long_trace":
        long_trace.measure(result, options.build)
    elif name in CASES:
        ways = chosen((BARE, AUTO), options)
        case_runs.measure(result, CASES[name], ways, options.build, options.timeout)
    else:
        take_turns(result, WORKLOADS[name], options)
    return result


def report(name: str, result: Result, also: list[Way]) -> str:
    parts = []
    if result.times:
        section = WORKLOADS[name].section
        parts.append(tabulation.times([result], tabulation.unit_of(section)))
        if section in tabulation.WHOLE_PROGRAMS and result.memory:
            parts.append(tabulation.memory({name: result}))
    if name in CASES:
        if not result.is_empty():
            parts.append(tabulation.cases([CASES[name]], {name: result}))
    elif verdicts := judge(name, result):
        parts.append(tabulation.targets(verdicts))
    notes = [
        f"{row}: {way.name} takes {targets.as_ratio(result.ratio(row, way.name, other))} of {other}"
        for row in result.times
        for way in also
        for other in ("auto", results.direct(way.name))
        if result.has(row, way.name, other)
    ]
    for reason in dict.fromkeys(result.skipped.values()):
        ways = ", ".join(way for way, why in result.skipped.items() if why == reason)
        notes.append(f"skipped {ways}: {reason}")
    if set(result.checksums.values()) == {"same"}:
        notes.append("The checksums are equal.")
    return "\n\n".join(filter(None, [*parts, "\n".join(notes + result.problems())]))


def summarise(measured: dict[str, Result]) -> int:
    if third_party.verdicts(measured):
        print(f"\n## third_party\n\n{third_party.tabulate(measured)}")
    verdicts = [each for each in judge_all(measured) if each.target]
    missed = [verdict for verdict in verdicts if verdict.met is False]
    met = sum(verdict.met is True for verdict in verdicts)
    troubled = [name for name, result in measured.items() if result.problems()]
    unjudged = len(verdicts) - met - len(missed)
    print(f"\n## Targets: {met} met, {len(missed)} missed, {unjudged} not judged")
    if missed:
        print(f"\n{tabulation.targets(missed)}")
    if troubled:
        print(f"\nA way failed or a checksum differed in: {', '.join(troubled)}")
    if not measured:
        print("\nNothing could be measured.")
    return int(bool(missed or troubled or not measured))


def main() -> int:
    # Where the file names among the arguments belong, since scripts/bench starts this at the root.
    os.chdir(os.environ.get("BENCH_CALLED_FROM", "."))
    options = arguments.parse(__doc__)
    print(f"{hardware()}\nFigures are medians over the turns, with their quartiles.", flush=True)
    measured: dict[str, Result] = {}
    for name in options.workloads:
        began = time.monotonic()
        result = measure(name, options)
        if not result.is_empty():
            measured[name] = result
            if options.json:
                results.save(measured, options.json)
        print(f"\n## {name} ({time.monotonic() - began:.0f} s)\n")
        print(report(name, result, options.also), flush=True)
    return summarise(measured)


if __name__ == "__main__":
    sys.exit(main())

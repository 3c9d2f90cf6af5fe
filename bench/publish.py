"""Makes the docs' figures from what scripts/bench --json wrote.

The files' workloads replace those of the same names in docs/performance.json, and the others stay.
From that come docs/performance.svg, which needs matplotlib, and the tables in docs/performance.md,
bench/README.md and README.md, each between `<!-- generated: NAME -->` and `<!-- end -->`. The names
are run, targets, headline and memory, each workload's section, and each group of cases.
"""

from __future__ import annotations

import argparse
import importlib.util
import re
import sys
from pathlib import Path

from bench import chart, results, tabulation, third_party
from bench.cases import GROUPS
from bench.host_targets import TRACE_STATS
from bench.judging import ALL, judge_all
from bench.results import Result
from bench.targets import figure
from bench.workloads import WORKLOADS

MARKED = re.compile(r"(<!-- generated: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
PAGES = ("docs/performance.md", "bench/README.md", "README.md")


def about_run(measured: dict[str, Result]) -> str:
    machines: dict[str, list[str]] = {}
    for name, result in measured.items():
        machines.setdefault(result.hardware, []).append(f"`{name}`")
    usual = max(machines, key=lambda machine: len(machines[machine]), default="nothing")
    lines = [f"Measured on {usual}."]
    # A run's workloads that need no GPU name only its CPU.
    lines += [f"On {each}: {', '.join(machines[each])}." for each in machines if each not in usual]
    if missing := [f"`{name}`" for name in ALL if name not in measured]:
        lines.append(f"Not measured: {', '.join(missing)}.")
    problems = [
        f"- `{name}`: {problem.splitlines()[0]}"
        for name, result in measured.items()
        for problem in result.problems()
    ]
    return "\n".join(lines + (problems or ["Every allocator produced the same checksum."]))


def sections(measured: dict[str, Result]) -> dict[str, str]:
    ordered = {name: measured[name] for name in ALL if name in measured}
    trained = {name: each for name, each in ordered.items() if name in ("resnet", "transformer")}
    made = {
        "run": about_run(ordered),
        "targets": tabulation.by_target(judge_all(ordered)),
        "memory": tabulation.memory(trained),
    }
    made |= {group: tabulation.cases(members, ordered) for group, members in GROUPS.items()}
    for section in dict.fromkeys(workload.section for workload in WORKLOADS.values()):
        names = [name for name, workload in WORKLOADS.items() if workload.section == section]
        shown = [ordered[name] for name in names if name in ordered]
        unit = tabulation.unit_of(section)
        made[section] = tabulation.times(shown, unit, lambda time: figure(time.median))
    made["third_party"] = third_party.tabulate(ordered)
    made["headline"] = third_party.tabulate(ordered, in_full=False)
    return made


def fill(page: str, made: dict[str, str]) -> str:
    def replace(match: re.Match[str]) -> str:
        if match[2] not in made:
            raise ValueError(f"there is no table {match[2]!r}; try one of {', '.join(made)}")
        return f"{match[1]}\n{made[match[2]]}\n\n{match[3]}"

    if not MARKED.search(page):
        raise ValueError(f"the page has no `<!-- generated: NAME -->` for any of {', '.join(made)}")
    return MARKED.sub(replace, page)


def drop_unused_stats(name: str, result: Result) -> None:
    used = result.stats if name == "traces" else {}
    result.stats = {
        trace: {key: value for key, value in stats.items() if key in TRACE_STATS}
        for trace, stats in used.items()
    }


def check_no_way_is_lost(old: dict[str, Result], new: dict[str, Result]) -> None:
    """Ways are compared turn by turn, so a workload cannot keep some of them from an older run."""
    for name, result in new.items():
        if name in old and (lost := old[name].ways() - result.ways()):
            raise ValueError(
                f"the new {name} lacks the ways {', '.join(sorted(lost))}, whose figures would go; "
                "measure it with all its ways, or pass --drop-ways"
            )


def publish(files: list[Path], root: Path, check: bool, drop_ways: bool) -> None:
    data = root / "docs/performance.json"
    old = results.load(data) if data.exists() or not files else {}
    new = {name: result for path in files for name, result in results.load(path).items()}
    if not drop_ways:
        check_no_way_is_lost(old, new)
    measured = old | new
    for name, result in measured.items():
        drop_unused_stats(name, result)
    made = sections(measured)
    texts = {root / page: fill((root / page).read_text(), made) for page in PAGES}
    if check:
        for page, text in texts.items():
            if text != page.read_text():
                raise ValueError(f"the tables in {page} do not match the data; run without --check")
        return
    if not files or any(result.times for result in new.values()):
        if not importlib.util.find_spec("matplotlib"):
            raise ValueError("the chart needs matplotlib; get it from pip, or python3-matplotlib")
        chart.draw(measured, data.with_suffix(".svg"))
    results.save(measured, data)
    for page, text in texts.items():
        page.write_text(text)
    if files and (kept := [name for name in old if name not in new]):
        print(f"These keep their earlier figures: {', '.join(kept)}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m bench.publish", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    parser.add_argument("--root", type=Path, default=Path(__file__).resolve().parents[1])
    parser.add_argument("--check", action="store_true", help="only compare the pages with the data")
    parser.add_argument(
        "--drop-ways", action="store_true", help="take a workload that has fewer ways than before"
    )
    options = parser.parse_args()
    try:
        publish(options.files, options.root, options.check, options.drop_ways)
    except (OSError, ValueError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())

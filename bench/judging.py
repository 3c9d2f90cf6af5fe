"""Names all that can be measured, and holds each to the targets of its kind."""

from __future__ import annotations

from bench import cases, host_targets, targets, third_party
from bench.results import Result
from bench.workloads import COUNTED, THIRD_PARTY, WITHOUT_GPU, WORKLOADS

ALL = (*WORKLOADS, *cases.CASES, *COUNTED)
GROUPS = {"third_party": [program.name for program in THIRD_PARTY]}
GROUPS |= {group: [case.name for case in members] for group, members in cases.GROUPS.items()}


def judge(name: str, result: Result) -> list[targets.Verdict]:
    if name in cases.CASES:
        return list(cases.verdicts(cases.CASES[name], result))
    if name in WITHOUT_GPU:
        return list(host_targets.verdicts(name, result))
    return targets.verdicts(result)


def judge_all(measured: dict[str, Result]) -> list[targets.Verdict]:
    singly = [verdict for name, result in measured.items() for verdict in judge(name, result)]
    return third_party.verdicts(measured) + singly

"""The stress tests: a program of this folder, its environment, and what it must have exercised."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Case:
    command: str
    env: dict[str, str] = field(default_factory=dict)
    # Keys of CUPOOL_STATS that must not be zero.
    exercises: str = ""
    preloaded: bool = True


CASES = {
    "churn_is_right_on_the_bare_driver": Case("churn 0 3", preloaded=False),
    "churn_finds_no_wrong_byte": Case(
        "churn 0 3", exercises="fences parks pool_hits waits.threads waits.host_memory"
    ),
}

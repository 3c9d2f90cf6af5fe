"""Where the time went, in run --summary, compare and report. Times are made up, or not judged."""

from __future__ import annotations

import json
from typing import Any

from tests.command.harness import Bench, Outcome
from tests.command.report.browser import browsing
from tests.command.report.samples import BASE, GIB, MIB, MS, begin, page_of, report_of, save, solver
from tests.command.trace.writer import Writer

NOTE_TIME = 96
OPTION = "CUPOOL_FREE=no-pageable"


def _timed(trace: Writer, **calls: tuple[int, ...]) -> Writer:
    """For a second in all. Each kind has its count, its milliseconds and perhaps its bytes."""
    for name, (count, ms, *size) in ({"elapsed": (0, 1000)} | calls).items():
        trace.record("note", NOTE_TIME, text=f"{name} {count} {ms * MS} {sum(size)}")
    return trace


def _words(outcome: Outcome) -> str:
    return " ".join((outcome.expect(0).output + outcome.errors).split())


def _demo(bench: Bench) -> tuple[str, ...]:
    return ("--", str(bench.build / "tests/library/clients/demo"), "20")


def _counts(time: Any, *kinds: str) -> list[int]:
    return [time["calls"][kind]["count"] for kind in kinds]


def advice_names_what_took_the_most_and_what_would_help(bench: Bench) -> None:
    cases: list[tuple[dict[str, tuple[int, ...]], str, str]] = [
        ({"pageable_upload": (9, 600, 4 * GIB), "sync": (9, 300)}, "pageable", "took 60% of"),
        ({"pageable_download": (900, 800, 3600)}, "gpu", "80% went to waiting for the GPU"),
        ({"pinned_alloc": (3, 450), "device_alloc": (9, 90)}, "pinned", "Allocate less of it"),
        ({"array_alloc": (90, 40), "array_free": (90, 30)}, "array", "same shape and format"),
        ({"mapped_alloc": (8, 70), "mapped_free": (6, 0)}, "mapped", "in the same way"),
        ({"managed_alloc": (8, 10), "managed_free": (8, 90)}, "managed", "took 10% of"),
        ({"device_alloc": (8, 90), "device_free": (8, 0)}, "device", "raise CUPOOL_MAX_CACHED"),
        ({"register": (8, 90)}, "registered", "Register each buffer once"),
        ({"async_free": (8, 90)}, "async", "driver's own pool"),
        ({"free_wait": (2, 500)}, "waits", "The commonest reason is managed. The host can"),
        ({"hmm_wait": (2, 500)}, "hmm", OPTION),
        ({"hmm_wait": (10, 1)}, "host", "Also, 10 frees waited only because"),
        ({"managed_alloc": (1, 1), "sync": (1, 900)}, "gpu", "prefetch managed memory"),
        ({"setup": (1, 700), "device_alloc": (3, 49)}, "setup", "made only 3 allocations"),
    ]
    for calls, cause, words in cases:
        time = report_of(bench, *save(bench, _timed(solver(), **calls)))["time"]
        assert time["cause"] == cause and words in time["advice"], (calls, time["advice"])
        assert time["advice"].count(OPTION) == ("hmm_wait" in calls)


def advice_does_not_blame_the_cap_if_the_pool_serves_nearly_all(bench: Bench) -> None:
    trace = begin()
    trace.slab(BASE, 2 * MIB)
    for _ in range(10):
        trace.alloc(BASE, MIB, in_slab=True)
        trace.free(BASE)
    files = save(bench, _timed(trace, device_alloc=(10, 200), device_free=(10, 0)))
    assert "already serves" in report_of(bench, *files)["time"]["advice"]


def report_takes_the_last_totals_and_adds_up_processes(bench: Bench) -> None:
    first = _timed(_timed(solver(0), sync=(1, 5)), sync=(2, 100), of_a_later_version=(1, 1))
    files = save(bench, first, _timed(solver(1), sync=(3, 400), pageable_upload=(1, 2, MIB)))
    report = report_of(bench, *files)
    assert report["time"]["elapsed_ns"] == 2000 * MS
    assert report["time"]["calls"]["sync"] == {"count": 5, "ns": 500 * MS, "bytes": 0}
    assert [_counts(each["time"], "sync") for each in report["processes"]] == [[2], [3]]
    assert (
        "Time in calls, of 2.00 s synchronising 500.0 ms 25.0% 5 calls "
        "pageable uploads 2.0 ms 0.1% 1 call, 1.00 MiB No kind"
    ) in _words(bench.cupool("report", *files))


def report_gives_no_time_that_the_trace_lacks_and_refuses_a_damaged_one(bench: Bench) -> None:
    files = save(bench, solver())
    assert report_of(bench, *files)["time"] is None
    assert "Time in calls" not in _words(bench.cupool("report", *files))
    for text in ("sync 1 2", "sync 1 2 3 4", "<b> 1 2 3", ""):
        trace = solver()
        trace.record("note", NOTE_TIME, text=text)
        bench.cupool("report", *save(bench, trace)).expect(125, "a note on time is not")


def page_shows_where_the_time_went(bench: Bench) -> None:
    trace = _timed(solver(), sync=(2, 100), pageable_upload=(9, 600, 4 * GIB))
    with browsing(page_of(bench, *save(bench, trace))) as browser:
        assert browser.texts("#time td:first-child") == ["pageable uploads", "synchronising"]
        assert "took 60% of the time" in browser.text("#time")
        assert "4.00 GiB" in browser.text("#time")


def summary_compare_and_report_count_the_same_calls(bench: Bench) -> None:
    run = bench.cupool("run", "--json", "--trace=t.trace", *_demo(bench)).expect(0)
    for time in (
        json.loads(run.errors)["processes"][0]["time"],
        bench.cupool("compare", "--json", "--runs=2", *_demo(bench))
        .expect(0)
        .json["pooled"]["time"],
        report_of(bench, "t.trace")["time"],
    ):
        assert _counts(time, "device_alloc", "device_free", "free_wait") == [82, 82, 1]
        assert time["calls"]["pageable_download"]["bytes"] == 4096
        assert 0 < sum(calls["ns"] for calls in time["calls"].values()) <= time["elapsed_ns"]
    assert "device allocations" in _words(bench.cupool("run", "--summary", *_demo(bench)))


def nothing_is_timed_unless_it_is_asked_for(bench: Bench) -> None:
    for flags, has_time in (((), False), (("--times",), True)):
        bench.cupool("run", "--stats=s.json", *flags, *_demo(bench)).expect(0)
        assert ("time" in json.loads((bench.folder / "s.json").read_text())) == has_time
    summary = _words(bench.cupool("run", "--summary", *_demo(bench), CUPOOL_TIMES="0"))
    assert "hit rate" in summary and "device allocations" not in summary


def no_pageable_is_suggested_just_where_it_would_help(bench: Bench) -> None:
    for env, helps in (
        ({}, False),
        ({"SIMCUDA_PAGEABLE": "1"}, True),
        ({"SIMCUDA_PAGEABLE": "1", "CUPOOL_FREE": "no-pageable"}, False),
        ({"SIMCUDA_PAGEABLE": "1", "SIMCUDA_INTEGRATED": "1"}, False),
        ({"SIMCUDA_PAGEABLE": "1", "SIMCUDA_VERSION": "12020"}, False),
    ):
        for words in (
            ("run", "--summary", "--trace=t.trace", *_demo(bench)),
            ("report", "t.trace"),
            ("compare", "--runs=2", "--warmup=0", *_demo(bench)),
        ):
            assert (f"set {OPTION}" in _words(bench.cupool(*words, **env))) == helps, (env, words)
        assert (f"{OPTION} would" in _words(bench.cupool("info", **env))) == helps, env

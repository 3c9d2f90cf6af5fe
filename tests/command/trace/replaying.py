"""cupool replay, held against what the library itself does on the simulator."""

from __future__ import annotations

import json
import os
import pty
import subprocess
import time
from pathlib import Path

from tests.command.harness import Bench, Skip
from tests.command.trace.traces import (
    HOLES,
    MIB,
    NAME,
    TIGHT,
    differences,
    program,
    record,
    replay,
    run,
)
from tests.command.trace.writer import Writer

SAMPLES = Path(__file__).with_name("samples")
# With no decay, nothing depends on how fast the host is.
STEADY = "--decay=off"
OPTIONS = ("--split=0", "--free=wait", "--fill=zero", "--pool=off", "--max-cached=20M", "--guard")
MEMORY = ("peak_live_bytes", "peak_reserved_bytes", "driver_allocs", "pool_hits")


def replay_gives_every_statistic_of_the_run(bench: Bench) -> None:
    for fault in "kinds api suite churn double leak", "kinds api_size interior leak reset":
        for flags in (), ("--sites",), ("--split=0",), ("--free=wait",), ("--pool=off",):
            stats = record(bench, STEADY, *flags, "--", bench.client, FAULT=fault)
            assert stats["allocs"] > 30 and stats["bad_frees"]
            assert not (found := differences(stats, replay(bench))), (fault, flags, found)


def _replay_equals(bench: Bench, stats: dict[str, int]) -> None:
    replayed = replay(bench)
    assert replayed["exact"]
    assert not (found := differences(stats, replayed)), found


def replay_equals_a_run_that_opened_the_library_and_may_cache_nothing(bench: Bench) -> None:
    bench.run(
        *program(bench, "opened=20"),
        LIBRARY=str(bench.build / "shim/libcupool.so"),
        CUPOOL_MAX_CACHED="0",
        CUPOOL_TRACE=NAME,
        CUPOOL_STATS="stats.json",
    ).expect(0)
    stats = json.loads((bench.folder / "stats.json").read_text())
    assert stats["allocs"] == 20
    _replay_equals(bench, stats)


def replay_equals_a_run_on_an_integrated_gpu(bench: Bench) -> None:
    steps = ("--", *program(bench, *["large=600"] * 12))
    stats = record(bench, STEADY, *steps, SIMCUDA_INTEGRATED="1", SIMCUDA_MEMORY="4G")
    assert stats["driver_allocs"] >= 12, "such a GPU may cache no block of this size"
    _replay_equals(bench, stats)


def replay_equals_a_run_whose_slabs_decayed(bench: Bench) -> None:
    # Long enough that nothing decays during the calls, which would make the replay inexact.
    steps = program(bench, "mixed=99", "rest=2000", "mixed=99")
    stats = record(bench, "--decay=1s", "--", *steps)
    assert stats["driver_frees"]
    _replay_equals(bench, stats)


def replay_equals_a_run_that_compacted(bench: Bench) -> None:
    for more in (), ("free_kept=1",), ("export_kept",), [f"free_kept={n}" for n in range(4)]:
        stats = record(bench, STEADY, *TIGHT, "--", *program(bench, *HOLES, *more, "large=8"))
        assert stats["compactions"] == 1, more
        _replay_equals(bench, stats)


def replay_foretells_the_compaction_that_a_limit_needs(bench: Bench) -> None:
    steps = ("--", *program(bench, *HOLES, "free_kept=1"))
    plain = record(bench, STEADY, *steps)
    assert not plain["compactions"] and plain["peak_reserved_bytes"] > 120 * MIB
    (bench.folder / NAME).rename(bench.folder / "plain.trace")
    for flags, compactions in (TIGHT, 1), ((*TIGHT, "--compact=0"), 0):
        stats = record(bench, STEADY, *flags, *steps)
        foretold = replay(bench, *flags, name="plain.trace")
        assert (foretold["compactions"], foretold["failed_allocs"]) == (compactions, 0)
        found = set(differences(stats, foretold)) & {*MEMORY, "compactions", "reserved_bytes"}
        assert not found, (flags, found)


def replay_foretells_other_options(bench: Bench) -> None:
    steps = ("--", *program(bench, "mixed=400"))
    plain = record(bench, STEADY, *steps)
    (bench.folder / NAME).rename(bench.folder / "plain.trace")
    for flag in (*OPTIONS, f"--limit={plain['peak_reserved_bytes'] - 1}"):
        stats = record(bench, STEADY, flag, *steps)
        assert differences(plain, stats), f"{flag} changes nothing"
        foretold = replay(bench, flag, name="plain.trace")
        assert not (found := set(differences(stats, foretold)) & set(MEMORY)), (flag, found)
    assert replay(bench, "--free=wait", name="plain.trace")["waits"]["mode"] == plain["frees"]


def replay_starts_from_the_recorded_options(bench: Bench) -> None:
    steps = ("--", *program(bench, "mixed=400"))
    plain = record(bench, STEADY, *steps)
    unpooled = record(bench, STEADY, "--pool=off", *steps)
    assert replay(bench)["settings"] == {"CUPOOL_DECAY": "off", "CUPOOL_POOL": "off"}
    columns = replay(bench, "--with", "pool=on", "--with", "POOL=1, --max-cached=0")
    first, second = columns["with"]
    assert (first["name"], second["settings"]["CUPOOL_MAX_CACHED"]) == ("pool=on", "0")
    for stats, column in (unpooled, columns), (plain, first):
        assert all(stats[key] == column[key] for key in MEMORY)
    assert second["driver_allocs"] > first["driver_allocs"]
    table = bench.cupool("replay", "--with=pool=on", NAME).expect(0, "pool=on").output
    (row,) = (line.split() for line in table.splitlines() if line.startswith("driver allocations"))
    assert row[2:] == [str(unpooled["driver_allocs"]), str(plain["driver_allocs"])]


def replay_knows_when_parked_blocks_came_back(bench: Bench) -> None:
    for flags in (), ("--free=defer",):
        stats = record(bench, STEADY, *flags, "--", *program(bench, "streams=200", "mixed=50"))
        replayed = replay(bench)
        assert stats["parks"] == replayed["parks"] >= 200
        assert stats["peak_reserved_bytes"] > stats["peak_live_bytes"]
        assert abs(replayed["peak_reserved_bytes"] / stats["peak_reserved_bytes"] - 1) <= 0.1


def parked_block_waits_for_its_own_stream(bench: Bench) -> None:
    for done, slabs in (7, 1), (8, 2), (0, 1):
        trace = Writer()
        trace.alloc(4096, 32 * MIB)
        trace.free(4096, how="async", stream=7)
        trace.done(done)
        trace.alloc(4096, 32 * MIB)
        trace.save(bench.folder / NAME)
        assert replay(bench)["peak_reserved_bytes"] == slabs * 32 * MIB


def block_is_not_reused_while_its_free_waits(bench: Bench) -> None:
    trace = Writer()
    trace.alloc(4096, 32 * MIB, in_slab=True)
    trace.free(4096)
    trace.thread += 1
    trace.alloc(1 << 30, 32 * MIB, in_slab=True)
    trace.thread -= 1
    trace.wait("threads", 5000)
    trace.alloc(4096, 32 * MIB, in_slab=True)
    trace.save(bench.folder / NAME)
    replayed = replay(bench)
    assert (replayed["peak_reserved_bytes"], replayed["waits"]["threads"]) == (64 * MIB, 1)


def threads_that_miss_together_each_get_a_slab(bench: Bench) -> None:
    trace = Writer()
    for trace.thread in 1, 2:
        trace.record("miss", 10 << 3, MIB, 0, 1, 1)
    for trace.thread in 1, 2:
        trace.alloc(trace.thread << 30, MIB, in_slab=True)
    trace.save(bench.folder / NAME)
    assert replay(bench)["peak_reserved_bytes"] == 4 * MIB

    stats = record(bench, STEADY, "--", *program(bench, "overtaken"))
    assert stats["peak_reserved_bytes"] == 6 * MIB and not differences(stats, replay(bench))


def short_records_follow_the_last_long_one(bench: Bench) -> None:
    trace = Writer()
    trace.alloc(4096, 100, "pinned", in_slab=True)
    trace.record("alloc_again", 2 * 8, 200)
    trace.record("alloc_again", 2 * 8, 400)
    trace.last["address"] = 3 * 4096
    trace.free(4096, "pinned")
    trace.record("free_fenced", 2 * 16)
    trace.save(bench.folder / NAME)
    pinned = replay(bench)["kinds"]["pinned"]
    assert (pinned["peak_live_bytes"], pinned["live_bytes"]) == (700, 200)


def slabs_decay_in_the_traces_time(bench: Bench) -> None:
    trace = Writer()
    trace.alloc(4096, 100 * MIB)
    trace.free(4096)
    trace.time += 3 * 10**9
    trace.alloc(4096, 100 * MIB)
    trace.save(bench.folder / NAME)
    columns = replay(bench, "--with", "decay=4s")
    assert (columns["driver_allocs"], columns["with"][0]["driver_allocs"]) == (2, 1)


def fit_is_the_edge_at_which_the_program_runs(bench: Bench) -> None:
    steps = ("--", *program(bench, "mixed=400"))
    stats = record(bench, STEADY, *steps)
    fit = replay(bench, "--fit")["fit"]
    limit, lower = fit["limit_bytes"], fit["limit_bytes"] - fit["step_bytes"]
    assert fit["exhaustive"] and stats["peak_live_bytes"] <= limit <= stats["peak_reserved_bytes"]
    failing = replay(bench, f"--limit={lower}", status=1)
    assert failing["failed_allocs"] and failing["first_failure"]["reserved_bytes"] <= lower
    bench.cupool("replay", NAME, f"--limit={lower}").expect(1, "first out of memory after")
    piped = bench.run("sh", "-c", f'cat {NAME} | "$0" replay --fit --json -', bench.command)
    assert piped.expect(0).json["fit"] == fit
    run(bench, STEADY, f"--limit={limit}", *steps).expect(0)
    run(bench, STEADY, f"--limit={lower}", *steps).expect(3)


def fit_finds_a_limit_below_one_that_fails(bench: Bench) -> None:
    """From 50 MiB on, the first slab stays cached. The second block keeps it from the third."""
    trace = Writer()
    trace.note("setting", "CUPOOL_MAX_CACHED=64%")
    trace.note("setting", "CUPOOL_COMPACT=0")
    trace.alloc(4096, 32 * MIB, ordered=True)
    trace.free(4096)
    trace.time += 10**9
    trace.alloc(4096, 2 * MIB, ordered=True)
    trace.alloc(1 << 30, 40 * MIB, "async")
    trace.save(bench.folder / NAME)
    fit = replay(bench, "--fit")["fit"]
    assert (fit["limit_bytes"], fit["fails_at_bytes"]) == (42 * MIB, 72 * MIB - fit["step_bytes"])
    replay(bench, "--limit=66M", status=1)
    bench.cupool("replay", NAME, "--fit").expect(0, "42M runs only by a lucky packing")


def replay_can_pose_as_a_smaller_device(bench: Bench) -> None:
    record(bench, "--", *program(bench, "large=100"))
    assert replay(bench, "--device-memory=128M")["cached_bytes"] == 0
    too_small = replay(bench, "--device-memory=64M", "--fit", status=1)
    assert too_small["first_failure"]["size_bytes"] == 100 * MIB and too_small["fit"] is None


def replay_explains_bad_flags(bench: Bench) -> None:
    Writer().save(bench.folder / NAME)
    for words, cause in (
        ((), "name the file"),
        ((NAME, NAME), "one file"),
        (("nothing",), "No such file"),
        ((".",), "Is a directory"),
        ((NAME, "--with=splitt=0"), '"splitt" is no option'),
        ((NAME, "--with=split"), "has no value"),
        ((NAME, "--with=limit=lots"), '"lots" is not a size'),
        ((NAME, "--device-memory=50%"), "is not a size"),
        ((NAME, f"--stats={NAME}"), "names the trace itself"),
    ):
        bench.cupool("replay", *words).expect(125, cause)
    assert replay(bench, "--fit", "--stats=out.json")["allocs"] == 0
    assert json.loads((bench.folder / "out.json").read_text())["allocs"] == 0


def progress_shows_only_on_a_terminal(bench: Bench) -> None:
    data = Writer(pace=1).save(bench.folder / NAME).read_bytes()
    for ours, theirs in pty.openpty(), os.pipe():
        is_terminal = os.isatty(theirs)
        with subprocess.Popen(
            [bench.command, "replay", "-"],
            env=bench.environment(TERM="xterm"),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=theirs,
        ) as process:
            assert process.stdin
            # More than a pipe holds, so the command has started once this returns.
            process.stdin.write(data[:-4] + b"\x10\0\0\1" * 50000)
            process.stdin.flush()
            time.sleep(0.3)
            process.communicate(data[-4:], timeout=60)
        os.write(theirs, b".")
        shown = b""
        while not shown.endswith(b"."):
            shown += os.read(ours, 4096)
        assert process.returncode == 0, shown
        assert (b"reading:" in shown and shown.endswith(b"\r\033[K.")) == is_terminal, shown


def every_released_format_replays(bench: Bench) -> None:
    samples = sorted(SAMPLES.glob("version-*.trace"))
    assert samples
    for sample in samples:
        replayed = replay(bench, name=str(sample))
        stats = json.loads(sample.with_suffix(".json").read_text())
        assert not replayed["trace"]["warnings"]
        for key in "allocs", "peak_live_bytes", "live_bytes", "kinds", "scopes", "bad_frees":
            assert replayed[key] == stats[key], key


def released_trace_with_compactions_keeps_its_figures_in_a_report(bench: Bench) -> None:
    sample = SAMPLES / "version-1-compactions.trace"
    stats = json.loads(sample.with_suffix(".json").read_text())
    (process,) = bench.cupool("report", str(sample), "--json").expect(0).json["processes"]
    assert stats["compactions"] >= 2
    assert process["peak_reserved_bytes"] == stats["peak_reserved_bytes"]
    assert process["last_failure"]["reserved_bytes"] == stats["reserved_bytes"]


def report_counts_a_reused_array_or_mapped_range_as_the_run_did(bench: Bench) -> None:
    sample = SAMPLES / "version-2-kinds.trace"
    stats = json.loads(sample.with_suffix(".json").read_text())
    (process,) = bench.cupool("report", str(sample), "--json").expect(0).json["processes"]
    assert stats["pool_hits"] == 2
    for key in "driver_allocs", "peak_reserved_bytes":
        assert process[key] == stats[key], key


def replay_writes_its_statistics_over_no_trace(bench: Bench) -> None:
    record(bench, "--", *program(bench, "pairs=3"))
    trace = (bench.folder / NAME).read_bytes()
    (bench.folder / "other.trace").write_bytes(trace)
    bench.cupool("replay", "--stats", "other.trace", NAME).expect(125, "would overwrite")
    assert (bench.folder / "other.trace").read_bytes() == trace


def replay_names_a_planted_link_as_the_cause(bench: Bench) -> None:
    if os.geteuid():
        raise Skip("only root can make a link that is another user's")
    Writer().save(bench.folder / NAME)
    bench.folder.chmod(0o1777)
    (bench.folder / "victim").write_text("precious")
    (bench.folder / "out.json").symlink_to("victim")
    os.lchown(bench.folder / "out.json", 12345, 12345)
    bench.cupool("replay", NAME, "--stats=out.json").expect(125, "may have planted")
    assert (bench.folder / "victim").read_text() == "precious"

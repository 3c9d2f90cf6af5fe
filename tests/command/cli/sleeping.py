"""cupool sleep and cupool wake, and how the other commands show a sleep."""

from __future__ import annotations

import json
import os
import shutil
import signal
import struct
import subprocess
import time
from pathlib import Path

from tests.command.cli._publishers import MIB, PATIENCE, await_until, entry_of, start_resident
from tests.command.harness import STRANGER, Bench, need_root

MANUAL = {"CUPOOL_SLEEP": "manual"}
NOT_OPTED_IN = "has not opted in"
HELD = 6 * MIB  # by the resident, in whole pages


def _sleeps_of(bench: Bench, pid: int) -> int:
    """From a sample that was taken after this call began."""
    began = time.monotonic()
    _, entry = await_until(
        lambda: (time.monotonic() - began, entry_of(bench, pid)),
        lambda seen: seen[1]["age_seconds"] < seen[0],
    )
    return int(entry["statistics"]["sleeps"])


def sleep_and_wake_show_in_top_metrics_the_trace_and_the_report(bench: Bench) -> None:
    files = {"CUPOOL_TRACE": "run.trace", "CUPOOL_STATS": "stats.json"}
    with start_resident(bench, before=(), **MANUAL, **files) as resident:
        pid = str(resident.pid)
        bench.cupool("sleep", pid).expect(0, f"process {pid}: asleep, with 6 MiB moved")
        entry = await_until(lambda: entry_of(bench, resident.pid), lambda e: e["is_asleep"])
        assert (entry["state"], entry["statistics"]["sleeping_bytes"]) == ("running", HELD)
        bench.cupool("top").expect(0, "[asleep] resident")
        labels = f'{{pid="{pid}",program="resident"}}'
        bench.cupool("metrics").expect(
            0, f"cupool_sleeping_bytes{labels} {HELD}", f"cupool_sleeps_total{labels} 1"
        )
        assert bench.cupool("wake", "--json", pid).expect(0).json["processes"] == [
            {"pid": resident.pid, "is_reached": True, "is_done": True, "answer": "awake"}
        ]
        await_until(lambda: entry_of(bench, resident.pid), lambda e: not e["is_asleep"])
        bench.cupool("sleep", pid, pid).expect(0)
        resident.tell("cache")
        resident.process.communicate(timeout=PATIENCE)
    statistics = json.loads((bench.folder / "stats.json").read_text())
    assert (statistics["sleeps"], statistics["wakes"]) == (2, 2)
    report = bench.cupool("report", "--json", "run.trace").expect(0).json
    assert (report["sleeps"], report["wakes"], report["peak_sleeping_bytes"]) == (2, 2, HELD)
    bench.cupool("report", "run.trace").expect(0, "2 times, with up to 6.00 MiB on the host")


def spilling_shows_in_top_and_the_report(bench: Bench) -> None:
    settings = {"CUPOOL_SPILL": "1G", "CUPOOL_LIMIT": "4M", "CUPOOL_TRACE": "run.trace"}
    with start_resident(bench, before=(), CUPOOL_LOG="off", **settings) as resident:
        await_until(lambda: entry_of(bench, resident.pid)["statistics"]["spilled_bytes"])
        bench.cupool("top").expect(0, "[2.00 MiB spilled] resident")
        resident.process.communicate(timeout=PATIENCE)
    bench.cupool("report", "run.trace").expect(0, "Spilled        up to 2.00 MiB")


def process_that_stays_awake_says_why_and_gives_status_1(bench: Bench) -> None:
    transport = bench.build / "tests/library/clients/mock-libucp.so"
    with start_resident(bench, before=(), LD_PRELOAD=str(transport), **MANUAL) as resident:
        bench.cupool("sleep", str(resident.pid)).expect(1, "stays awake, because of libucp")


def only_a_process_that_has_opted_in_can_be_put_to_sleep(bench: Bench) -> None:
    with start_resident(bench) as plain, start_resident(bench, before=(), **MANUAL) as willing:
        both = bench.cupool("sleep", str(plain.pid), str(willing.pid))
        both.expect(125, NOT_OPTED_IN, f"process {willing.pid}: asleep")
        assert _sleeps_of(bench, plain.pid) == 0
    bench.cupool("wake", str(plain.pid)).expect(125, "there is no such process")


def sleep_refuses_what_is_no_process_id_before_it_acts(bench: Bench) -> None:
    bench.cupool("sleep").expect(125, "needs the id of a process")
    with start_resident(bench, before=(), **MANUAL) as resident:
        for word in ("server", "0", "1.5", "99999999999"):
            bench.cupool("sleep", str(resident.pid), word).expect(125, "is not a process id")
        assert _sleeps_of(bench, resident.pid) == 0


def another_users_process_cannot_be_put_to_sleep(bench: Bench) -> None:
    need_root()
    bench.folder.chmod(0o755)
    command = str(shutil.copy(bench.command, bench.folder))
    with start_resident(bench, before=(), **MANUAL) as resident:
        (bell,) = (
            each
            for each in Path(f"/proc/{resident.pid}/fd").iterdir()
            if "cupool-sleep" in os.readlink(each)
        )
        for words, status in (
            ([command, "sleep", str(resident.pid)], 125),
            (["cat", str(bell)], 1),
        ):
            tried = subprocess.run(words, user=STRANGER, group=STRANGER, capture_output=True)
            assert tried.returncode == status
        assert _sleeps_of(bench, resident.pid) == 0
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=STRANGER, group=STRANGER) as theirs:
        bench.cupool("sleep", str(theirs.pid)).expect(125, "another user's")


def stale_file_puts_no_process_to_sleep(bench: Bench) -> None:
    """It names this process, as one would whose owner's id has been used again."""
    contents = struct.pack("8sII", b"cupool\n", 1, os.getpid()).ljust(528, b"\0")
    with open(os.memfd_create("cupool-sleep"), "r+b", buffering=0) as stale:
        stale.write(contents)
        bench.cupool("sleep", str(os.getpid())).expect(125, NOT_OPTED_IN)
        assert os.pread(stale.fileno(), 1000, 0) == contents


def child_or_new_program_under_the_same_id_cannot_be_put_to_sleep(bench: Bench) -> None:
    with start_resident(bench, before=(), **MANUAL) as resident:
        for call in ("fork", "clone"):
            bench.cupool("sleep", str(resident.tell(call))).expect(125, NOT_OPTED_IN)
        assert _sleeps_of(bench, resident.pid) == 0
    with start_resident(bench, before=(), **MANUAL) as resident:
        resident.tell("exec")
        bench.cupool("sleep", str(resident.pid)).expect(125, NOT_OPTED_IN)


def stopped_process_is_not_waited_for(bench: Bench) -> None:
    with start_resident(bench, before=(), **MANUAL) as resident:
        resident.process.send_signal(signal.SIGSTOP)
        os.waitpid(resident.pid, os.WUNTRACED)
        bench.cupool("sleep", str(resident.pid)).expect(125, "it is stopped")


def process_that_closes_its_descriptors_can_still_be_put_to_sleep(bench: Bench) -> None:
    with start_resident(bench, before=(), **MANUAL) as resident:
        resident.tell("close")
        await_until(lambda: bench.cupool("sleep", str(resident.pid)).status == 0)
    assert (bench.folder / "data").stat().st_size == 0


def process_ends_with_its_last_thread_beside_all_of_cupools(bench: Bench) -> None:
    settings = {"CUPOOL_SPILL": "1G", "CUPOOL_LIMIT": "4M", "CUPOOL_LOG": "off"}
    with start_resident(bench, before=(), **MANUAL, **settings) as resident:
        assert resident.process.stdin
        resident.tell("leave", "ready?")
        bench.cupool("sleep", str(resident.pid)).expect(0)
        resident.process.stdin.close()
        assert resident.process.wait(PATIENCE) == 0

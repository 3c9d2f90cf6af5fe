"""CUPOOL_PUBLISH and cupool top."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import pty
import select
import shutil
import signal
import stat
import struct
import subprocess
import sys
import termios
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.command.cli._publishers import (
    BOARD,
    MIB,
    PATIENCE,
    await_until,
    boards_of,
    entry_of,
    head_of,
    old_board,
    publishing,
    settled,
    start_resident,
)
from tests.command.harness import CLI_TESTS, STRANGER, Bench, Skip, need_root

SAMPLES, IDENTITY_BYTES, DEVICES_BYTES = 8, 2088, 8 + 64 * 48  # as in board.h
NEVER_AWAY = dict.fromkeys(
    ("sleeps", "wakes", "sleeping_bytes", "spilled_bytes", "peak_spilled_bytes"), 0
)
OWN_SCREEN, USUAL_SCREEN = b"\033[?1049h", b"\033[?25h\033[?1049l"


def _row(table: str, pid: int) -> str:
    (row,) = (line for line in table.splitlines() if line.split()[:1] == [str(pid)])
    return row


def _own_pids(bench: Bench) -> tuple[str, ...]:
    words = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc")
    if not shutil.which("unshare") or bench.run(*words, "true").status:
        raise Skip("cannot make a PID namespace")
    return words


def top_gives_the_figures_and_keys_of_the_statistics_file(bench: Bench) -> None:
    with start_resident(
        bench, "an argument", CUPOOL_STATS="stats.json", CUPOOL_DECAY="off", RANK="3"
    ) as resident:
        resident.tell("cache")
        entry = await_until(
            lambda: entry_of(bench, resident.pid), lambda e: e["statistics"]["cached_bytes"]
        )
        row = _row(bench.cupool("top").expect(0, "RESERVED").output, resident.pid)
        resident.process.communicate(timeout=PATIENCE)
    statistics = json.loads((bench.folder / "stats.json").read_text())
    assert entry["statistics"] | {"scopes": {}} == statistics
    assert (entry["rank"], entry["state"], entry["command"][1:]) == (3, "running", ["an argument"])
    keys = ("live_bytes", "cached_bytes", "reserved_bytes", "peak_live_bytes")
    sizes = " ".join(f"{statistics[key] / MIB:.2f} MiB" for key in keys)
    assert " ".join(row.split()).startswith(f"{resident.pid} 3 {sizes}"), row
    assert row.endswith(" resident an argument")


def top_shows_failed_allocations_and_each_device_with_its_limit(bench: Bench) -> None:
    def rows() -> list[list[str]]:
        lines = bench.cupool("top").expect(0, "FAILED DEVICE", "LIMIT").output.splitlines()
        first = lines.index(_row("\n".join(lines), resident.pid))
        return [line.split() for line in lines[first:]]

    with start_resident(bench, CUPOOL_LIMIT="1G", SIMCUDA_DEVICES="3") as resident:
        assert [resident.tell("fail"), resident.tell("fail")] == [2, 2]
        await_until(
            lambda: entry_of(bench, resident.pid), lambda e: e["statistics"]["failed_allocs"] == 2
        )
        assert rows()[0][-5:] == ["2", "0", "1.00", "GiB", "resident"]
        resident.tell("spread")
        entry = await_until(
            lambda: entry_of(bench, resident.pid),
            lambda e: e["statistics"]["live_bytes"] > 11 * MIB,
        )
        own, first, second, *_ = rows()
    assert own[-4:] == ["2", "all", "-", "resident"] and first[-3:] == ["0", "1.00", "GiB"]
    assert second == ["0", "B", "8.00", "MiB", "2", "1.00", "GiB"]
    assert [(d["ordinal"], d["limit_bytes"], d["total_bytes"]) for d in entry["devices"]] == [
        (0, 1 << 30, 80 << 30),
        (2, 1 << 30, 80 << 30),
    ]
    reserved = [device["reserved_bytes"] for device in entry["devices"]]
    assert (sum(reserved), reserved[1]) == (entry["statistics"]["reserved_bytes"], 8 * MIB)


def top_reads_the_counters_of_earlier_libraries(bench: Bench) -> None:
    for version in (1, 2):
        then = json.loads((CLI_TESTS / f"samples/board-{version}.json").read_text())
        with publishing(old_board(version)):
            entry = entry_of(bench, os.getpid())
            row = _row(bench.cupool("top").output, os.getpid())
        assert entry["statistics"] == {"compactions": 0} | NEVER_AWAY | then["statistics"]
        assert (entry["rank"], entry["command"], entry["devices"]) == (5, then["command"], None)
        assert " ? ? ? " in " ".join(row.split()), row
    then = json.loads((CLI_TESTS / "samples/board-3.json").read_text())
    with publishing(old_board(3)):
        entry = entry_of(bench, os.getpid())
    assert entry["statistics"] == NEVER_AWAY | then["statistics"]
    assert (entry["devices"], entry["command"]) == (then["devices"], then["command"])


def top_shows_rates_while_calls_are_made(bench: Bench) -> None:
    def rates() -> Any:
        return entry_of(bench, resident.pid)["per_second"]

    with start_resident(bench, CUPOOL_FREE="wait") as resident:
        resident.tell("churn")
        busy = await_until(rates, lambda r: r["allocs"] and r["waits"] and not r["driver_allocs"])
        assert busy["allocs"] < 1100, "it sleeps for 1 ms after each"
        assert abs(busy["allocs"] - busy["frees"]) < 5
        resident.tell("rest")
        await_until(rates, lambda r: not any(r.values()))


def nothing_is_published_unless_asked_for(bench: Bench) -> None:
    with start_resident(bench, CUPOOL_PUBLISH="") as quiet, start_resident(bench) as asked:
        assert (
            entry_of(bench, asked.pid)
            and not entry_of(bench, quiet.pid)
            and not boards_of(quiet.pid)
        )


def killed_publisher_leaves_nothing(bench: Bench) -> None:
    with start_resident(bench, TMPDIR=str(bench.folder)) as resident:
        (board,) = boards_of(resident.pid)
        assert board.stat().st_nlink == 0 and stat.S_IMODE(board.stat().st_mode) == 0o600
        resident.process.kill()
        os.waitid(os.P_PID, resident.pid, os.WEXITED | os.WNOWAIT)
        assert not entry_of(bench, resident.pid) and not list(bench.folder.iterdir())


def published_counters_cannot_be_cut_short_under_the_program(bench: Bench) -> None:
    with start_resident(bench) as resident:
        (board,) = boards_of(resident.pid)
        with contextlib.suppress(PermissionError):
            os.truncate(board, 0)
        assert board.stat().st_size


def other_users_neither_see_nor_open_published_counters(bench: Bench) -> None:
    need_root()
    bench.folder.chmod(0o755)
    command = str(shutil.copy(bench.command, bench.folder))

    def as_stranger(*words: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(words, user=STRANGER, group=STRANGER, capture_output=True, text=True)

    with start_resident(bench) as resident:
        assert entry_of(bench, resident.pid)
        assert as_stranger("cat", str(boards_of(resident.pid)[0])).returncode == 1
        assert json.loads(as_stranger(command, "top", "--json").stdout)["processes"] == []
        assert "only root" in as_stranger(command, "top", "--all-users").stderr


def child_does_not_show_as_its_publishing_parent(bench: Bench) -> None:
    for call in ("fork", "clone"):
        with start_resident(bench) as resident:
            child = resident.tell(call)
            assert entry_of(bench, resident.pid) and not entry_of(bench, child)
            assert bool(boards_of(child)) == (call == "clone")
            assert BOARD not in Path(f"/proc/{child}/maps").read_text()


def publishing_ends_at_an_exec(bench: Bench) -> None:
    with start_resident(bench) as resident:
        assert entry_of(bench, resident.pid)
        resident.tell("exec")
        assert not entry_of(bench, resident.pid) and resident.process.poll() is None


def publisher_that_closes_all_descriptors_comes_back_and_keeps_its_files(bench: Bench) -> None:
    with start_resident(bench) as resident:
        resident.tell("close")
        settled(bench, resident.pid)
        assert (bench.folder / "data").stat().st_size == 0
        assert [int(board.name) >= 64 for board in boards_of(resident.pid)] == [True]


def publishing_takes_no_standard_descriptor(bench: Bench) -> None:
    with start_resident(bench, before=("sh", "-c", 'exec "$@" 2>&-', "sh")) as resident:
        assert [int(board.name) > 2 for board in boards_of(resident.pid)] == [True]


def publisher_shows_and_ends_after_its_main_thread_has_left(bench: Bench) -> None:
    with start_resident(bench, CUPOOL_DECAY="off") as resident:
        resident.tell("leave", "cache")
        await_until(lambda: "zombie" in Path(f"/proc/{resident.pid}/status").read_text())
        await_until(
            lambda: entry_of(bench, resident.pid), lambda e: e["statistics"]["cached_bytes"]
        )
        resident.process.communicate(timeout=PATIENCE)
        assert resident.process.returncode == 0


def stopped_publisher_is_marked_and_has_no_rates(bench: Bench) -> None:
    with start_resident(bench) as resident:
        resident.tell("churn")
        await_until(lambda: entry_of(bench, resident.pid), lambda e: e["per_second"]["allocs"])
        resident.process.send_signal(signal.SIGSTOP)
        entry = await_until(
            lambda: entry_of(bench, resident.pid), lambda e: e["state"] == "stopped"
        )
        assert entry["statistics"]["allocs"] and not any(entry["per_second"].values())
        assert "[stopped] resident" in _row(bench.cupool("top").output, resident.pid)


def top_sees_into_a_pid_namespace(bench: Bench) -> None:
    with start_resident(bench, str(bench.folder), before=_own_pids(bench)):
        listing = bench.cupool("top", "--json").json["processes"]
        assert [str(bench.folder)] in [each["command"][1:] for each in listing]


def top_without_a_process_says_how_to_get_one(bench: Bench) -> None:
    alone = (*_own_pids(bench), bench.command, "top")
    bench.run(*alone).expect(0, "cupool run --publish", "CUPOOL_PUBLISH=1")
    assert bench.run(*alone, "--json").json == {"schema": 1, "processes": [], "unreadable": []}


def top_names_damaged_and_newer_counters_and_skips_foreign_ones(bench: Bench) -> None:
    with start_resident(bench) as resident:
        settled(bench, resident.pid)
        resident.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, resident.pid, os.WSTOPPED)
        board = boards_of(resident.pid)[0].read_bytes()
    (current,), body = struct.unpack_from("I", board, 8), board[16:]

    def head(version: int = current) -> bytes:
        return head_of(version)

    def shown(*files: bytes) -> str:
        with publishing(*files):
            bench.cupool("top").expect(0)
            good, bad = (entry_of(bench, os.getpid(), part) for part in ("processes", "unreadable"))
        return str(good["state"] if good else bad["cause"] if bad else "nothing")

    # The first sample, made to be the newest and very old.
    ancient = struct.pack("QQ", 1, 1) + body[16:]
    assert shown(head() + ancient) == "stale"
    assert shown(b"", b"x" * 9000, head(current + 1), head() + ancient) == "stale"
    assert shown(b"", b"x" * 9000, b"other\0\0\0" + head()[8:] + body) == "nothing"
    assert "another version" in shown(head(current + 1) + body + b"more")
    assert "another version" in shown(head(0) + body)
    assert "damaged" in shown(head(1) + body)
    size = (len(body) - 8 - IDENTITY_BYTES) // SAMPLES
    devices = 8 + size - DEVICES_BYTES
    for count, ordinal in ((65, 0), (2, 0), (1, 64)):
        wrong = ancient[:devices] + struct.pack("QQ", count, ordinal) + ancient[devices + 16 :]
        assert "damaged" in shown(head() + wrong)
    huge_figure = ancient[:16] + b"\xff" * 8 + ancient[24:]
    for damaged in (body[:100], body + b"x", bytes(len(body)), b"\xff" * len(body), huge_figure):
        assert "damaged" in shown(head() + damaged)


def top_prints_no_control_character_of_a_command(bench: Bench) -> None:
    with start_resident(bench, "a\033[2J\nb\x9bc", "\udcff", "é", "x" * 5000) as resident:
        row = _row(bench.cupool("top", LC_ALL="C.UTF-8").output, resident.pid)
        assert "resident a?[2J?b?c ? é xxx" in row, row
        command = entry_of(bench, resident.pid)["command"]
        assert command[2:4] == ["?", "é"] and 1000 < len(command[4]) < 2048


def top_repeats_into_a_pipe_only_with_an_interval(bench: Bench) -> None:
    script = '"$0" top --json --interval 100ms | head -n 3'
    lines = bench.run("sh", "-c", script, bench.command).output.splitlines()
    assert [json.loads(line)["schema"] for line in lines] == [1, 1, 1]
    assert "\033" not in bench.cupool("top", TERM="xterm").expect(0).output
    for interval in ("0", "off", "soon"):
        bench.cupool("top", "--interval", interval).expect(125, "from 100ms to 1h")
    bench.cupool("top", "./solver").expect(125, "cupool run --publish -- ./solver")


@dataclass
class Terminal:
    process: subprocess.Popen[bytes]
    keyboard: int
    unread: bytes = b""

    def read_past(self, mark: bytes) -> bytes:
        while mark not in self.unread:
            assert select.select([self.keyboard], [], [], PATIENCE)[0], f"no {mark!r}"
            self.unread += os.read(self.keyboard, 65536)
        before, _, self.unread = self.unread.partition(mark)
        return before

    def echoes(self) -> bool:
        return bool(termios.tcgetattr(self.keyboard)[3] & termios.ECHO)


def _resize(terminal: int, width: int, height: int) -> None:
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", height, width, 0, 0))


@contextlib.contextmanager
def _top_on_terminal(bench: Bench, *flags: str) -> Iterator[Terminal]:
    def control() -> None:
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    keyboard, line = pty.openpty()
    _resize(keyboard, 200, 50)
    with subprocess.Popen(
        [bench.command, "top", *flags],
        env=bench.environment(TERM="xterm", LC_ALL="C.UTF-8"),
        stdin=line,
        stdout=line,
        start_new_session=True,
        preexec_fn=control,
    ) as process:
        try:
            terminal = Terminal(process, keyboard)
            terminal.read_past(OWN_SCREEN)
            yield terminal
        finally:
            process.kill()
            os.close(keyboard)
            os.close(line)


def top_restores_the_terminal_however_it_ends(bench: Bench) -> None:
    for key, status in ((b"q", 0), (b"\x03", -signal.SIGINT), (b"", -signal.SIGTERM)):
        with _top_on_terminal(bench, "--interval=1h") as terminal:
            assert not terminal.echoes()
            if key:
                os.write(terminal.keyboard, key)
            else:
                terminal.process.terminate()
            terminal.read_past(USUAL_SCREEN)
            assert terminal.process.wait(PATIENCE) == status and terminal.echoes()


def top_fits_a_terminal_that_shrinks(bench: Bench) -> None:
    def frame() -> list[str]:
        return terminal.read_past(b"\033[H").decode().replace("\033[2K", "").split("\r\r\n")

    with contextlib.ExitStack() as stack:
        for _ in range(3):
            settled(bench, stack.enter_context(start_resident(bench, "語" * 100)).pid)
        terminal = stack.enter_context(_top_on_terminal(bench, "--interval=100ms"))
        wide = await_until(frame, lambda lines: len(lines) == 50)
        assert "DRIVER/s" in wide[2] and "語" in "".join(wide)
        assert max(len(line) + line.count("語") for line in wide) in (199, 200)
        _resize(terminal.keyboard, 50, 5)
        narrow = await_until(frame, lambda lines: len(lines) == 5 and "more" in lines[4])
        assert narrow[2].split()[:3] == ["PID", "LIVE", "RESERVED"], narrow
        assert narrow[2].endswith("COMMAND") and "/s" not in narrow[2], narrow
        assert max(len(line) + line.count("語") for line in narrow) <= 50


def trial_of_top_passes_on_the_simulator(bench: Bench) -> None:
    bench.run(sys.executable, str(CLI_TESTS / "top_here.py"), str(bench.build)).expect(0, "\nok\n")

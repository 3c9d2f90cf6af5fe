"""The module's scopes and statistics, with and without the preload."""

from __future__ import annotations

import dataclasses
import json
import re
import sys
from typing import get_args

import cupool
import pytest

from tests.command.harness import ROOT
from tests.python.package.programs import MIB, Programs

HEADER = re.sub(r"(?s)/\*.*?\*/", "", (ROOT / "include/cupool.h").read_text())


@pytest.mark.parametrize(
    ("struct", "figures"),
    [("usage", cupool.Usage), ("statistics", cupool.Statistics), ("scope", cupool.ScopeStatistics)],
)
def test_figures_are_the_first_members_of_the_headers_struct(struct: str, figures: type) -> None:
    (body,) = re.findall(rf"(?s)struct cupool_{struct} {{(.*?)}}", HEADER)
    names = [field.name for field in dataclasses.fields(figures)]
    assert re.findall(r"(\w+)[,;]", body)[: len(names)] == names


def test_kinds_have_the_headers_numbers() -> None:
    for number, kind in enumerate(get_args(cupool.Kind), 1):
        assert f"CUPOOL_KIND_{kind.upper()} = {number}" in HEADER


def test_scopes_statistics_and_trim_follow_the_allocations(programs: Programs) -> None:
    source = """
        import asyncio, cupool
        from driver import MIB, allocate, free

        @cupool.scope("call")
        def call(size):
            "words"
            free(allocate(size))
            return size

        @cupool.scope("später")
        async def later():
            await asyncio.sleep(0)
            free(allocate(5 * MIB))

        kept = allocate(MIB)
        with cupool.scope("block") as block:
            assert call(size=8 * MIB) == 8 * MIB and call.__doc__ == "words"
            allocate(2 * MIB)
        try:
            with block:
                raise KeyError
        except KeyError:
            asyncio.run(later())
            free(allocate(16 * MIB))
        assert block.statistics() == cupool.ScopeStatistics(2, 2, 9 * MIB, 8 * MIB, 2 * MIB)
        assert cupool.scope("never").statistics().count == 0
        assert cupool.usage() == cupool.Usage(5, 3, 2, 3 * MIB, 19 * MIB)
        assert cupool.usage("pinned").allocs == 0
        cupool.reset_peak()
        before = cupool.statistics()
        assert before.peak_live_bytes == 3 * MIB
        assert cupool.trim() == before.reserved_bytes - cupool.statistics().reserved_bytes > 0
    """
    programs.preloaded(source, "--stats", "stats.json", "--decay", "1h").expect(0)
    scopes = json.loads((programs.folder / "stats.json").read_text())["scopes"]
    growth = {name: scope["peak_growth_bytes"] // MIB for name, scope in scopes.items()}
    assert growth == {"block": 8, "call": 8, "später": 5}


def test_sleep_reports_what_moved_or_raises_with_the_reason(programs: Programs) -> None:
    source = """
        import cupool
        from driver import MIB, allocate

        allocate(8 * MIB)
        try:
            report = cupool.sleep()
        except cupool.Error as error:
            raise SystemExit(error)
        assert report == cupool.SleepReport(8 * MIB, 0, 0, 0, 0, 0)
        assert cupool.statistics().sleeping_bytes == 8 * MIB
        cupool.wake()
        assert (cupool.statistics().wakes, cupool.statistics().sleeping_bytes) == (1, 0)
    """
    programs.preloaded(source, "--sleep", "manual").expect(0)
    programs.preloaded(source).expect(1, "stays awake, because of CUPOOL_SLEEP, which is off")


def test_import_loads_nothing_and_blind_figures_say_so(programs: Programs) -> None:
    source = """
        import cupool
        assert "libcupool" not in open("/proc/self/maps").read()
        with cupool.scope("step"):
            pass
        assert not cupool.is_preloaded()
        print("quiet so far", flush=True, file=__import__("sys").stderr)
        assert cupool.statistics().allocs == 0
    """
    outcome = programs.bare(source, LD_LIBRARY_PATH="")
    outcome.expect(0, "program.py:8: NotPreloadedWarning", "cupool run -- python")
    assert outcome.errors.startswith("quiet so far")


def test_scopes_do_nothing_where_cupool_is_disabled(programs: Programs) -> None:
    source = """
        import cupool
        with cupool.scope("step"):
            print("it ran")
        cupool.statistics()
    """
    programs.preloaded(source, "--disable").expect(1, "it ran", "cupool_get_statistics failed: ")


def test_misuse_is_named() -> None:
    with pytest.raises(TypeError, match="needs a name"):
        cupool.scope(print)  # type: ignore[arg-type]
    for name in ("", "a\0b"):
        with pytest.raises(ValueError, match="empty or hold a NUL"):
            cupool.scope(name)
    with pytest.raises(TypeError, match="generator"):
        cupool.scope("step")(lambda: (yield))
    with pytest.raises(ValueError, match="the kinds are device, async"):
        cupool.usage("gpu")  # type: ignore[arg-type]
    with pytest.raises(ValueError, match="own, off, cupool"):
        cupool.framework_pools("on")  # type: ignore[arg-type]


def test_launcher_hands_on_signals_and_environment_untouched(programs: Programs) -> None:
    show = ("run", "--", "sh", "-c", "grep SigIgn /proc/self/status; env | sort; exit 3")
    locale = {"LC_ALL": "", "LC_CTYPE": "", "LANG": "C"}
    direct = programs.cupool(*show, **locale).expect(3, "LD_PRELOAD")
    assert programs.run(sys.executable, "-m", "cupool", *show, **locale) == direct

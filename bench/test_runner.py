"""Tests of the runner's logic. Nothing here is timed: the stand-in's times are dictated."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from bench import host_targets, publish, results, rmm_logs, rounds, targets
from bench.cases import CASES
from bench.gpu import torch_cases
from bench.judging import judge
from bench.results import Result
from bench.targets import MIB
from bench.turns import Entry, environment_for
from bench.workloads import API, API_OPENED, WORKLOADS

HERE = Path(__file__).resolve().parent


def verdicts(row: str, **times: list[float]) -> dict[str, bool | None]:
    return {each.target: each.met for each in targets.verdicts(Result("", {row: times}))}


class Judging(unittest.TestCase):
    def test_ratios_pair_the_turns(self) -> None:
        result = Result("", {"row": {"a": [1, 2, 30, 8, 5], "b": [1, 1, 10, 2, 1]}})
        self.assertEqual(result.ratio("row", "a", "b"), (2, 3, 4))

    def test_a_limit_is_met_up_to_itself_and_no_further(self) -> None:
        for auto, met in ((120.0, True), (120.1, False)):
            judged = verdicts("resnet", auto=[auto], own=[100])
            self.assertIs(judged["at most 1.20× its own pool"], met)

    def test_eight_threads_must_match_both_peers(self) -> None:
        judged = verdicts("mixed_8_threads", auto=[2], wait=[2], cub=[3], rmm=[1])
        self.assertEqual([met for met in judged.values() if met is not None], [True, False, True])

    def test_each_form_of_the_api_must_beat_both_peers(self) -> None:
        judged = verdicts("mixed", api=[1], api_opened=[2], rmm=[2], async_tuned=[3])
        missed = [target for target, met in judged.items() if met is False]
        self.assertEqual(missed, ["C API, dlopen: faster than RMM"])
        self.assertEqual(list(judged.values()).count(True), 3)

    def test_python_stacks_are_held_to_the_pool_that_records_nothing(self) -> None:
        result = Result("", {"resnet": {"own": [100], "stacks": [126], "own_history": [150]}})
        (verdict,) = (each for each in targets.verdicts(result) if "stacks" in each.target)
        self.assertRegex(verdict.measured, "^1.26×.*own pool, history 1.50×")
        self.assertIs(verdict.met, False)

    def test_a_missing_peer_is_not_a_win(self) -> None:
        self.assertIsNone(verdicts("mixed_8_threads", auto=[2])["at most 1.00× RMM"])

    def test_a_pair_with_a_kernel_is_held_to_cub_and_to_wait(self) -> None:
        judged = verdicts("mixed_kernel", auto=[106], wait=[101], cub=[100])
        self.assertEqual(judged, {"at most 1.05× tuned CUB": False, "at most 1.05× `wait`": True})

    def test_reserved_memory_is_held_to_the_uncached_peak_in_whole_pages(self) -> None:
        result = Result("", {"resnet": {"auto": [1], "uncached": [1]}})
        for reserved, met in ((114 * MIB, True), (116 * MIB, False)):
            result.memory = {"auto": [1, reserved], "uncached": [1, 98 * MIB + 1]}
            self.assertIs(targets.NearBarePeak("").judge("resnet", result).met, met)

    def test_reserving_as_much_as_pytorch_is_a_miss(self) -> None:
        result = Result("", {"resnet": {"plugin": [1], "own": [1]}})
        for reserved, met in ((16, True), (17, False)):
            result.memory = {"plugin": [10, reserved], "own": [10, 17]}
            self.assertIs(targets.LessMemory("", "plugin").judge("resnet", result).met, met)

    def test_a_program_that_keeps_its_own_pool_is_judged_against_the_control(self) -> None:
        for again, met in (105, True), (101, False):
            times = {"own": [100.0], "own_preloaded": [102.0], "own_again": [float(again)]}
            verdict = targets.verdicts(Result("", {"jax_eager": times}))[0]
            self.assertRegex(verdict.measured, f"^1.020×.*control {again / 100:.3f}×")
            self.assertIs(verdict.met, met)

    def test_a_launch_is_judged_within_its_process(self) -> None:
        judged = verdicts("launch", auto=[206], auto_direct=[200], wait=[100], wait_direct=[100])
        self.assertEqual(list(judged.values()), [False, True])

    def test_every_way_takes_every_place_and_none_idles_long(self) -> None:
        orders = ["".join(rounds.rotated(list("abc"), turn)) for turn in range(4)]
        self.assertEqual(orders, ["abc", "cab", "bca", "abc"])


class Tracing(unittest.TestCase):
    HEAD = ["a banner", "Thread,Time,Action,Pointer,Size,Stream"]

    def parse(self, *events: str) -> rmm_logs.Trace:
        return rmm_logs.parse("", self.HEAD + [f"1,0,{event},0x0" for event in events])

    def test_only_what_takes_memory_is_replayed(self) -> None:
        trace = self.parse(
            *("allocate,0xa,5", "allocate,0x0,0", "allocate failure,0x0,9", "allocate,0xb,7"),
            *("free,0x0,0", "free,0xa,5", "allocate,0xa,6"),
        )
        self.assertEqual((trace.slots, trace.requests), (2, "0 5\n1 7\n0 0\n0 6\n"))

    def test_a_broken_trace_is_refused(self) -> None:
        for events, message in (
            ([], "no allocation"),
            (["free,0xa,5"], "not live"),
            (["allocate,0xa,5"] * 2, "while it is live"),
            (["allocate,0xa,-5"], "the size '-5'"),
        ):
            with self.assertRaisesRegex(ValueError, message):
                self.parse(*events)

    def test_only_the_plain_pairs_have_a_bound_on_their_own_time(self) -> None:
        result = Result("", {row: {"auto": [0.2]} for row in ("pair", "async_pair", "api_pair")})
        self.assertEqual([each.row for each in host_targets.verdicts("own_time", result)], ["pair"])

    def test_the_bare_peak_has_whole_pages_for_large_blocks_and_shared_ones_for_small(self) -> None:
        small = [f"allocate,0x{i},{MIB}" for i in range(3)]
        trace = self.parse(f"allocate,0xa,{MIB + 1}", *small, "free,0xa,1", "allocate,0xb,1")
        self.assertEqual(trace.bare_peak, 6 * MIB)

    def test_the_halves_have_equally_many_allocations(self) -> None:
        trace = self.parse("allocate,0xa,5", "free,0xa,5", "allocate,0xa,6")
        self.assertEqual(trace.first_half, "0 5\n0 0\n")

    def test_memory_may_reach_its_bounds_and_driver_calls_may_not(self) -> None:
        for over in 0, 1:
            stats = {"late_allocs": 1000, "late_driver_allocs": 19 + over}
            stats |= {"bare_peak_bytes": 200 * MIB, "peak_reserved_bytes": 246 * MIB + over}
            stats |= {"uncached_peak_bytes": 202 * MIB + over}
            judged = [each.met for each in host_targets.judge_trace("", stats)]
            self.assertEqual(judged, [not over] * 3)


class Cases(unittest.TestCase):
    def met(self, name: str, result: Result) -> list[bool | None]:
        return [each.met for each in judge(name, result)]

    def test_each_bound_is_met_up_to_itself_and_no_further(self) -> None:
        for name, measure, bare, last, beyond in (
            ("unload_model", "fits", 1000, 990, 989),
            ("never_frees", "used", 1000, 1016, 1017),
            ("steady_server", "in_use", 1000, 1400, 1401),
            ("steady_server", "served", 0, 2_000_000, 1_999_999),
            ("slow_overlap", "kept", 50, 51, 51.1),
            ("stall_pinned", "worst", 0.5, 2.5, 2.6),
            ("stall_trade", "call", 7, 9, 9.1),
            ("failing_allocation", "call", 9, 59, 59.1),
            ("neighbour_holes", "wait", 200, 2500, 2501),
            ("forced_compactions", "compactions", 0, 10_000, 9_999),
            ("torch_compacted", "compactions", 0, 1, 0),
        ):
            for ours, met in (last, True), (beyond, False):
                result = Result("", measures={measure: {"bare": bare, "auto": ours}})
                self.assertEqual(set(self.met(name, result)) - {None}, {met}, (name, ours))

    def test_a_failure_is_a_miss_and_a_missing_yardstick_is_no_win(self) -> None:
        worst = {"worst": {"bare": 1.0, "auto": 1.0}}
        for way, met in ("auto", False), ("bare", None):
            self.assertEqual(
                self.met("stall_one", Result("", measures=worst, failed={way: "x"})), [met]
            )
        self.assertEqual(self.met("stall_one", Result("", measures={"worst": {"auto": 1}})), [None])

    def test_each_case_has_a_program(self) -> None:
        sources = "".join(path.read_text() for path in HERE.glob("limits/*.c"))
        own = {name for name in CASES if (HERE / f"{CASES[name].program}.cu").exists()}
        in_python = {name for name, case in CASES.items() if case.needs_torch}
        compiled = CASES.keys() - own - in_python
        self.assertEqual(set(re.findall(r"SCENARIO\((\w+)\)", sources)), compiled)
        self.assertEqual(in_python, torch_cases.BY_NAME.keys())

    def test_python_has_the_headers_flag(self) -> None:
        header = (HERE.parent / "include/cupool.h").read_text()
        found = re.findall(r"#define CUPOOL_TRIM_HOLES (0x\w+)U", header)
        self.assertEqual(found, [hex(torch_cases.TRIM_HOLES)])


class Publishing(unittest.TestCase):
    PAGE = "Text.\n<!-- generated: targets -->\nstale\n<!-- end -->\nMore.\n"

    def test_tables_replace_what_is_marked_and_show_losses(self) -> None:
        made = publish.sections({"resnet": Result("GPU", {"resnet": {"auto": [3], "own": [2]}})})
        page = publish.fill(self.PAGE, made)
        self.assertIn("| at most 1.20× its own pool |  | `resnet` **1.50× (1.50–1.50)** |", page)
        self.assertRegex(page, r"(?s)\AText\.\n(?!.*stale).*More\.\n\Z")
        self.assertEqual(publish.fill(page, made), page)

    def test_many_wins_are_counted_and_every_loss_is_listed(self) -> None:
        times = {f"row{i}": {"auto": [1.0 + i // 6], "wait": [1.0]} for i in range(12)}
        line = publish.sections({"pairs": Result("GPU", times)})["targets"].splitlines()[-1]
        self.assertIn("| 6 of 12 |", line)
        self.assertEqual(line.count("**2.00×"), 6)

    def test_the_check_fails_if_any_page_is_stale_or_has_no_tables(self) -> None:
        measured = {"resnet": Result("GPU", {"resnet": {"auto": [3], "own": [2]}})}
        fresh = publish.fill(self.PAGE, publish.sections(measured))
        good = [fresh] * len(publish.PAGES)
        stale = [[*good[:at], self.PAGE, *good[at + 1 :]] for at in range(len(good))]
        for texts in good, *stale, [*good[1:], ""]:
            with tempfile.TemporaryDirectory() as root:
                for page, text in zip(publish.PAGES, texts):
                    Path(root, page).parent.mkdir(exist_ok=True)
                    Path(root, page).write_text(text)
                results.save(measured, Path(root, "docs/performance.json"))
                command = [sys.executable, "-m", "bench.publish", "--check", "--root", root]
                status = subprocess.run(command, capture_output=True).returncode
                self.assertEqual(status, int(texts != good))

    def publish_over(self, old: Result, name: str, new: Result, *flags: str) -> tuple[str, str]:
        """What it says, and the page that it leaves, over earlier figures for resnet."""
        with tempfile.TemporaryDirectory() as root:
            for page in publish.PAGES:
                Path(root, page).parent.mkdir(exist_ok=True)
                Path(root, page).write_text(self.PAGE + self.PAGE.replace("targets", "latency"))
            results.save({"resnet": old}, Path(root, "docs/performance.json"))
            results.save({name: new}, Path(root, "new.json"))
            command = [sys.executable, "-m", "bench.publish", "--root", root, f"{root}/new.json"]
            done = subprocess.run([*command, *flags], capture_output=True, text=True)
            return done.stdout + done.stderr, Path(root, publish.PAGES[0]).read_text()

    def test_publishing_one_case_keeps_the_other_figures(self) -> None:
        old = Result("GPU", {"resnet": {"auto": [3], "own": [2]}})
        new = Result("GPU", measures={"worst": {"bare": 0.5, "auto": 40}})
        said, page = self.publish_over(old, "stall_one", new)
        self.assertIn("keep their earlier figures: resnet", said)
        self.assertIn("`resnet` **1.50×", page)
        self.assertIn("| 0.500 ms | 40.0 ms | at most bare + 2 ms | **MISSED** |", page)
        self.assertRegex(page, "`stall_async` .* not measured")

    def test_a_workload_with_fewer_ways_is_published_only_on_request(self) -> None:
        old = Result("GPU", {"resnet": {"auto": [3], "own": [2]}})
        new = Result("GPU", failed={"auto": "x"})
        said, page = self.publish_over(old, "resnet", new)
        self.assertIn("lacks the ways own", said)
        self.assertIn("stale", page)
        self.assertNotIn("stale", self.publish_over(old, "resnet", new, "--drop-ways")[1])

    def test_an_unknown_marker_is_refused(self) -> None:
        with self.assertRaisesRegex(ValueError, "no table 'targets'"):
            publish.fill(self.PAGE, {"other": ""})


class Running(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.build = Path(folder.name)
        for name in ("shim", "bench/gpu"):
            (self.build / name).mkdir(parents=True)
        (self.build / "shim/libcupool.so").touch()  # the loader complains, and goes on
        program = self.build / "bench/gpu/thrust_pipeline"
        program.write_text(f"#!{sys.executable}\n{(HERE / 'stand_in.py').read_text()}")
        program.chmod(0o755)

    def bench(self, *arguments: str, auto: float = 100) -> tuple[int, str]:
        times = json.dumps({"bare": 400, "auto": auto, "wait": 110})
        done = subprocess.run(
            [sys.executable, "-m", "bench", f"--build={self.build}", "--turns=3"]
            + ["--rounds=1", f"--json={self.build}/out.json", "thrust_pipeline", *arguments],
            env=os.environ
            | {"STAND_IN_TIMES": times, "PYTHONPATH": str(HERE.parent), "CUPOOL_FREE": "x"},
            capture_output=True,
            text=True,
        )
        return done.returncode, done.stdout + done.stderr

    def result(self) -> Result:
        return results.load(self.build / "out.json")["thrust_pipeline"]

    def test_a_good_run_keeps_every_turn_but_the_first(self) -> None:
        status, output = self.bench("--rounds", "2", "launches")
        self.assertEqual(status, 0, output)
        self.assertIn("4.00× (4.00–4.00) | met", output)
        self.assertIn("not built", output)
        result = self.result()
        self.assertEqual(result.times["thrust_pipeline"]["auto"], [200, 300, 100] * 2)
        self.assertEqual(result.memory["wait"], [1 << 20, 2 << 20])
        self.assertEqual(result.stats["auto"]["allocs"], 1)

    def test_a_rough_way_pairs_with_the_first_round(self) -> None:
        command = [str(self.build / "bench/gpu/thrust_pipeline")]
        settings = {"STAND_IN_TIMES": '{"bare": 1}', "PYTHONPATH": str(HERE.parent)}
        entries = [Entry(way, command, settings=settings) for way in ("fine", "rough")]
        entries.append(Entry("bad", command, settings=settings | {"STAND_IN_FAULT": "bad_exit"}))
        result = Result("")
        rounds.measure(result, entries, rounds.Plan(3, 2, together=2, rough=("rough",)), 30)
        expected = {"fine": [2, 3] * 3, "rough": [2, 3], "bad": [2, 3]}
        self.assertEqual(result.times["thrust_pipeline"], expected)
        self.assertEqual(result.ratio("thrust_pipeline", "fine", "rough"), (1, 1, 1))
        self.assertEqual(list(result.failed), ["bad"])

    def test_a_direct_time_is_kept_beside_its_way(self) -> None:
        self.bench("--also", "other=,STAND_IN_DIRECT=7")
        self.assertEqual(self.result().times["thrust_pipeline"]["other_direct"], [7] * 3)

    def test_an_opened_library_is_not_preloaded(self) -> None:
        for way, preloaded in ((API, True), (API_OPENED, False)):
            entry = WORKLOADS["thrust_pipeline"].entry(way, self.build)
            assert isinstance(entry, Entry)
            environment = environment_for(entry, Path("stats"))
            self.assertIs("LD_PRELOAD" in environment, preloaded)
            self.assertLessEqual({"BENCH_LIBRARY", "CUPOOL_STATS"}, environment.keys())

    def test_a_missed_target_fails_the_run(self) -> None:
        status, output = self.bench(auto=120)
        self.assertEqual(status, 1)
        self.assertIn("3 met, 1 missed", output)

    def test_a_differing_checksum_fails_the_run(self) -> None:
        status, output = self.bench("--also", "other=,STAND_IN_FAULT=wrong")
        self.assertEqual(status, 1)
        self.assertIn("DIFFER", output)

    def test_failing_ways_are_reported_and_the_others_go_on(self) -> None:
        faults = {
            "crash": "out of luck",
            "hang": "timed out",
            "nonsense": "answered a turn with",
            "unseen": "saw no allocation",
            "bad_exit": "exit status 1",
        }
        ways = [f"--also={fault}=,STAND_IN_FAULT={fault}" for fault in faults]
        status, output = self.bench("--timeout", "5", "--rounds", "2", *ways)
        self.assertEqual(status, 1)
        self.assertIn("4 met, 0 missed", output)
        result = self.result()
        self.assertEqual(len(result.times["thrust_pipeline"]["auto"]), 6)
        for fault, reason in faults.items():
            self.assertIn(reason, result.failed[fault])

    def test_bad_arguments_are_named(self) -> None:
        for arguments, message in (
            ("resnett", "no workload 'resnett'"),
            ("--ways=cubb", "no way 'cubb'"),
            ("--no-gpu", "thrust_pipeline needs a GPU"),
            ("missing.csv", "cannot replay missing.csv"),
            ("--turns=0", "above zero"),
            ("--also=old", "is not NAME="),
            ("--also=old=missing.so", "no library missing.so"),
            ("--also=auto=", "a name of its own"),
            (f"--json={self.build}/no/file", "cannot write"),
        ):
            status, output = self.bench(arguments)
            self.assertEqual(status, 2)
            self.assertIn(message, output)


class RunningCases(unittest.TestCase):
    def bench(self, script: str, *arguments: str) -> tuple[int, str, dict[str, Result]]:
        """The shell script stands in for the cases' program."""
        with tempfile.TemporaryDirectory() as build:
            program = Path(build, "bench/limits/cases")
            for file in program, Path(build, "shim/libcupool.so"):
                file.parent.mkdir(parents=True)
                file.touch(0o755)
            stats = """echo '{"allocs": 1, "compactions": 10000}' >"${CUPOOL_STATS:-/dev/null}" """
            program.write_text(f"#!/bin/sh\n{stats}\n{script}")
            done = subprocess.run(
                [sys.executable, "-m", "bench", f"--build={build}", f"--json={build}/out.json"]
                + list(arguments),
                capture_output=True,
                text=True,
            )
            return done.returncode, done.stdout + done.stderr, results.load(Path(build, "out.json"))

    def test_a_group_goes_on_past_cases_that_fail(self) -> None:
        script = """
            echo @figure worst 1; echo @figure call 1; echo @figure wait 0
            case $1 in
            stall_device) echo out of luck; exit 3 ;;
            stall_pinned) sleep 600 ;;
            stall_one) echo skip: too small; exit 77 ;;
            esac"""
        status, output, measured = self.bench(script, "latency", "--timeout=2")
        self.assertEqual(status, 1)
        self.assertRegex(measured["stall_device"].failed["auto"], "(?s)status 3.*out of luck")
        self.assertIn("timed out", measured["stall_pinned"].failed["bare"])
        self.assertEqual(measured["stall_pinned"].measures["worst"], {"bare": 1, "auto": 1})
        self.assertIn("too small", output)
        self.assertNotIn("stall_one", measured)
        self.assertIn("printed no figure", measured["slow_overlap"].failed["auto"])
        self.assertEqual(measured["neighbour_sync"].measures["wait"], {"bare": 0, "auto": 0})
        self.assertIn("6 met", output)

    def test_the_server_computes_its_yardstick_and_never_runs_bare(self) -> None:
        script = 'echo @figure served "$2"; echo @figure in_use 13; echo @bare in_use 10'
        status, output, measured = self.bench(script, "steady_server")
        self.assertEqual(status, 0, output)
        expected = {"served": {"auto": 2_000_000}, "in_use": {"auto": 13, "bare": 10}}
        self.assertEqual(measured["steady_server"].measures, expected)

    def test_compactions_count_only_with_the_bare_checksum(self) -> None:
        for checksum, expected in ("7", 0), ("7${LD_PRELOAD:+1}", 1):
            script = f"echo @figure opened 1; echo @checksum {checksum}"
            status, output, _ = self.bench(script, "forced_compactions")
            self.assertIn("2 met", output)
            self.assertEqual((status, "DIFFER" in output), (expected, bool(expected)))


if __name__ == "__main__":
    unittest.main()

"""Tests of how other people's programs are run, judged and shown. No verdict rests on a clock."""

from __future__ import annotations

import itertools
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from bench import publish, results, targets, third_party
from bench.gpu import programs
from bench.judging import judge, judge_all
from bench.results import Result, whole
from bench.turns import Entry, Player
from bench.workloads import AUTO, ROOT, THIRD_PARTY, WORKLOADS, python_path

IN_THE_MEAN = [program.name for program in THIRD_PARTY if program.allocates]


def sped_up(name: str, gain: float) -> Result:
    loop = {"bare": [6000.0], "bare_again": [6000.0], "auto": [6000 / gain]}
    return Result(
        "GPU", {name: loop, whole(name): {"bare": [3e6], "bare_again": [4e6], "auto": [2e6]}}
    )


def all_sped_up(gain: float) -> dict[str, Result]:
    return {program.name: sped_up(program.name, gain) for program in THIRD_PARTY}


class Judging(unittest.TestCase):
    def test_the_mean_is_geometric_and_leaves_out_the_program_that_does_not_allocate(self) -> None:
        measured = all_sped_up(1)
        measured["transformers_generate"] = sped_up("transformers_generate", 1000)
        for mean, met in (1.51, True), (1.49, False):
            measured["cupy_fft"] = sped_up("cupy_fft", mean ** len(IN_THE_MEAN))
            verdict = judge_all(measured)[0]
            self.assertEqual((verdict.measured[:5], verdict.met), (f"{mean}×", met))

    def test_a_few_programs_give_no_mean(self) -> None:
        for count, met in (6, None), (7, True):
            measured = {name: sped_up(name, 2) for name in IN_THE_MEAN[:count]}
            verdict = third_party.mean_speed_up(measured)
            self.assertIs(verdict.met, met)
            self.assertIn(f"{count} of {len(IN_THE_MEAN)}", verdict.measured)

    def test_a_program_that_goes_wrong_does_not_drop_out_of_the_mean(self) -> None:
        for wrong in Result("", failed={"auto": "x"}), Result("", checksums={"cupy_fft": "1, 2"}):
            verdict = third_party.mean_speed_up(all_sped_up(2) | {"cupy_fft": wrong})
            self.assertIs(verdict.met, False)

    def test_the_control_excuses_its_own_noise_on_either_side_and_no_more(self) -> None:
        for row in "cupy_fft", "managed_host_4KiB":
            for again, (auto, met) in itertools.product((125, 80), ((125, True), (126, False))):
                result = Result("", {row: {"bare": [100], "bare_again": [again], "auto": [auto]}})
                self.assertEqual([each.met for each in targets.verdicts(result)], [met])

    def test_without_its_control_a_program_is_not_judged(self) -> None:
        result = Result("", {"cupy_fft": {"bare": [2], "auto": [1]}})
        self.assertEqual([each.met for each in judge("cupy_fft", result)], [None])

    def test_each_limit_is_met_up_to_itself_and_no_further(self) -> None:
        for row, last in (
            ("jax_platform", 1000),
            ("cupy_managed_kmeans", 130),
            ("managed_gpu_16MiB", 90),
            ("array_pair", 90),
        ):
            for auto, met in (last, True), (last + 1, False):
                times = {"bare": 1800, "bare_again": 1800, "own": 100, "auto": auto}
                result = Result("", {row: {way: [time] for way, time in times.items()}})
                self.assertEqual([each.met for each in targets.verdicts(result)], [True, met], row)


class Showing(unittest.TestCase):
    def test_the_page_has_the_loop_the_process_and_their_controls(self) -> None:
        self.assertIn(
            "| `cupy_fft` | 6.00 ms | 2.00 ms | 3.00× (3.00–3.00) | 1.000× (1.000–1.000) "
            "| 3.00 s | 2.00 s | 1.50× | 0.75× |",
            publish.sections(all_sped_up(3))["third_party"],
        )

    def test_the_readme_keeps_losses_failures_and_gaps(self) -> None:
        measured = all_sped_up(0.5)
        measured["astra_sirt"].checksums = {"astra_sirt": "bare 1, auto 2"}
        measured["xgboost_train"].failed = {"auto": "x"}
        del measured["cupy_affine"]
        headline = publish.sections(measured)["headline"]
        self.assertIn("host image | 6.00 ms | 12.0 ms | 0.50× | 1.50× |", headline)
        self.assertIn("ASTRA tomography | **results differ** |  |", headline)
        self.assertIn("XGBoost training | **failed** |  |", headline)
        self.assertIn("texture | not measured |  |", headline)


class Running(unittest.TestCase):
    # Stands in for both NumPy and CuPy, and for cupool's statistics.
    ANYTHING = """
import os, pathlib
class Anything:
    def __getattr__(self, name): return self
    def __call__(self, *arguments): return self
    def tobytes(self): return os.environ.get("RESULT", "").encode()
random = fft = abs = asarray = asnumpy = Anything()
pathlib.Path(os.environ.get("CUPOOL_STATS", os.devnull)).write_text('{"allocs": 1}')
"""

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def test_each_program_has_a_loop(self) -> None:
        self.assertEqual([loop.__name__ for loop in programs.LOOPS], [p.name for p in THIRD_PARTY])

    def test_a_run_times_the_loop_and_the_process_and_compares_the_results(self) -> None:
        (self.folder / "shim").mkdir()
        (self.folder / "shim/libcupool.so").touch()
        for module in "numpy", "cupy":
            (self.folder / f"{module}.py").write_text(self.ANYTHING)
        for more, same in ([], True), (["--also=other=,RESULT=another"], False):
            done = subprocess.run(
                [sys.executable, "-m", "bench", "--build=.", "--json=out.json", "cupy_fft"]
                + ["--rounds=2", "--turns=3", *more],
                cwd=self.folder,
                env=os.environ | python_path(self.folder),
                capture_output=True,
                text=True,
            )
            self.assertIn("Whole process", done.stdout, done.stderr)
            result = results.load(self.folder / "out.json")["cupy_fft"]
            self.assertEqual((result.failed, result.checksums["cupy_fft"] == "same"), ({}, same))
            for way in "bare", "bare_again", "auto":
                self.assertEqual([len(ways[way]) for ways in result.times.values()], [6, 2])

    def test_a_process_is_charged_for_its_start_turns_and_exit_but_not_for_waiting(self) -> None:
        settings = python_path() | {"STAND_IN_TIMES": '{"bare": 1}'}
        entry = Entry("bare", [sys.executable, str(ROOT / "bench/stand_in.py")], settings=settings)
        now, hear = [0], Player.hear

        def hear_after_a_second(player: Player, word: str, deadline: float) -> list[str] | None:
            now[0] += 1
            return hear(player, word, deadline)

        clock = mock.patch("bench.turns.time", monotonic=lambda: now[0])
        with clock, mock.patch.object(Player, "hear", hear_after_a_second):
            player = Player(entry, self.folder)
            self.addCleanup(player.stop)
            player.learn_rows(600)
            for _ in range(2):
                now[0] += 10
                player.take_turn(player.rows[0], 600)
            now[0] += 10
            player.dismiss()
            player.finish(Result(""), 600)
        self.assertEqual(player.busy_seconds, 4)

    def entry(self, name: str, *installed: str) -> Entry | str:
        search = mock.patch("importlib.util.find_spec", installed.__contains__)
        with search, mock.patch("bench.workloads.FETCHED", self.folder):
            return WORKLOADS[name].entry(AUTO, self.folder)

    def test_a_missing_package_is_named_with_the_way_to_get_it(self) -> None:
        self.assertEqual(
            self.entry("safetensors_load", "safetensors", "numpy"), "Python has no torch"
        )
        self.assertEqual(
            self.entry("astra_sirt"), "Python has no astra; run scripts/fetch-programs"
        )
        (self.folder / "astra/astra").mkdir(parents=True)
        self.assertEqual(self.entry("astra_sirt"), "Python has no scipy")

    def test_a_fetched_folder_is_seen_by_its_own_program_alone(self) -> None:
        (self.folder / "astra/astra").mkdir(parents=True)
        for name, seen in ("astra_sirt", True), ("cupy_fft", False):
            entry = self.entry(name, "scipy", "numpy", "cupy")
            assert isinstance(entry, Entry)
            self.assertIs(str(self.folder / "astra") in entry.settings["PYTHONPATH"], seen)


if __name__ == "__main__":
    unittest.main()

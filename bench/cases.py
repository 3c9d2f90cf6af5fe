"""The cases: programs that show what fits and what stalls, each with its figures and targets.

A case has the GPU to itself and takes no turns. It prints `@figure NAME VALUE`, and perhaps
`@checksum TEXT`. One that would take too long on the bare driver computes that figure, and prints
`@bare NAME VALUE`. Other output is shown only if it fails.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from bench.results import Result
from bench.targets import Verdict, figure

SERVER_REQUESTS = 2_000_000
COMPACTIONS = 10_000
DECAY_MS = 2000


@dataclass(frozen=True)
class Bound:
    text: str
    holds: Callable[[float, float], bool]  # takes cupool's figure, and the bare driver's
    needs_bare: bool = True


def bare_plus(most: float, unit: str) -> Bound:
    return Bound(f"at most bare + {most:g} {unit}", lambda ours, bare: ours <= bare + most)


def bare_times(most: float) -> Bound:
    return Bound(f"at most {most:g}× bare", lambda ours, bare: ours <= bare * most)


def as_fast(times: float) -> Bound:
    return Bound(f"at least {times:g}× as fast as bare", lambda ours, bare: ours * times <= bare)


def at_least(least: int, text: str) -> Bound:
    return Bound(text, lambda ours, _: ours >= least, needs_bare=False)


FITS = Bound("fits what bare fits, within 1%", lambda ours, bare: 100 * ours >= 99 * bare)
NO_STALL = bare_plus(2, "ms")
SERVED_SOON = Bound(
    "served within the decay time + 0.5 s", lambda ours, _: ours <= DECAY_MS + 500, needs_bare=False
)


@dataclass(frozen=True)
class Measure:
    name: str  # as the program prints it
    title: str
    unit: str = ""
    bound: Bound | None = None
    is_statistic: bool = False  # the name is a key of CUPOOL_STATS
    is_ours: bool = False  # the bare driver has no such figure

    def show(self, value: float) -> str:
        number = figure(value) if self.unit in ("ms", "%") else f"{value:,.0f}"
        return f"{number} {self.unit}".strip()


@dataclass(frozen=True)
class Case:
    name: str
    measures: tuple[Measure, ...]
    arguments: tuple[str, ...] = ()
    needs_torch: bool = False
    runs_bare: bool = True
    timeouts: int = 1  # how many times --timeout a way may take
    at_once: bool = False  # its ways may share the GPU, since no figure is of time or of room
    program: str = "limits/cases"
    settings: dict[str, str] = field(default_factory=dict)  # for cupool


def fits(title: str) -> Measure:
    return Measure("fits", title, "MiB", FITS)


def frames(name: str, after: str) -> Case:
    return Case(name, (Measure("worst", f"Worst frame after {after}", "ms", NO_STALL),))


def one_call(name: str, title: str, bound: Bound = NO_STALL) -> Case:
    return Case(name, (Measure("call", title, "ms", bound),))


def neighbour_waits(what: str) -> Measure:
    return Measure("wait", f"Wait for {what}", "ms", SERVED_SOON)


HOLES = Measure("holes", "Holes beforehand", "MiB")
USED_BY_WEIGHTS = Measure("used", "Used, with 64 MiB live after a 3.5 GiB scratch buffer", "MiB")
FITS_THEN = fits("What fits then")

CAPACITY = (
    Case(
        "fill_device",
        tuple(Measure(f"{n}MiB", f"Blocks of {n} MiB that fit", "", FITS) for n in (10, 6, 12, 18)),
    ),
    Case("scratch_then_weights", (USED_BY_WEIGHTS, FITS_THEN)),
    Case(
        "unload_model",
        (Measure("used", "Used, with 1200 MiB left between freed tensors", "MiB"), FITS_THEN),
    ),
    Case("fill_holes", (HOLES, fits("What fits beside six scattered blocks"))),
    Case("growing_vectors", (fits("Peak live, as 64 vectors grow until one fails"),)),
    Case("growing_server", (fits("Peak live, as sessions are added until one fails"),)),
    Case(
        "torch_capacity",
        (USED_BY_WEIGHTS, fits("Tensors of 12 MiB that fit on the whole device")),
        needs_torch=True,
        timeouts=2,
    ),
    Case(
        "never_frees",
        (Measure("used", "Used on the device, after 600 blocks", "MiB", bare_plus(16, "MiB")),),
    ),
    Case(
        "steady_server",
        (
            Measure("served", "Requests served", "", at_least(SERVER_REQUESTS, "never fails")),
            Measure("in_use", "Peak of slabs in use", "MiB", bare_times(1.4)),
        ),
        (str(SERVER_REQUESTS),),
        runs_bare=False,
        timeouts=2,
    ),
)
LATENCY = (
    Case(
        "slow_overlap",
        (
            Measure("kept", "A step that keeps its result", "ms", bare_times(1.02)),
            Measure("growing", "A step whose buffer grows", "ms", bare_times(1.02)),
        ),
    ),
    frames("stall_device", "freeing 1000 × 12 MiB"),
    frames("stall_pinned", "freeing 200 × 4 MiB, pinned"),
    frames("stall_one", "freeing one block of 30% of the device"),
    frames("stall_async", "an async free of 10% of the device"),
    one_call("stall_trade", "Allocating 64 MiB after freeing 1000 × 12 MiB"),
    one_call("stall_trade_pinned", "Allocating 16 MiB after freeing 200 × 4 MiB, pinned"),
    one_call("failing_allocation", "An allocation that must fail", bare_plus(50, "ms")),
    Case("neighbour_queued", (neighbour_waits("a process that always has a kernel queued"),)),
    Case("neighbour_sync", (neighbour_waits("a process that syncs after each kernel"),)),
    Case("neighbour_holes", (HOLES, neighbour_waits("a quiet process's holes"))),
)
COMPACTION = (
    Case(
        "forced_compactions",
        (
            Measure(
                "compactions",
                "Compactions with no wrong word",
                bound=at_least(COMPACTIONS, f"survives {COMPACTIONS:,} compactions"),
                is_statistic=True,
            ),
            Measure(
                "opened",
                "Exported blocks that a bare process read",
                bound=at_least(1, "a compacted block can be exported"),
            ),
        ),
        (str(COMPACTIONS),),
        timeouts=2,
    ),
    Case(
        "torch_compacted",
        (
            Measure(
                "compactions",
                "Compactions",
                bound=at_least(1, "is compacted in training"),
                is_statistic=True,
            ),
        ),
        needs_torch=True,
        timeouts=2,
        at_once=True,
    ),
)
# The medians of two series of the very same copies differ by a few percent.
NO_SLOWER = bare_times(1.05)


def both_ways(setting: str, title: str, is_large: bool = False) -> Iterator[Measure]:
    yield Measure(f"up_{setting}", f"Upload {title}", "ms", as_fast(3.5) if is_large else NO_SLOWER)
    yield Measure(
        f"down_{setting}", f"Download {title}", "ms", as_fast(2.5) if is_large else NO_SLOWER
    )


COPIES = (
    Case(
        "pageable_copies",
        (
            *(
                way
                for n in (256, 64, 16, 4, 1)
                for way in both_ways(f"{n}MiB", f"{n} MiB", n >= 64)
            ),
            Measure("down_new_pages", "Download 64 MiB to untouched pages", "ms", NO_SLOWER),
            *both_ways("copiers", "8 MiB in each of 8 threads"),
            *both_ways("2_cpus", "64 MiB on 2 CPUs"),
            *both_ways("4_cpus", "64 MiB on 4 CPUs"),
            *both_ways("crowded", "64 MiB while all other CPUs are busy"),
            *both_ways("handler", "64 MiB with a `SIGSEGV` handler"),
        ),
        runs_bare=False,
    ),
    one_call("only_copy", "A program's only download, of 64 MiB", NO_SLOWER),
    one_call("first_pinning", "Allocating 1 GiB of pinned memory", as_fast(6)),
)
BY_ITSELF, MANUAL = {"CUPOOL_SLEEP": "1s"}, {"CUPOOL_SLEEP": "manual"}
RETURNED = Measure("returned", "Share of it returned", "%", at_least(98, "returns at least 98%"))
SERVER = (Measure("allocated", "Reserved by PyTorch", "MiB"), RETURNED)
SLEEP = (
    *(
        Case(name, SERVER, needs_torch=True, runs_bare=False, timeouts=2, settings=BY_ITSELF)
        for name in ("sleeping_server", "sleeping_server_expandable")
    ),
    Case(
        "sleeping_program",
        (replace(RETURNED, title="Share of its vectors' bytes returned"),),
        runs_bare=False,
        program="gpu/sleeping_program",
        settings={"CUPOOL_SLEEP": "500ms"},
    ),
    Case(
        "waking_16GiB",
        (
            Measure("sleep", "Going to sleep", "ms", is_ours=True),
            Measure(
                "wake",
                "Waking; bare, a pinned copy",
                "ms",
                Bound("at least 85% of the pinned rate", lambda ours, bare: 0.85 * ours <= bare),
            ),
        ),
        settings=MANUAL,
    ),
    Case(
        "first_sleep",
        (Measure("round", "4 GiB out and in; bare, by a checkpoint", "ms", as_fast(5)),),
        settings=MANUAL,
    ),
    Case(
        "many_sleeps",
        (
            Measure("sleeps", "Sleeps", bound=at_least(200, "sleeps 200 times"), is_statistic=True),
            Measure("host", "Growth on the host", "MiB", bare_plus(2, "MiB")),
            Measure("device", "Growth on the device", "MiB", bare_plus(0, "MiB")),
        ),
        needs_torch=True,
        timeouts=3,
        settings=MANUAL,
    ),
    Case(
        "two_sleepers",
        (Measure("answered", "Requests answered", bound=at_least(12, "answers all 12")),),
        runs_bare=False,
        timeouts=2,
        # The ballast counts as a neighbour, whose sleep would be awaited for half a minute.
        settings={"CUPOOL_SLEEP": "200ms", "CUPOOL_WAKE_TIMEOUT": "8s"},
    ),
    Case(
        "spilled_training",
        (
            Measure("need", "Peak live", "MiB"),
            Measure(
                "peak_spilled_bytes",
                "Bytes spilled",
                bound=at_least(1, "trains while it spills"),
                is_statistic=True,
            ),
            Measure("step", "A step; bare, with all the room", "ms"),
        ),
        needs_torch=True,
        timeouts=2,
        settings={"CUPOOL_SPILL": "16G"},
    ),
)
# Each group is a table, and its name selects its cases.
GROUPS = {
    "capacity": CAPACITY,
    "latency": LATENCY,
    "compaction": COMPACTION,
    "copies": COPIES,
    "sleep": SLEEP,
}
CASES = {case.name: case for group in GROUPS.values() for case in group}


def judge_measure(case: Case, measure: Measure, result: Result) -> Verdict:
    row = case.name
    if sum(each.bound is not None for each in case.measures) > 1:
        row += f".{measure.name}"
    if not (bound := measure.bound):
        return Verdict(row, "")
    if "auto" in result.failed:
        return Verdict(row, bound.text, "failed", False)
    found = result.measures.get(measure.name, {})
    if "auto" not in found:
        return Verdict(row, bound.text)
    measured = measure.show(found["auto"])
    if bound.needs_bare:
        if "bare" not in found or "bare" in result.failed:
            return Verdict(row, bound.text)
        measured += f" against {measure.show(found['bare'])}"
    return Verdict(row, bound.text, measured, bound.holds(found["auto"], found.get("bare", 0)))


def verdicts(case: Case, result: Result) -> Iterator[Verdict]:
    return (judge_measure(case, measure, result) for measure in case.measures if measure.bound)

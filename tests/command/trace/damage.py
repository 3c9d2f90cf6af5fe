"""Traces that are cut, damaged or beyond the limits."""

from __future__ import annotations

from collections.abc import Callable

from tests.command.harness import Bench
from tests.command.trace.traces import MIB, NAME, replay
from tests.command.trace.writer import MAGIC, Writer


def _refused(bench: Bench, data: bytes | bytearray, *texts: str) -> None:
    (bench.folder / NAME).write_bytes(data)
    outcome = bench.cupool("replay", NAME).expect(125, NAME, *texts)
    assert not outcome.output and len(outcome.errors.splitlines()) == 1


def truncated_trace_is_read_up_to_the_cut(bench: Bench) -> None:
    trace = Writer()
    trace.scope("a name", begins=True)
    ends = []
    for block in range(1, 5):
        trace.alloc(block << 40, block * MIB)
        ends.append(len(trace.data))
    data = trace.save(bench.folder / NAME).read_bytes()
    for length in range(len(MAGIC) + 1, len(data)):
        (bench.folder / NAME).write_bytes(data[:length])
        replayed = bench.cupool("replay", "--json", NAME).expect(0, "cut off at byte").json
        assert replayed["allocs"] == sum(end <= length for end in ends), length
        assert len(replayed["trace"]["warnings"]) == 1
    for length in range(1, len(MAGIC) + 1):
        _refused(bench, data[:length], "cut off before its first record")


def half_written_record_is_left_out(bench: Bench) -> None:
    trace = Writer()
    trace.alloc(4096, MIB)
    last = len(trace.data)
    trace.alloc(1 << 40, MIB)
    trace.data[last] = 0
    for rest, cause in (bytes(70000), "killed"), (bytes(8192) + b"more", "a gap"):
        (bench.folder / NAME).write_bytes(trace.data + rest)
        outcome = bench.cupool("replay", "--json", NAME).expect(0, f"at byte {last}", cause)
        assert outcome.json["allocs"] == 1


def scopes_that_never_end_cost_only_a_warning(bench: Bench) -> None:
    trace = Writer()
    for _ in range(4096):
        trace.scope("forgotten", begins=True)
    trace.scope("late", begins=True)
    trace.alloc(4096, MIB)
    trace.scope("late", begins=False)
    trace.save(bench.folder / NAME)
    outcome = bench.cupool("replay", "--json", NAME).expect(0, "more than 4096 scopes", '"late"')
    assert (outcome.json["peak_live_bytes"], list(outcome.json["scopes"])) == (MIB, ["forgotten"])


def unknown_note_is_passed_over(bench: Bench) -> None:
    trace = Writer()
    trace.record("note", 99, text="of a later release")
    trace.alloc(4096, MIB)
    trace.save(bench.folder / NAME)
    outcome = bench.cupool("replay", "--json", NAME).expect(0)
    assert outcome.json["allocs"] == 1 and not outcome.errors


def _use_contexts(trace: Writer) -> None:
    for context in range(2, 1026):
        trace.alloc(context << 20, 1, context=context)


def _fill_the_universe(trace: Writer) -> None:
    for block in range(1, 4):
        trace.alloc(block << 58, 1 << 55)


def damaged_record_is_named_with_its_byte(bench: Bench) -> None:
    faults: list[tuple[Callable[[Writer], object], str]] = [
        (lambda trace: trace.data.append(99), "99 is no kind of record"),
        (lambda trace: trace.data.extend(b"\4" + b"\xff" * 12), "more than 64 bits"),
        (lambda trace: trace.alloc(4096, 1), "0x1000 is allocated while it is live"),
        (lambda trace: trace.free(8192), "0x2000 is freed while it is not live"),
        (lambda trace: trace.free(4096, "array"), "0x1000 is freed while it is not live"),
        (lambda trace: trace.alloc(8192, 1, returns=True), "before any was freed"),
        (lambda trace: trace.alloc(8192, 0), "a size is zero"),
        (lambda trace: trace.alloc(8192, 1, site=1), "1 is no call site"),
        (lambda trace: trace.alloc(8192, 1, device=64), "is no device"),
        (lambda trace: trace.alloc(2**64 - 1, 2), "past the last address"),
        (lambda trace: trace.slab(0, MIB, comes=False), "not live"),
        (lambda trace: trace.scope("x", begins=False), '"x" ends, and has not begun'),
        (lambda trace: trace.scope("x" * 4097, begins=True), "the most is 4096"),
        (lambda trace: trace.site((0, 1)), "has not been named"),
        (lambda trace: trace.record("wait", 16, 0), "16 is no reason to wait"),
        (lambda trace: trace.done(1, 5), "5 is no count of frees"),
        (lambda trace: trace.record("start", 1, 1, 1, 1, 1), "a second trace starts"),
    ]
    for spoil, cause in faults:
        trace = Writer()
        trace.alloc(4096, 512)
        place = len(trace.data)
        spoil(trace)
        _refused(bench, trace.data, f"at byte {place},", cause, f"head -c {place}")


def trace_beyond_a_limit_is_refused(bench: Bench) -> None:
    faults: list[tuple[Callable[[Writer], object], str]] = [
        (_use_contexts, "more than 1024 contexts"),
        (_fill_the_universe, "must be damaged"),
        (lambda trace: trace.site(*[(trace.module("m"), 1)] * 65), "more than 64 frames"),
        (lambda trace: trace.record("context_end", 1), "ends before its blocks"),
    ]
    for spoil, cause in faults:
        trace = Writer()
        trace.alloc(4096, 512)
        spoil(trace)
        _refused(bench, trace.data, cause)


def foreign_forms_of_a_trace_are_explained(bench: Bench) -> None:
    data = Writer().save(bench.folder / NAME).read_bytes()
    _refused(bench, data.replace(b"\n", b"\r\n"), "line ends were changed")
    _refused(bench, MAGIC + b"\3" + data[len(MAGIC) + 1 :], "format version 3", "newer")
    _refused(bench, data + data, "cannot be joined")


def refused_free_brings_back_only_its_own_block(bench: Bench) -> None:
    trace = Writer()
    trace.alloc(4096, 512, in_slab=True)
    trace.free(4096)
    trace.alloc(4096, 30 * MIB, in_slab=True, returns=True)
    trace.save(bench.folder / NAME)
    assert replay(bench)["reserved_bytes"] == 32 * MIB


def streams_beyond_the_limit_wait_for_the_whole_context(bench: Bench) -> None:
    for how in ("async", "ordered"):
        for streams in (4096, 4100):
            trace = Writer()
            for stream in range(1, streams + 1):
                trace.alloc(stream << 21, 2 * MIB, in_slab=True)
            for stream in range(1, streams + 1):
                trace.free(stream << 21, how=how, stream=stream)
                trace.record("order", 2)
            for stream in range(1, streams + 1):
                trace.done(stream)
            trace.time += 10**10
            trace.save(bench.folder / NAME)
            assert replay(bench)["parked_bytes"] == (streams - 4096) * 2 * MIB


def notes_on_python_frames_are_held_to_what_has_been_named(bench: Bench) -> None:
    name, file, call, site = range(64, 68)
    function = [(name, "step"), (file, "train.py")]
    for notes, cause in (
        ([(file, "train.py")], "comes before its function"),
        ([(call, "0 0 7 0")], "has 0, which is out of range"),
        ([*function, (call, "1 0 7 0")], "has 1, which is out of range"),
        ([*function, (call, "0 0 7")], "is not 4 numbers"),
        ([*function, (call, "0 0 7 0"), (site, "1 1 0")], "has 1, which is out of range"),
        ([*function, (call, "0 0 7 0"), (site, "0 2 0")], "has 2, which is out of range"),
        ([*function, (call, "0 0 7 0"), (site, "0 1 0")], None),
    ):
        trace = Writer()
        for number, text in notes:
            trace.record("note", number, text=text)
        trace.alloc(4096, MIB, site=trace.site())
        trace.save(bench.folder / NAME)
        if cause:
            _refused(bench, trace.data, cause)
        else:
            bench.cupool("report", NAME).expect(0, "step at train.py:7")

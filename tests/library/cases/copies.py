"""Staged copies and fast pinning give the driver's bytes, order and errors."""

from __future__ import annotations

from typing import Any

from cases.case import AUTO, BARE, Case

# A named number takes the host's load and CPUs out of the decision. A sanitizer has a handler for
# SIGSEGV, and a download then needs this many.
THREADS = {"CUPOOL_COPY_THREADS": "6"}
# No transfer ends unless it is waited for.
LAZY = {"SIMCUDA_LAG_MS": "600000"}


def case(
    name: str,
    expect: str = "",
    scenario: str = "",
    argument: int = 0,
    env: dict[str, str] | None = None,
    **fields: Any,
) -> Case:
    defaults: dict[str, Any] = {"ways": BARE + AUTO, "time_out_s": 60}
    return Case(
        name,
        run=("@scenarios", scenario or name, str(argument)),
        expect=expect,
        env=THREADS | (env or {}),
        **defaults | fields,
    )


def staged(count: int) -> str:
    return f"staged.copies=={count}"


def inside(name: str, expect: str = "", **fields: Any) -> Case:
    """A scenario that looks at cupool's own calls, which only the simulator shows."""
    return case(name, expect, ways=AUTO, gpu=False, **fields)


EACH_WAY = "one_blocking_and_one_async_copy_go_each_way"
NOT_WAITING = "async_upload_returns_before_a_kernel_that_waits_for_later_work"
AUTOMATIC = {"CUPOOL_COPY_THREADS": "auto"}

STAGING = [
    case("large_pageable_copies_arrive_whole_by_every_call", f"{staged(16)} staged.bytes>=110M"),
    case("large_pageable_copies_reach_every_kind_of_device_memory", staged(6)),
    case("large_copies_of_other_memory_are_left_to_the_driver", staged(0)),
    case("large_pageable_copies_keep_their_place_in_the_stream", "staged.copies>=6"),
    case("blocking_upload_reads_its_source_after_earlier_work", staged(1)),
    case("large_download_follows_the_wait_that_a_free_skipped", f"{staged(1)} fences>=1"),
    case(NOT_WAITING, staged(0), argument=2),
    case(
        f"{NOT_WAITING}_on_a_driver_with_larger_buffers",
        staged(0),
        NOT_WAITING,
        10,
        sim_env={"SIMCUDA_UPLOAD_BUFFER": "64M"},
        gpu=False,
    ),
    # The real driver does hold other threads up then.
    case("large_copy_does_not_wait_for_another_threads_stream", gpu=False),
    case("threads_make_large_copies_at_once", "staged.copies>=1"),
    case("refused_large_copy_moves_no_byte", staged(0)),
    case("large_download_reports_a_kernels_fault", staged(1)),
    case("captured_large_copy_becomes_one_node", staged(0)),
    case("programs_handler_gets_a_copys_fault_on_the_calling_thread", "staged.bytes>=19M"),
    case("large_copy_from_a_bad_address_ends_the_process"),
    case("large_copies_go_on_after_a_fork_and_a_reset", staged(6)),
    case("large_copies_work_in_a_second_and_a_green_context", staged(6)),
    *(
        inside(name, staged(count), scenario=EACH_WAY, env=env, sim_env=sim_env)
        for name, count, env, sim_env in (
            ("no_copy_is_staged_with_no_threads", 0, {"CUPOOL_COPY_THREADS": "0"}, {}),
            ("three_threads_stage_only_uploads", 2, {"CUPOOL_COPY_THREADS": "3"}, {}),
            ("no_copy_is_staged_with_the_pool_off", 0, {"CUPOOL_POOL": "off"}, {}),
            ("no_copy_is_staged_on_an_integrated_gpu", 0, {}, {"SIMCUDA_INTEGRATED": "1"}),
            ("only_blocking_copies_are_staged_with_hmm", 2, {}, {"SIMCUDA_PAGEABLE": "1"}),
        )
    ),
    case("no_thread_starts_for_small_or_few_copies", staged(0), env=AUTOMATIC),
    case("no_thread_starts_on_one_cpu", staged(0), env=AUTOMATIC),
    inside(
        "helpers_end_beside_a_spinning_kernel_and_the_ring_goes_after_it",
        staged(2),
        env={"CUPOOL_DECAY": "40ms"},
    ),
    inside("other_threads_work_does_not_land_inside_a_staged_copy", staged(1), sim_env=LAZY),
    inside("staged_copies_take_turns_at_the_ring", "staged.copies>=1", sim_env=LAZY),
    inside(
        "other_threads_free_does_not_fence_inside_a_staged_copy",
        f"{staged(1)} waits.threads==1",
        sim_env=LAZY,
    ),
    inside("copy_that_is_given_up_is_still_judged_by_its_first_byte", staged(0)),
    inside("loop_of_copies_that_are_given_up_lets_other_threads_in", staged(0)),
    inside("ring_is_not_used_again_after_a_failed_transfer", sim_env=LAZY),
]

BY_THE_DRIVER = "driver_allocates_a_large_pinned_block"

PINNING = [
    case("large_pinned_blocks_answer_as_the_drivers_do"),
    case("large_pinned_block_is_not_taken_for_registered_memory", "bad_frees==2"),
    case("forked_child_shares_a_large_pinned_block"),
    case(
        "pages_of_a_large_pinned_block_go_with_its_free_or_its_context",
        env={"CUPOOL_MAX_CACHED_PINNED": "0"},
    ),
    inside(f"{BY_THE_DRIVER}_that_is_write_combined", scenario=BY_THE_DRIVER, argument=4),
    inside(f"{BY_THE_DRIVER}_when_told_to", scenario=BY_THE_DRIVER, env={"CUPOOL_FAST_PIN": "off"}),
]

COPIES = STAGING + PINNING

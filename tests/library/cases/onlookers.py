"""The part of the manifest about what only seems to see past a fence, as an idle context does."""

from __future__ import annotations

from cases.case import AUTO, BARE, Case, relies_on_wait, variant
from cases.guards import staged
from cases.watch import form

AWAITED = "download_is_complete_after_a_free_though_another_context_was_awaited"
CONTEXTS = [
    relies_on_wait("frees_fence_beside_an_idle_context_and_after_its_end", "fences==2 waits==0"),
    relies_on_wait("frees_fence_in_a_context_that_came_after_an_idle_one", "fences==1 waits==0"),
    relies_on_wait(
        "context_that_was_idle_reads_a_kernels_output_after_a_free",
        "fences==2 waits.shared==2 waits.unwatched==2",
    ),
    form(
        "free_under_an_idle_context_or_none_fences_the_blocks_own",
        "free_under_another_context_or_none_waits_for_the_blocks_own",
        1,
        "fences==2 waits==0",
    ),
    staged("second_thread_in_a_context_that_was_idle_waits_too", "fences==1"),
    relies_on_wait(AWAITED, "waits.host_memory==1"),
    form(f"{AWAITED}_by_a_free", AWAITED, 1, "waits==2"),
    form(
        "frees_wait_beside_an_idle_context_on_an_unknown_driver",
        "frees_fence_beside_an_idle_context_and_after_its_end",
        0,
        "waits.shared==2",
        gpu=False,
        sim_env={"SIMCUDA_VERSION": "14000"},
    ),
]

HMM = {"SIMCUDA_PAGEABLE": "1"}
INFO = {"CUPOOL_LOG": "info"}
ANY_OTHER_LINE = "cupool: (?!.*no-pageable|a free waits after).*"
IN_ORDER = "kernels_and_device_copies_stay_in_order_across_frees"
PAGEABLE_COPY = "pageable_memory_is_done_with_after_a_copy_and_a_free"
PINNED = "download_is_complete_after_a_free"


def promised(name: str, scenario: str, expect: str, **machine: str) -> Case:
    """It holds on a real GPU with HMM or without, unless it asks the simulator for more."""
    return variant(
        name,
        scenario,
        ways=BARE + AUTO,
        env={"CUPOOL_FREE": "no-pageable"},
        gpu=not machine,
        sim_env=HMM | machine,
        expect=expect,
    )


def logged(name: str, scenario: str, expect: str, *warns: str) -> Case:
    return variant(
        name,
        scenario,
        ways=AUTO,
        gpu=False,
        env=INFO,
        sim_env=HMM,
        expect=expect,
        warns=warns,
        may_warn=ANY_OTHER_LINE,
    )


PAGEABLE = [
    promised("no_pageable_lets_frees_fence", IN_ORDER, "fences==2 waits==0"),
    promised("no_pageable_still_waits_for_pinned_memory", PINNED, "waits.host_memory==2"),
    promised(PAGEABLE_COPY, PAGEABLE_COPY, "allocs==4"),
    promised(
        "no_pageable_still_waits_on_an_integrated_gpu",
        IN_ORDER,
        "waits.shared==2",
        SIMCUDA_INTEGRATED="1",
    ),
    logged(
        "log_suggests_no_pageable_once", IN_ORDER, "waits.shared==2", ".*CUPOOL_FREE=no-pageable.*"
    ),
    logged("log_does_not_suggest_no_pageable_where_frees_would_still_wait", PINNED, "waits==2"),
]

RELOADED = "kernel_is_loaded_again_and_again_and_given_pinned_memory"
NAMES = [
    variant(
        name,
        RELOADED,
        argument,
        ways=BARE + AUTO,
        env=INFO,
        expect="waits==3",
        warns=(f"cupool: a free waits after {shown}, whose parameter 2 holds a pinned address",),
        may_warn=ANY_OTHER_LINE,
    )
    for argument, (name, shown) in enumerate(
        (
            # A sanitizer's runtime may bring a demangler.
            ("log_names_a_kernel_once", r"(_ZN5tests3putEmPjm|tests::put\(.*\))"),
            ("log_demangles_a_kernels_name", r"tests::put\(unsigned long, unsigned int\*, .*\)"),
        )
    )
]

ONE_RANK = "frees_stay_in_order_beside_one_rank_of_nccl"
FALSE_ALARMS = [
    relies_on_wait(ONE_RANK, "fences==2 waits==0"),
    form(f"{ONE_RANK}_with_an_adapter", ONE_RANK, 1, "waits.shared==2", env={"SYSFS_PATH": "/sys"}),
    relies_on_wait(
        "device_blocks_made_after_pinned_ones_leave_frees_fencing", "fences==4 waits==0"
    ),
    Case(
        "pinned_allocation_after_a_release_waits_for_no_kernel",
        env={"CUPOOL_MAX_CACHED_PINNED": "0"},
        expect="kinds.pinned.allocs==2",
    ),
    staged(
        "addresses_behind_pinned_memory_go_back_after_it",
        "kinds.pinned.allocs==4",
        env={"CUPOOL_MAX_CACHED_PINNED": "0", "CUPOOL_FAST_PIN": "off"},
    ),
]

ONLOOKERS = CONTEXTS + PAGEABLE + NAMES + FALSE_ALARMS

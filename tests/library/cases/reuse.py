"""The tests of reusing managed memory, arrays and mapped ranges."""

from __future__ import annotations

from typing import Any

from cases.case import AUTO, BARE, Case, variant
from cases.guards import NO_DECAY

NOT_REUSED = "pool_hits==0 cached_bytes==0 parked_bytes==0"
ZERO = "reused_managed_block_reads_as_zero_and_answers_for_itself"
USUAL = "mapped_range_is_reused_in_any_usual_order_of_calls"


def kept(name: str, expect: str, **fields: Any) -> Case:
    return Case(name, env=NO_DECAY, expect=expect, **fields)


def counted(name: str, expect: str) -> list[Case]:
    """On a GPU, other processes' memory changes after how many frees a size is pooled."""
    return [
        kept(name, expect, gpu=False),
        variant(f"{name}_on_a_gpu", name, sim=False, ways=(*BARE, *AUTO), may_warn="driver: gpu"),
    ]


def not_pooled(when: str, **fields: Any) -> Case:
    name = f"managed_memory_is_not_pooled_{when}"
    return variant(name, ZERO, expect=NOT_REUSED, gpu=False, **fields)


MANAGED = [
    *counted(ZERO, "pool_hits==5 driver_allocs==3 reserved_bytes==8M"),
    kept("managed_block_is_not_reused_before_it_has_been_cleared", "pool_hits>=10"),
    kept("free_of_a_pooled_managed_block_waits_for_its_kernel", "pool_hits>=5 fences==0"),
    kept("wrong_frees_of_a_pooled_managed_block_change_nothing", "pool_hits>=1 bad_frees==3"),
    *counted("advice_ends_with_its_managed_block", NOT_REUSED),
    *counted("managed_block_is_attached_by_its_own_length", NOT_REUSED),
    *counted("no_managed_block_is_reused_after_a_discard", NOT_REUSED),
    kept("reused_managed_block_knows_only_its_own_prefetches", "pool_hits>=2"),
    kept("managed_block_that_ends_on_the_host_goes_back_to_the_driver", "reserved_bytes==2M"),
    kept("managed_blocks_that_the_gpu_never_touches_are_not_pooled", NOT_REUSED, alone=True),
    kept("cached_managed_blocks_end_with_their_context", "live_blocks==1 reserved_bytes==6M"),
    kept("freed_managed_block_shows_as_free_while_it_is_cleared", "parks==1", gpu=False),
    kept("only_a_few_untouched_blocks_are_cleared_on_trust", "parks==2", gpu=False),
    kept(
        "no_launch_gets_between_a_managed_free_and_its_measurement",
        "driver_frees==1",
        ways=AUTO,
        gpu=False,
    ),
    kept(
        "untouched_managed_block_is_freed_on_a_full_device",
        "parks==0",
        gpu=False,
        sim_env={"SIMCUDA_MEMORY": "512M"},
    ),
    Case(
        "busy_process_gives_back_its_managed_blocks_and_arrays",
        env={"CUPOOL_DECAY": "100ms"},
        ways=AUTO,
        gpu=False,
    ),
    not_pooled("on_an_integrated_gpu", sim_env={"SIMCUDA_INTEGRATED": "1"}),
    not_pooled("under_a_limit", env={"CUPOOL_LIMIT": "1G"}),
    not_pooled("with_no_cache", env={"CUPOOL_MAX_CACHED": "0"}),
]

HANDLES = [
    kept(
        "late_copy_to_a_destroyed_array_does_not_land_in_the_next",
        "pool_hits==5",
        expect_in_auto="fences>=3",
    ),
    kept("array_is_reused_only_for_its_own_descriptor", "pool_hits==12 driver_frees==0"),
    kept("only_a_few_arrays_stay_cached", "cached_bytes==256M driver_frees==4"),
    Case(
        "overdue_array_goes_back_when_another_is_destroyed",
        env={"CUPOOL_DECAY": "100ms"},
        expect="pool_hits>=1",
        ways=AUTO,
        gpu=False,
    ),
    kept("mapped_range_shows_as_free_while_another_thread_undoes_it", "driver_frees==1", gpu=False),
    kept(USUAL, "pool_hits==11 cached_bytes==4M kinds.mapped.live_blocks==0"),
    variant(
        "no_mapped_range_is_kept_with_no_cache",
        USUAL,
        env={"CUPOOL_MAX_CACHED": "0"},
        expect=NOT_REUSED,
    ),
    kept("reused_mapped_range_has_no_access_until_that_is_granted", "pool_hits==1"),
    kept("mapped_range_is_reused_only_for_its_own_properties", "pool_hits==0"),
    kept("freed_mapped_range_can_be_reserved_again_by_its_address", NOT_REUSED),
    kept("any_order_of_calls_on_mapped_ranges_keeps_each_memory_apart", "pool_hits>=10"),
    Case(
        "threads_reuse_arrays_and_mapped_ranges_while_they_decay",
        env={"CUPOOL_DECAY": "1ms"},
        expect="pool_hits>=10 live_blocks==1",
        alone=True,
    ),
    kept("cached_mapped_range_is_released_when_its_context_ends", "driver_frees==1"),
    kept("cached_arrays_mapped_ranges_and_managed_blocks_make_room", "pool_hits>=2", alone=True),
    kept("mapped_ranges_of_growing_size_do_not_pile_up", "peak_reserved_bytes<=204M"),
    kept("no_mapped_range_is_reused_after_an_export", NOT_REUSED),
    kept("second_destroy_of_a_cached_handle_is_refused", "pool_hits==2", ways=AUTO),
]

REUSE = MANAGED + HANDLES

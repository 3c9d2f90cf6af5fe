"""Every client test, and what cupool must have done in it. case.py explains the fields."""

from __future__ import annotations

from cases.api import API
from cases.case import (
    AUTO,
    BARE,
    PLAIN_DEVICE,
    PRELOADED,
    Case,
    and_on_a_plain_device,
    relies_on_wait,
    variant,
)
from cases.compaction import COMPACTION
from cases.copies import COPIES
from cases.gpu import REAL_PROGRAMS
from cases.guards import GUARDS, NO_DECAY
from cases.guests import GOOD_GUEST
from cases.neighbours import NEIGHBOURS
from cases.nvtx import NVTX
from cases.onlookers import ONLOOKERS
from cases.reuse import REUSE
from cases.settings import (
    ANY_LINE,
    ONLY_ONE_LEFT,
    READ_AFTER_FREE,
    SETTINGS,
)
from cases.sleep import SLEEP
from cases.timed import TIMED
from cases.watch import WATCH

FENCED = "fences>=1"
IPC = "neighbouring_blocks_open_in_a_process_with_no_preload"
# No slab but the first, and those of split_a_slab_for().
INSIDE_SLABS = "driver_allocs==3"
KEEP_EVERYTHING = {"CUPOOL_MAX_CACHED": "100%", "CUPOOL_DECAY": "off"}


def simulator(name: str, warns: tuple[str, ...] = (), **sim_env: str) -> Case:
    return Case(name, ways=BARE, gpu=False, sim_env=sim_env, warns=warns)


METADATA = [
    Case("reused_address_reports_the_new_size_for_every_pairing", expect=ONLY_ONE_LEFT),
    Case("destroying_a_context_ends_all_but_stream_ordered_blocks", expect=ONLY_ONE_LEFT),
    Case("last_detach_ends_all_but_stream_ordered_blocks", expect=ONLY_ONE_LEFT),
    Case("last_release_ends_all_but_stream_ordered_blocks", expect=ONLY_ONE_LEFT),
    Case("reset_ends_all_but_stream_ordered_blocks", expect=ONLY_ONE_LEFT),
    variant(
        "first_version_of_release_ends_blocks_too",
        "last_release_ends_all_but_stream_ordered_blocks",
        1,
        expect=ONLY_ONE_LEFT,
    ),
    variant(
        "first_version_of_reset_ends_blocks_too",
        "reset_ends_all_but_stream_ordered_blocks",
        1,
        expect=ONLY_ONE_LEFT,
    ),
    Case(
        "address_freed_by_one_thread_belongs_to_the_next_that_gets_it",
        expect=f"{ONLY_ONE_LEFT} kinds.managed.allocs>=800",
    ),
    Case("freed_address_and_byte_past_the_end_are_unallocated", expect="pool_hits>=6"),
    Case("copy_or_memset_may_reach_a_blocks_end_and_no_further", expect="pool_hits>=3"),
    Case("copy_may_not_leave_a_pinned_block", expect="pool_hits>=2"),
    Case("copy_or_memset_to_a_freed_block_is_refused", needs_wait=True, expect="pool_hits>=2"),
    Case("no_copy_of_a_batch_may_leave_its_block", gpu=False, expect="pool_hits>=2"),
    Case("wrong_frees_fail_and_change_nothing", expect="bad_frees>=1 live_blocks==3 frees==3"),
    Case(
        "null_foreign_and_empty_requests_get_the_drivers_codes",
        expect="allocs==1 frees==0 bad_frees==3",
    ),
    Case("mapping_attributes_cover_the_block_alone", expect=INSIDE_SLABS),
    Case("reused_address_gets_a_new_buffer_id", expect="pool_hits>=8"),
    Case("sync_memops_belongs_to_one_block_and_ends_with_it", expect_in_auto="waits.shared>=1"),
    *(
        variant(
            f"random_calls_get_the_same_answers_with_seed_{seed}",
            "random_calls_get_the_same_answers",
            seed,
            expect="pool_hits>=20 bad_frees>=1",
            gpu=seed <= 2,
        )
        for seed in range(1, 7)
    ),
]

HOST_MEMORY = "waits.host_memory>=1"
RELYING_ON_THE_WAIT = [
    Case(
        "reused_block_is_not_overwritten_by_its_old_kernel",
        expect="pool_hits>=8",
        expect_in_auto="fences>=8",
    ),
    Case("reused_block_can_be_written_from_another_context", expect_in_auto="waits.shared>=1"),
    Case("freed_upload_source_is_not_reused_too_early", expect="kinds.pinned.allocs==2"),
    relies_on_wait(READ_AFTER_FREE, "fences>=3"),
    relies_on_wait("events_and_streams_are_done_after_a_free", "fences>=3"),
    relies_on_wait(
        "device_printf_appears_if_a_free_comes_before_exit", FENCED, prints="hello from the device"
    ),
    relies_on_wait("last_free_reports_a_kernels_fault", "fences==1"),
    relies_on_wait("memory_can_be_unmapped_after_a_free", FENCED),
    relies_on_wait("memory_can_go_back_to_an_explicit_pool_after_a_free", "fences>=2"),
    relies_on_wait("texture_and_array_can_be_destroyed_after_a_free", "fences>=2"),
    relies_on_wait("download_is_complete_after_a_free", HOST_MEMORY),
    relies_on_wait("unified_download_is_complete_after_a_free", HOST_MEMORY),
    relies_on_wait("download_in_2d_is_complete_after_a_free", HOST_MEMORY),
    relies_on_wait("download_in_3d_is_complete_after_a_free", HOST_MEMORY),
    relies_on_wait("batched_download_is_complete_after_a_free", HOST_MEMORY),
    relies_on_wait("download_to_registered_memory_is_complete_after_a_free", HOST_MEMORY),
    relies_on_wait("download_by_a_graph_is_complete_after_a_free", "waits>=2"),
    relies_on_wait("stream_value_write_is_complete_after_a_free", HOST_MEMORY),
    relies_on_wait("memset_of_pinned_memory_is_complete_after_a_free", HOST_MEMORY),
    relies_on_wait("upload_source_can_be_overwritten_after_a_free", HOST_MEMORY),
    relies_on_wait("write_through_a_struct_parameter_is_complete_after_a_free", HOST_MEMORY),
    relies_on_wait("write_through_packed_parameters_is_complete_after_a_free", HOST_MEMORY),
    relies_on_wait("write_by_a_library_kernel_is_complete_after_a_free", HOST_MEMORY),
    relies_on_wait("write_to_mapped_pinned_memory_is_complete_after_a_free", "waits>=2"),
    relies_on_wait("batched_copy_is_made_between_two_frees", "fences==1 waits.host_memory==1"),
    relies_on_wait("managed_memory_is_written_after_a_free", "waits.managed>=2"),
    relies_on_wait("managed_variable_of_a_library_is_written_after_a_free", "waits>=2"),
    relies_on_wait("managed_variable_of_a_module_is_written_after_a_free", "waits>=2"),
    relies_on_wait(
        "managed_pool_memory_is_written_after_a_free",
        "waits.managed>=1",
        expect="live_bytes==1025K peak_live_bytes==2049K",
    ),
    relies_on_wait(
        "pageable_memory_is_written_after_a_free", "waits>=2", sim_env={"SIMCUDA_PAGEABLE": "1"}
    ),
    relies_on_wait("host_function_has_run_after_a_free", "waits.callback>=2"),
    relies_on_wait("stream_callback_has_run_after_a_free", "waits.callback>=2"),
    relies_on_wait("another_process_sees_a_kernels_output_after_a_free", "waits.shared>=1"),
    relies_on_wait("handle_made_after_a_free_shows_the_kernels_output", FENCED),
    relies_on_wait("context_can_end_straight_after_a_free", "fences==4", expect="live_blocks==0"),
    *(
        variant(
            f"free_still_orders_work_when_{call}_fails",
            READ_AFTER_FREE,
            ways=AUTO,
            gpu=False,
            sim_env={"SIMCUDA_FAIL": f"{call}:1+"},
            expect="frees==3",
            may_warn=ANY_LINE,
        )
        for call in ("cuEventCreate", "cuCtxRecordEvent", "cuCtxWaitEvent")
    ),
]

NEVER_WAITING = [
    *and_on_a_plain_device(
        Case(
            "large_allocation_does_not_wait_for_a_spinning_kernel",
            env=NO_DECAY,
            expect="peak_reserved_bytes>=1G driver_frees==4",
        ),
        expect="driver_frees==0",
    ),
    Case(
        "allocation_does_not_wait_behind_the_programs_own_fence",
        gpu=False,
        env=NO_DECAY,
        expect="driver_frees==0",
    ),
    Case("allocation_after_an_async_free_does_not_wait_for_its_stream", expect="parks>=1"),
    Case("query_after_a_free_does_not_wait_for_later_work", expect_in_auto=FENCED),
    *and_on_a_plain_device(
        Case(
            "launches_get_through_while_freed_memory_ages",
            env={"CUPOOL_DECAY": "40ms"},
            expect="driver_frees>=1",
            expect_in_auto=FENCED,
        )
    ),
    *and_on_a_plain_device(
        Case(
            "kernel_starts_to_spin_while_freed_memory_goes_back",
            preload=("cupool", "@libslow_free.so"),
            env={"CUPOOL_DECAY": "40ms"},
            expect="driver_frees>=1",
        )
    ),
    Case("threads_query_while_another_waits_in_a_free", expect_in_auto="waits>=1"),
    Case("threads_allocate_while_another_waits_in_a_free", ways=PRELOADED, expect="pool_hits>=2"),
]

STREAMS_AND_CAPTURE = [
    Case("block_freed_async_is_not_reused_ahead_of_its_stream", expect="parks>=3"),
    Case(
        "blocks_come_back_from_a_stream_that_is_never_idle",
        expect="parks>=64 peak_reserved_bytes<=256M",
    ),
    Case(
        "async_free_on_the_null_stream_returns_at_once_yet_follows_blocking_streams",
        expect="parks>=1",
    ),
    Case("each_thread_has_its_own_per_thread_stream", expect="parks>=3"),
    Case("program_sees_its_own_pool_and_threshold", expect="kinds.async.allocs==4"),
    Case(
        "default_pool_stays_warm_until_the_program_goes_quiet",
        ways=AUTO,
        gpu=False,
        env={"CUPOOL_DECAY": "1s"},
        expect="kinds.async.allocs==1",
    ),
    Case("allocating_or_freeing_invalidates_a_strict_capture", expect=ONLY_ONE_LEFT),
    relies_on_wait("free_waits_and_a_lenient_capture_survives_it", f"{FENCED} waits.capture>=1"),
    Case(
        "capture_survives_frees_that_race_with_its_beginning",
        expect_in_auto="fences>=2",
        alone=True,  # each of its many waits would last for the other processes' time slices
    ),
    Case(
        "async_calls_in_a_capture_become_graph_nodes",
        expect=f"{ONLY_ONE_LEFT} allocs==1 bad_frees==1",
    ),
]

PRESSURE = [
    *(
        Case(name, alone=True, env=KEEP_EVERYTHING, expect="driver_frees>=1")
        for name in (
            "freed_memory_shows_as_free_and_fits_one_block",
            "other_allocators_get_memory_that_was_freed",
            "code_and_contexts_get_memory_that_was_freed",
            "managed_memory_gets_memory_that_was_freed_after_it_was_made",
            "managed_variable_gets_memory_that_was_freed",
            "small_block_does_not_hold_on_to_a_large_freed_one",
            "freed_memory_is_there_while_another_thread_releases_the_context",
        )
    ),
    Case(
        "growth_trades_slabs_in_though_the_host_has_run_ahead",
        ways=BARE + AUTO,
        alone=True,
        expect="fences==1 peak_reserved_bytes<=122M",
    ),
    Case(
        "freed_memory_decays_in_a_free_if_the_gpu_is_never_idle",
        ways=AUTO,
        gpu=False,
        env={"CUPOOL_DECAY": "40ms"},
        sim_env=PLAIN_DEVICE,
        expect="waits.trim==1 reserved_bytes<=2M",
    ),
    variant(
        "freed_memory_fits_one_block_on_a_plain_device",
        "freed_memory_shows_as_free_and_fits_one_block",
        gpu=False,
        env=KEEP_EVERYTHING,
        sim_env=PLAIN_DEVICE,
        expect="driver_frees>=1",
    ),
    Case("last_few_megabytes_can_be_allocated", alone=True, expect="kinds.device.allocs==2"),
    *and_on_a_plain_device(
        Case(
            "request_that_cannot_fit_fails_without_waiting_for_a_spinning_kernel",
            alone=True,
            expect="driver_frees<=1 compactions==0",
        ),
        expect="driver_frees==0",
    ),
    *and_on_a_plain_device(
        Case(
            "allocation_that_nearly_fills_the_device_does_not_wait_for_managed_memorys_sake",
            alone=True,
            expect="kinds.managed.allocs==1",
        )
    ),
    Case(
        "managed_memory_gets_the_cache_when_the_drivers_pool_grows_again",
        expect="kinds.managed.allocs==5",
        sim_env={"SIMCUDA_MEMORY": "2G"},
        gpu=False,
    ),
    Case("huge_and_overflowing_sizes_get_the_drivers_codes", expect="allocs==1"),
    *and_on_a_plain_device(
        Case(
            "another_process_gets_the_memory_of_a_quiet_program",
            alone=True,
            env={"CUPOOL_MAX_CACHED": "100%", "CUPOOL_DECAY": "200ms"},
            expect="reserved_bytes<=1G driver_frees>=1",
        )
    ),
    Case(
        "four_ranks_take_most_of_the_device_in_turn",
        alone=True,
        env={"CUPOOL_DECAY": "200ms"},
        writers=4,
        expect="driver_frees>=1",
    ),
    Case(
        "probing_for_the_largest_size_does_not_pause_at_every_try",
        ways=BARE + AUTO,
        gpu=False,
        env={"CUPOOL_DECAY": "1s"},
        expect="allocs==2",
    ),
]

TWO_DEVICES = {"SIMCUDA_DEVICES": "2"}
SHARING = [
    Case("neighbouring_blocks_open_in_a_process_like_this_one", writers=2, expect=INSIDE_SLABS),
    Case(IPC, expect=INSIDE_SLABS),
    variant(
        "unknown_ipc_layout_turns_splitting_off",
        IPC,
        gpu=False,
        sim_env={"SIMCUDA_OTHER_IPC_LAYOUT": "1"},
        expect="pool_hits<=1 driver_allocs>=8",
        may_warn="cupool: .*IPC.*",
    ),
    Case("dma_buf_export_covers_a_live_block_only", expect=INSIDE_SLABS),
    Case("textures_read_linear_and_pitched_blocks", expect=INSIDE_SLABS),
    relies_on_wait("free_under_another_context_or_none_waits_for_the_blocks_own", "waits>=2"),
    Case("each_context_gets_blocks_of_its_own", expect="live_blocks==2 pool_hits>=4"),
    relies_on_wait(
        "green_context_shares_blocks_and_waits_with_its_primary", "waits>=2", expect=ONLY_ONE_LEFT
    ),
    relies_on_wait(
        "free_waits_for_a_peer_that_uses_the_block",
        "waits.shared>=1",
        ways=AUTO,
        sim_env=TWO_DEVICES,
        gpu=False,
    ),
    *(
        variant(
            f"one_device_works_while_the_other_waits_in_a_{kind}_free",
            "one_device_captures_and_launches_while_the_other_waits_in_a_free",
            argument,
            sim_env=TWO_DEVICES,
        )
        for argument, kind in enumerate(("pooled", "real"))
    ),
    Case("video_library_is_loaded_between_two_frees", expect_in_auto="fences==1 waits.shared==1"),
    Case("event_is_exported_between_two_frees", expect_in_auto="fences==1 waits.shared==1"),
    Case("each_device_gets_blocks_of_its_own", sim_env=TWO_DEVICES, expect="pool_hits>=2"),
    relies_on_wait(
        "peer_device_reads_a_kernels_output_after_a_free", "waits.shared>=1", sim_env=TWO_DEVICES
    ),
]

KIB_OF_KIND = {
    "device": 1,
    "async": 2,
    "pinned": 3,
    "managed": 5,
    "registered": 64,
    "mapped": 2048,
    "array": 256,
}
KINDS = [
    Case(
        "every_kind_of_memory_peaks_and_leaks",
        expect=f"allocs==14 frees==7 live_blocks==7 live_bytes=={sum(KIB_OF_KIND.values())}K "
        + " ".join(
            f"kinds.{kind}.allocs==2 kinds.{kind}.live_blocks==1 "
            f"kinds.{kind}.live_bytes=={kib}K kinds.{kind}.peak_live_bytes=={2 * kib}K"
            for kind, kib in KIB_OF_KIND.items()
        ),
    ),
    Case(
        "physical_memory_lives_until_its_handle_and_mappings_are_gone",
        expect="kinds.mapped.live_bytes==2M kinds.mapped.peak_live_bytes==4M",
    ),
    Case("pinned_blocks_keep_their_flags_when_reused", expect="pool_hits>=24"),
    Case(
        "pinned_memory_is_freed_in_bulk",
        env={"CUPOOL_DECAY": "off"},
        expect="reserved_bytes>=128M",
    ),
]

SIMULATOR = [
    simulator("simulator_runs_only_the_work_that_a_wait_needs", SIMCUDA_LAG_MS="60000"),
    simulator("simulator_varies_the_order_by_its_seed", SIMCUDA_SEED="1"),
    simulator("simulator_finishes_work_that_nobody_waits_for"),
    simulator("simulator_reuses_addresses_at_once_and_dirty"),
    simulator("simulator_fails_the_chosen_call", SIMCUDA_FAIL="cuInit:2,cuMemAlloc_v2:3=999"),
    simulator("simulator_counts_calls"),
    simulator("simulator_aborts_where_the_driver_would_hang", ("simcuda: .*async twice.*",)),
    simulator("simulator_gives_a_freed_address_to_a_reservation_and_back", SIMCUDA_REFUSALS="5"),
    simulator("simulator_refuses_a_hint_until_the_wrong_answers_are_held", SIMCUDA_REFUSALS="3"),
    simulator("simulator_refuses_some_hints_by_its_seed", SIMCUDA_SEED="1"),
    simulator("simulator_loses_a_region_that_has_no_anchor", SIMCUDA_LOSE_REGIONS="1"),
    simulator("simulator_loses_the_chosen_address_in_spite_of_anchors"),
    simulator("simulator_releases_in_the_sync_of_the_freeing_stream"),
    simulator("simulator_releases_behind_a_fence_and_beside_a_capture", SIMCUDA_LAG_MS="60000"),
    simulator("simulator_keeps_the_bytes_of_physical_memory"),
    simulator("simulator_answers_for_a_mapping_as_the_driver_does"),
    simulator("simulator_grants_access_to_each_device_by_itself", SIMCUDA_DEVICES="2"),
    simulator("simulator_copies_untouched_gigabytes_at_no_cost"),
    simulator("simulator_charges_for_stacks_and_graphs"),
    simulator("simulator_poses_as_a_plain_device", SIMCUDA_POOLS="0", SIMCUDA_MAPPING="0"),
]

CASES = {
    case.name: case
    for case in METADATA
    + RELYING_ON_THE_WAIT
    + WATCH
    + GUARDS
    + ONLOOKERS
    + TIMED
    + NEVER_WAITING
    + STREAMS_AND_CAPTURE
    + PRESSURE
    + COMPACTION
    + COPIES
    + SHARING
    + KINDS
    + REUSE
    + SETTINGS
    + GOOD_GUEST
    + NEIGHBOURS
    + NVTX
    + SIMULATOR
    + API
    + SLEEP
    + REAL_PROGRAMS
}

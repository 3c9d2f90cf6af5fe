"""What fits on the bare driver fits under cupool, and no compaction harms a block."""

from __future__ import annotations

from typing import Any

from cases.case import AUTO, BARE, PRELOADED, Case

COMPACTED = "compactions>=1"
NEVER_SPLIT = "compactions==0"
NO_DECAY = {"CUPOOL_DECAY": "off"}
QUICK_DECAY = {"CUPOOL_DECAY": "200ms"}
EVERY_WAY = BARE + PRELOADED
# The address heap at its worst: without its anchors and its patience, a compaction loses data.
HOSTILE = {"SIMCUDA_REFUSALS": "2", "SIMCUDA_LOSE_REGIONS": "1"}
TWO_DEVICES = {"SIMCUDA_DEVICES": "2"}
# What the context takes, the clients' first page, and a little more than HOLES_ROOM.
SMALL_DEVICE = {"SIMCUDA_MEMORY": "176M"}


def crowded(
    name: str,
    scenario: str = "",
    argument: int = 0,
    sim_env: dict[str, str] | None = None,
    **fields: Any,
) -> Case:
    """A scenario that fills the device, and by default needs a compaction."""
    defaults: dict[str, Any] = {"ways": BARE + AUTO, "expect": COMPACTED, "env": NO_DECAY}
    return Case(
        name,
        run=("@scenarios", scenario or name, str(argument)),
        alone=True,
        sim_env=HOSTILE | (sim_env or {}),
        **defaults | fields,
    )


# Whether a real GPU needs so little for it that the holes are enough, and so much that it shows.
TAKERS = {
    "a_pitched_block": True,
    "mapped_memory": True,
    "an_array": True,
    "the_default_pool": True,
    "an_explicit_pool": True,
    "a_module": True,
    "a_library": True,
    "a_graph": False,
    "larger_stacks": False,
    "a_new_context": False,
    "managed_memory": False,
}
FIT = [
    crowded("equal_blocks_fill_the_device", expect="", env={}),
    crowded("program_that_never_frees_takes_what_it_takes_bare", expect=NEVER_SPLIT, env={}),
    crowded("small_blocks_fill_the_rest_of_a_larger_ones_page", expect=""),
    crowded("block_under_a_page_takes_a_hole_that_cannot_be_taken_out", expect=NEVER_SPLIT),
    crowded("allocation_gets_the_rest_of_a_slab_that_another_thread_is_getting", gpu=False),
    crowded("rest_of_a_slab_that_another_thread_is_getting_shows_as_free", expect="", gpu=False),
    crowded("weights_do_not_hold_on_to_freed_scratch_memory"),
    crowded("unloaded_tensors_make_room_between_those_that_stay"),
    crowded("server_with_sessions_of_random_length_never_runs_out", env={}),
    crowded("vectors_grow_until_the_device_is_full", expect="", env={}),
    crowded("holes_count_as_free"),
    crowded("holes_of_one_context_go_to_another"),
    *(
        crowded(f"holes_go_to_{taker}", "holes_go_to_another_allocator", index, gpu=on_gpu)
        for index, (taker, on_gpu) in enumerate(TAKERS.items())
    ),
    crowded(
        "neighbour_gets_the_empty_slabs_of_a_busy_process",
        env=QUICK_DECAY,
        expect="driver_frees>=1",
    ),
    crowded("neighbour_gets_the_holes_of_a_quiet_process", env=QUICK_DECAY),
    crowded(
        "failing_call_does_not_take_its_own_stacks_for_a_neighbour",
        env={"CUPOOL_DECAY": "3s"},
        expect="",
    ),
    *(
        crowded(
            f"random_requests_that_fit_bare_are_served_with_seed_{seed}",
            "random_requests_that_fit_bare_are_served",
            seed,
            {"SIMCUDA_SEED": str(seed), "SIMCUDA_REFUSALS": "0"} if seed > 2 else {},
            env=NO_DECAY if seed < 4 else {"CUPOOL_DECAY": "20ms"},
            gpu=seed <= 2,
            time_out_s=60,
        )
        for seed in range(1, 5)
    ),
]

ON_A_SMALL_DEVICE = "holes_are_no_obstacle_on_a_small_device"
NOT_SPLITTING = [
    crowded(
        "nothing_is_split_with_compaction_off",
        "blocks_keep_their_bytes_and_answers_through_a_compaction",
        env={"CUPOOL_COMPACT": "0", **NO_DECAY},
        expect=NEVER_SPLIT,
    ),
    *(
        crowded(
            f"nothing_is_split_once_{library}_is_loaded",
            "nothing_is_split_once_a_transport_is_loaded",
            index,
            expect=NEVER_SPLIT,
            gpu=not index,
        )
        for index, library in enumerate(("ucp", "uct", "ucs", "ibverbs", "gdrapi", "nvoptix"))
    ),
    crowded("holes_stay_once_a_transport_is_loaded", expect="compactions==0"),
    crowded("nothing_is_split_after_an_export", expect=NEVER_SPLIT),
    crowded(
        "nothing_is_split_after_peer_access", sim_env=TWO_DEVICES, expect=NEVER_SPLIT, gpu=False
    ),
    crowded("nothing_is_split_after_a_failed_rehearsal", expect=NEVER_SPLIT, gpu=False),
    crowded(
        "nothing_is_split_on_a_device_that_cannot_map",
        ON_A_SMALL_DEVICE,
        sim_env=SMALL_DEVICE | {"SIMCUDA_MAPPING": "0"},
        expect=NEVER_SPLIT,
        gpu=False,
    ),
    crowded(
        "holes_are_no_obstacle_without_stream_ordered_memory",
        ON_A_SMALL_DEVICE,
        sim_env=SMALL_DEVICE | {"SIMCUDA_POOLS": "0"},
        expect="",
        gpu=False,
    ),
    *(
        crowded(
            f"holes_are_no_obstacle_on_cuda_{version.replace('.', '_')}",
            ON_A_SMALL_DEVICE,
            sim_env=SMALL_DEVICE,
            old_driver=version,
            expect="",
            gpu=False,
        )
        for version in ("11.4", "12.2")
    ),
]

KEEPING = "blocks_keep_their_bytes_and_answers_through_a_compaction"
LAST_WRITE = "compacted_block_keeps_its_pages_until_its_last_write"
ENDING = "compacted_blocks_end_with_their_context"
FREES = ("a_free", "an_async_free", "a_free_with_no_context", "a_free_during_a_capture")
COMPACTED_BLOCKS = [
    crowded(
        "compaction_goes_through_the_host_if_its_pieces_leave_no_room_to_map_them",
        ways=AUTO,
        gpu=False,
    ),
    crowded(KEEPING, ways=EVERY_WAY),
    crowded("blocks_survive_a_compaction_that_has_room_on_the_device", KEEPING, 40),
    crowded("work_in_flight_lands_in_a_compacted_block", ways=EVERY_WAY),
    crowded("block_that_is_parked_during_a_compaction_takes_its_last_write", expect="parks>=1"),
    crowded("graph_and_stored_pointer_still_reach_a_compacted_block"),
    crowded("texture_still_reads_a_compacted_block"),
    *(
        crowded(
            f"compacted_block_gives_its_pages_back_after_{free}",
            "compacted_block_gives_its_pages_back",
            index,
            ways=EVERY_WAY,
            env={"CUPOOL_DECAY": "4s"},
        )
        for index, free in enumerate(FREES)
    ),
    crowded(LAST_WRITE, ways=EVERY_WAY, gpu=False),
    crowded("parked_compacted_block_keeps_its_pages_too", LAST_WRITE, 1, gpu=False),
    crowded(
        "wrong_calls_fail_on_a_compacted_block_and_change_nothing",
        expect=f"{COMPACTED} bad_frees==3",
    ),
    crowded("compacted_block_opens_in_a_process_with_no_preload"),
    crowded(
        "export_from_a_full_device_harms_no_block_and_works_later",
        may_warn="cupool: cuIpcGetMemHandle fails.*",
    ),
    crowded("exported_block_stays_shared_when_memory_runs_out", expect=""),
    crowded("compacted_block_takes_sync_memops"),
    crowded("sync_memops_outlasts_a_shortage", expect=""),
    crowded("compacted_block_can_be_exported_as_a_dma_buf"),
    crowded("peer_that_is_enabled_later_reaches_a_compacted_block", sim_env=TWO_DEVICES, gpu=False),
    crowded("peers_writes_survive_a_shortage", sim_env=TWO_DEVICES, expect="", gpu=False),
    crowded(ENDING),
    crowded("compacted_blocks_end_with_a_reset", ENDING, 1),
    crowded("compactions_leave_no_range_or_handle_behind", gpu=False),
    *(
        crowded(
            f"address_lost_{where}_is_an_error_for_good",
            "lost_address_is_an_error_for_good",
            index,
            ways=AUTO,
            gpu=False,
            expect="",
            warns=("cupool: .*",),
        )
        for index, where in enumerate(("in_a_compaction", "on_the_way_back"))
    ),
]

RIVALS = (
    "launches",
    "copies",
    "queries",
    "frees",
    "async_frees",
    "captures",
    "forks",
    "new_addresses",
)
SPINNING = "compaction_lets_another_thread_release_a_spinning_kernel"
UNCAPTURED = ("launch_before", "launch_beside", "copy_beside")
RACES = [
    *(
        crowded(f"compactions_race_with_{rival}", "compactions_race_with_a_rival", index)
        for index, rival in enumerate(RIVALS)
    ),
    *(
        crowded(
            f"{rival}_come_at_each_step_of_a_compaction",
            "rival_moves_at_each_step_of_a_compaction",
            index,
            gpu=False,
        )
        for index, rival in enumerate(RIVALS)
    ),
    crowded("two_threads_need_the_same_holes"),
    crowded(SPINNING),
    crowded("compaction_does_not_deadlock_with_a_copy_behind_a_spinning_kernel", SPINNING, 1),
    crowded(
        "compaction_gives_up_on_a_kernel_that_waits_for_the_allocating_thread",
        gpu=False,
        env=NO_DECAY | {"CUPOOL_PATIENCE": "500ms"},
    ),
    *(
        crowded(
            f"shortage_ends_though_another_thread_empties_the_slab_at_look_{look}",
            "shortage_ends_though_another_thread_empties_the_slab",
            look,
            gpu=False,
            expect="",
        )
        for look in range(6)
    ),
    crowded("shortage_makes_few_failing_calls_beside_a_thread_that_allocates", gpu=False),
    crowded(
        "process_that_is_busy_from_the_start_pools_at_once_and_splits_later",
        ways=AUTO,
        gpu=False,
        env={},
    ),
    crowded("shortage_leaves_the_threads_own_capture_valid"),
    *(
        crowded(
            f"{work}_a_capture_outlasts_a_shortage",
            "uncaptured_work_outlasts_a_shortage",
            index,
            {"SIMCUDA_LAG_MS": "200"},
        )
        for index, work in enumerate(UNCAPTURED)
    ),
    crowded("compaction_waits_for_a_launch_that_is_under_way", gpu=False),
]

COMPACTION = FIT + NOT_SPLITTING + COMPACTED_BLOCKS + RACES

"""CUPOOL_SLEEP and CUPOOL_SPILL: memory that leaves the device loses no byte and no answer."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from cases.api import HOOKED, TWO_DEVICES, api
from cases.case import AUTO, BARE, OPENED, Case, variant
from cases.compaction import COMPACTION, HOSTILE

MANUAL = {"CUPOOL_SLEEP": "manual"}
QUICK_DECAY = {"CUPOOL_DECAY": "50ms"}
SOON_GIVES_WAY = {"CUPOOL_SLEEP": "1s", "CUPOOL_WAKE_TIMEOUT": "1500ms", **QUICK_DECAY}
WAITS_FOR_ROOM = "cupool: waking needs [0-9]+ MiB on the GPU, which other processes have.*"
NO_EFFECT = "cupool: CUPOOL_SLEEP and CUPOOL_SPILL have no effect, because of .*"
SPILLS = "cupool: the GPU's memory is full, so CUPOOL_SPILL puts some in host memory.*"
STAYS_AWAKE = "process_stays_awake_and_says_why"
RANDOM = "threads_that_sleep_at_random_keep_their_bytes_and_answers"


def sleeper(scenario: str, suffix: str = "", argument: int = 0, **fields: Any) -> Case:
    env = MANUAL | fields.pop("env", {})
    defaults: dict[str, Any] = {"ways": AUTO, "expect": "sleeps>=1", "sim_env": HOSTILE}
    return api(scenario, suffix, argument, env=env, **defaults | fields)


def spiller(scenario: str, crowded: bool, **fields: Any) -> Case:
    room = {} if crowded else {"CUPOOL_LIMIT": "64M"}
    defaults: dict[str, Any] = {
        "ways": AUTO,
        "expect": "peak_spilled_bytes>=2M",
        "warns": (SPILLS,),
    }
    return api(
        scenario,
        "" if crowded else "under_a_limit",
        int(crowded),
        env={"CUPOOL_SPILL": "128M", **QUICK_DECAY, **room, **fields.pop("env", {})},
        alone=crowded,
        **defaults | fields,
    )


SLEEPING = [
    sleeper(
        "sleep_frees_the_device_and_the_next_use_brings_all_back",
        ways=HOOKED,
        expect="sleeps==3 wakes==3 sleeping_bytes==0",
        alone=True,
    ),
    sleeper("sleep_does_not_carry_holes", expect="sleeps==2 compactions>=1"),
    sleeper(
        "idle_process_sleeps_by_itself_but_not_while_a_kernel_runs", env={"CUPOOL_SLEEP": "50ms"}
    ),
    sleeper("captured_graph_and_the_block_allocated_for_it_survive_sleeps"),
    sleeper("capture_that_forbids_allocating_still_does_so_with_sleep_on", expect=""),
    sleeper("handles_mappings_and_access_stay_the_programs_through_a_sleep"),
    sleeper("mapped_memory_sleeps_through_the_end_of_its_context"),
    sleeper("mapped_memory_sleeps_through_the_end_of_its_context", "and_wakes_with_none", 1),
    sleeper("what_cannot_move_stays_and_is_reported"),
    sleeper("block_exported_after_a_sleep_opens_in_a_bare_process_during_the_next"),
    sleeper("movable_block_can_be_exported_on_a_full_device", alone=True),
    sleeper("neither_a_refused_export_nor_a_passing_shortage_keeps_memory_from_moving", gpu=False),
    sleeper("each_device_sleeps_and_peers_keep_their_access", sim_env=TWO_DEVICES, gpu=False),
    sleeper("process_with_a_transport_never_sleeps", expect="sleeps==1 wakes==1"),
    sleeper(
        "process_stays_awake_if_the_host_lacks_the_room",
        preload=("cupool", "@libmeminfo.so"),
        gpu=False,
    ),
    sleeper(
        "process_does_not_fall_asleep_in_the_middle_of_a_call", env={"CUPOOL_PATIENCE": "200ms"}
    ),
    sleeper("host_memory_goes_back_after_a_wake", env=QUICK_DECAY, gpu=False),
    api(STAYS_AWAKE, "if_it_has_not_opted_in", ways=AUTO, gpu=False),
    sleeper(STAYS_AWAKE, "if_opened", 1, ways=OPENED, expect="", warns=(NO_EFFECT,), gpu=False),
    sleeper(
        STAYS_AWAKE,
        "if_nothing_may_move",
        2,
        env={"CUPOOL_COMPACT": "0"},
        expect="",
        warns=(NO_EFFECT,),
        gpu=False,
    ),
]

WAKING = [
    sleeper("calls_that_only_ask_do_not_wake_and_get_the_same_answers", expect="wakes==1"),
    sleeper("memory_ends_without_waking", ways=HOOKED, expect="wakes==1"),
    sleeper("addresses_of_sleeping_memory_cannot_be_freed"),
    sleeper(
        "call_fails_if_the_room_stays_taken_and_a_later_one_succeeds",
        env={"CUPOOL_WAKE_TIMEOUT": "100ms"},
        warns=(WAITS_FOR_ROOM,),
        alone=True,
    ),
    sleeper("wake_needs_no_room_for_what_was_freed_meanwhile", gpu=False),
    sleeper(
        "wake_needs_no_room_for_what_is_freed_while_it_waits",
        env={"CUPOOL_DECAY": "off", "CUPOOL_WAKE_TIMEOUT": "10s"},
        may_warn=WAITS_FOR_ROOM,
        gpu=False,
    ),
    sleeper(
        "allocation_waits_until_a_neighbour_could_have_slept",
        env={"CUPOOL_SLEEP": "1min", **QUICK_DECAY},
        expect="failed_allocs==0",
        alone=True,
    ),
    sleeper(
        "guarded_free_needs_no_room_and_questions_do_not_wake",
        env={"CUPOOL_GUARD": "on"},
        gpu=False,
    ),
    sleeper(
        "call_waits_for_room_and_questions_are_answered_meanwhile",
        warns=(WAITS_FOR_ROOM,),
        alone=True,
    ),
    sleeper(
        "two_sleepers_take_turns",
        env={"CUPOOL_SLEEP": "400ms", "CUPOOL_DECAY": "20ms"},
        may_warn=WAITS_FOR_ROOM,
        writers=2,
        gpu=False,  # the benchmark has this on a GPU
    ),
    *(
        sleeper(
            "two_sleepers_that_load_at_once_do_not_keep_half_each",
            suffix,
            argument,
            env={"CUPOOL_SLEEP": "400ms", "CUPOOL_DECAY": "20ms"},
            expect="failed_allocs==0",
            sim_env={"SIMCUDA_MEMORY": "1G"},
            may_warn=WAITS_FOR_ROOM,
            writers=2,
            gpu=False,  # likewise
        )
        for argument, suffix in enumerate(("", "of_mapped_memory", "with_threads"))
    ),
    sleeper(
        "process_that_gives_way_in_vain_wakes_and_fails_the_call",
        env=SOON_GIVES_WAY,
        expect="sleeps==1 wakes==1 failed_allocs==1",
        alone=True,
    ),
    sleeper(
        "process_that_gives_way_for_good_stays_asleep_and_whole",
        env=SOON_GIVES_WAY,
        expect="sleeps==1 wakes==1 failed_allocs==1",
        warns=(WAITS_FOR_ROOM,),
        gpu=False,
    ),
    sleeper(
        "process_does_not_give_way_before_its_time",
        env=SOON_GIVES_WAY | {"CUPOOL_SLEEP": "1h"},
        expect="sleeps==0 failed_allocs==1",
        gpu=False,
    ),
]

AT_RANDOM = [
    *(
        sleeper(
            RANDOM,
            f"with_seed_{seed}",
            seed,
            ways=("auto", "wait") if seed == 1 else AUTO,
            env={"CUPOOL_SLEEP": "2ms", "CUPOOL_DECAY": "5ms"} if seed % 2 else {},
            expect="sleeps>=10",
            gpu=seed == 1,
            time_out_s=60,
        )
        for seed in (1, 2, 3)
    ),
    sleeper(
        RANDOM,
        "while_spilling",
        4,
        env={"CUPOOL_SPILL": "1G", "CUPOOL_LIMIT": "8M", "CUPOOL_DECAY": "5ms"},
        expect="sleeps>=10 peak_spilled_bytes>=2M",
        warns=(SPILLS,),
        time_out_s=60,
    ),
    *(
        variant(
            f"random_calls_get_the_same_answers_between_sleeps_with_seed_{seed}",
            "random_calls_get_the_same_answers",
            seed,
            ways=BARE + AUTO,
            env=MANUAL,
            expect="sleeps>=20 bad_frees>=1",
            gpu=seed == 1,
        )
        for seed in (1, 2, 3)
    ),
]

SPILLING = [
    spiller("only_the_part_that_does_not_fit_is_spilled", False),
    spiller("only_the_part_that_does_not_fit_is_spilled", True),
    spiller("allocation_beyond_what_may_be_spilled_fails", False),
    spiller("spilled_memory_comes_back_when_there_is_room", False),
    spiller("spilled_memory_comes_back_when_there_is_room", True, gpu=False),
    spiller("memory_that_cannot_be_spilled_has_other_memory_spilled_for_it", False),
    spiller("module_is_loaded_on_a_device_that_spilling_has_filled", True),
    spiller("spilled_block_can_be_exported_once_there_is_room", True),
    spiller("block_on_a_device_that_spilling_has_filled_can_be_exported", True),
    spiller("memory_that_was_spilled_for_an_export_comes_back", True, gpu=False),
    spiller(
        "holes_of_a_partly_spilled_slab_are_taken_out",
        False,
        env={"CUPOOL_DECAY": "off", "CUPOOL_MAX_CACHED": "1G"},
    ),
    spiller(
        "nothing_is_spilled_for_addresses_that_cannot_be_had",
        False,
        expect="peak_spilled_bytes==0",
        warns=(),
    ),
    spiller(
        "export_does_not_take_a_spilled_block_past_the_limit",
        False,
        warns=(SPILLS, "cupool: cuIpcGetMemHandle fails.*without CUPOOL_SLEEP and CUPOOL_SPILL"),
        gpu=False,
    ),
    spiller(
        "call_for_which_nothing_can_be_spilled_still_waits_for_a_neighbour",
        True,
        env={"CUPOOL_DECAY": "5s"},
        expect="",
        warns=(),
        may_warn=SPILLS,
        gpu=False,
    ),
]

# Slabs that are mapped memory from the start are compacted, exported and ended in another way.
WITH_MOVABLE_SLABS = (
    "blocks_keep_their_bytes_and_answers_through_a_compaction",
    "random_requests_that_fit_bare_are_served_with_seed_1",
)
MOVABLE = [
    replace(case, name=f"{case.name}_with_sleep_on", env=case.env | MANUAL, gpu=False)
    for case in COMPACTION
    if case.name in WITH_MOVABLE_SLABS
]

SLEEP = SLEEPING + WAKING + AT_RANDOM + SPILLING + MOVABLE

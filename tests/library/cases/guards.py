"""The part of the manifest that tries cupool's guards one at a time: see tests/mutations."""

from __future__ import annotations

from typing import Any

from cases.case import (
    AUTO,
    BARE,
    PLAIN_DEVICE,
    Case,
    and_on_a_plain_device,
    relies_on_wait,
    variant,
)

NO_DECAY = {"CUPOOL_DECAY": "off"}


def staged(name: str, expect: str, **fields: Any) -> Case:
    """It has the simulator fail, count or interrupt a call that only cupool makes."""
    return Case(name, ways=AUTO, gpu=False, expect=expect, **fields)


def waits_for(reason: str, *events: str, **fields: Any) -> list[Case]:
    expect = f"fences==1 waits==1 waits.{reason}==1"
    return [relies_on_wait(f"frees_wait_once_{event}", expect, **fields) for event in events]


EXPOSURES = [
    *waits_for("managed", "there_is_managed_memory", "there_is_a_managed_pool"),
    *waits_for(
        "host_memory", "there_is_a_pool_on_the_host", "there_is_physical_memory_on_the_host"
    ),
    *waits_for(
        "shared",
        *(f"a_second_context_has_{what}" for what in ("work", "memory", "a_stream", "a_variable")),
        "a_second_context_has_captured",
        "there_is_a_green_context",
        "another_processs_block_was_opened",
        "a_dma_buf_is_exported",
        "p2p_tokens_are_out",
        "a_block_has_sync_memops",
        "the_context_has_sync_memops",
        "the_primary_context_has_sync_memops",
    ),
    # A real driver would want real Vulkan and OpenGL objects.
    *waits_for(
        "shared", "external_memory_is_imported", "a_graphics_buffer_is_registered", gpu=False
    ),
    relies_on_wait("frees_wait_in_a_context_made_with_sync_memops", "fences==0 waits.shared==1"),
]

HIDDEN = "hidden_write_is_complete_after_a_free"
FAILED_WAIT = "download_is_complete_after_a_free_that_follows_a_failed_wait"
WAITS = [
    variant(f"{HIDDEN}_in_wait_mode", HIDDEN, ways=(*BARE, "wait"), expect="waits.mode==1"),
    variant(
        f"{HIDDEN}_when_blocks_are_filled",
        HIDDEN,
        ways=BARE + AUTO,
        env={"CUPOOL_FILL": "zero"},
        expect="waits.fill==1",
    ),
    variant(
        f"{HIDDEN}_on_an_integrated_gpu",
        HIDDEN,
        ways=BARE + AUTO,
        gpu=False,
        sim_env={"SIMCUDA_INTEGRATED": "1"},
        expect="waits.shared==1",
    ),
    Case("pinned_block_is_not_reused_under_a_hidden_write", expect="kinds.pinned.allocs==2"),
    Case(
        "deferred_free_waits_once_more_is_parked_than_may_be_cached",
        ways=(*BARE, "defer"),
        env={"CUPOOL_MAX_CACHED": "0"},
        expect="parks>=1 fences==0",
    ),
    relies_on_wait("free_waits_in_an_exit_handler", "fences==1 waits.exiting==1"),
    staged("free_waits_while_another_thread_releases_the_context", "waits.exiting==1"),
    staged("free_waits_if_managed_memory_appears_during_its_fence", "waits.managed==1"),
    staged("free_waits_if_memory_is_shared_during_its_fence", "waits.shared==1"),
    *(
        staged(name, "waits.host_memory==1", run=("@scenarios", FAILED_WAIT, str(argument)))
        for argument, name in enumerate(
            ("free_after_a_failed_wait_waits_again", "free_after_a_failed_sync_waits")
        )
    ),
    staged(
        "free_waits_for_a_peer_during_a_capture",
        "waits.capture==1",
        run=("@scenarios", "free_waits_for_a_peer_that_uses_the_block", "1"),
        sim_env={"SIMCUDA_DEVICES": "2"},
    ),
    Case(
        "capture_survives_a_fence_that_is_under_way_at_its_beginning",
        preload=("cupool", "@libslow_submit.so"),
        expect="frees==1",
    ),
    staged(
        "async_free_waits_if_it_cannot_record_an_event",
        "parks==0 pool_hits>=3",
        run=("@scenarios", "block_freed_async_is_not_reused_ahead_of_its_stream"),
        sim_env={"SIMCUDA_FAIL": "cuEventRecord:1+"},
    ),
]

COMPLETES = "completes_the_wait_that_a_free_skipped"
OWED = [
    *(
        relies_on_wait(f"{call}_{COMPLETES}", "fences==1 waits==0")
        for call in (
            "beginning_a_capture",
            "freeing_stream_ordered_memory",
            "releasing_physical_memory",
            "destroying_a_pool",
            "releasing_the_context",
            "refused_limit",
        )
    ),
    *(staged(f"refused_{call}_{COMPLETES}", "fences==1") for call in ("unload", "context_sync")),
]


def missed(name: str, expect: str, stale: int = 1) -> Case:
    """Only the simulator is sure to use an address or a handle again at once."""
    return Case(
        name, ways=BARE + AUTO, gpu=False, env=NO_DECAY, expect=f"stale_records=={stale} {expect}"
    )


ENDS = [
    Case("destroyed_mipmap_is_no_longer_counted", expect="kinds.array.frees==1 live_blocks==1"),
    Case(
        "green_context_ends_the_blocks_of_a_primary_that_only_it_held",
        expect="live_blocks==0 reserved_bytes==0",
    ),
    Case("block_of_an_explicit_pool_is_still_counted_after_a_reset", expect="live_bytes==2K"),
    Case(
        "address_gets_a_new_owner_before_its_free_has_returned",
        ways=BARE + AUTO,
        preload=("cupool", "@libslow_free.so"),
        expect="kinds.managed.live_bytes==768K",
    ),
    missed("address_of_an_unseen_free_gets_a_new_record", "kinds.managed.live_bytes==3M"),
    missed("slab_may_lie_on_the_address_of_an_unseen_free", "kinds.managed.live_blocks==0"),
    missed("handle_of_an_array_destroyed_unseen_gets_a_new_record", "kinds.array.live_bytes==1K"),
    missed("mapping_over_an_unseen_unmap_ends_the_old_memory", "kinds.mapped.live_blocks==1", 0),
    missed("unseen_reset_ends_the_contexts_blocks", "live_bytes==2K"),
    missed("slab_that_vanished_unseen_is_not_released_under_its_new_owner", "live_blocks==4", 2),
]

UPKEEP = [
    *and_on_a_plain_device(
        Case(
            "growth_trades_slabs_in_beside_a_spinning_kernel",
            ways=BARE + AUTO,
            env=NO_DECAY,
            expect="driver_frees==4 driver_allocs==6 peak_reserved_bytes<=260M",
        ),
        name="growth_keeps_empty_slabs_on_a_plain_device",
        expect="driver_frees==0",
    ),
    *(
        Case(name, ways=BARE + AUTO, alone=True, env={"CUPOOL_DECAY": "200ms"}, expect=expect)
        for name, expect in (
            ("freed_memory_decays_beside_a_spinning_kernel", "driver_frees==1"),
            ("default_pool_is_trimmed_beside_a_spinning_kernel", "kinds.async.frees==1"),
        )
    ),
    *(
        staged(name, "driver_frees==1", env={"CUPOOL_DECAY": "500ms"}, sim_env=device)
        for name, device in (
            ("pinned_slabs_stay_while_the_program_launches_and_go_once_it_is_quiet", {}),
            ("slabs_whose_release_waits_stay_while_the_program_launches", PLAIN_DEVICE),
        )
    ),
    *and_on_a_plain_device(
        Case(
            "freed_memory_shows_as_free_while_it_goes_back",
            ways=BARE + AUTO,
            alone=True,
            preload=("cupool", "@libslow_free.so"),
            env={"CUPOOL_DECAY": "40ms"},
            expect="driver_frees>=1",
        )
    ),
    Case(
        "asking_what_is_free_waits_for_one_release_at_most",
        ways=AUTO,
        gpu=False,
        preload=("cupool", "@libslow_free.so"),
        env={"CUPOOL_DECAY": "40ms"},
    ),
    *(
        Case(name, ways=BARE + AUTO, alone=alone, env=NO_DECAY, expect="kinds.async.frees==1")
        for name, alone in (
            ("memory_freed_async_shows_as_free", True),
            ("other_allocators_get_memory_that_was_freed_async", True),
            ("managed_memory_gets_memory_that_was_freed_async", True),
            ("default_pool_is_empty_after_a_sync", False),
            ("default_pool_is_empty_when_the_program_takes_it_over", False),
        )
    ),
    *and_on_a_plain_device(
        staged(
            "managed_memory_gets_the_cache_when_another_process_fills_the_device",
            "cached_bytes==0",
            env={"CUPOOL_DECAY": "8s"},
        )
    ),
    staged(
        "pinned_cache_goes_when_the_host_runs_short",
        "cached_bytes==0",
        preload=("cupool", "@libmeminfo.so"),
        env={"CUPOOL_DECAY": "8s"},
    ),
]

GUARDS = EXPOSURES + WAITS + OWED + ENDS + UPKEEP

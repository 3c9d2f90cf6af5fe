/*
 * Whether a free that names no stream waits, fences, or has nothing left to order. This is a pure
 * function of the facts below, which order.c gathers; `cupool replay` calls it too.
 */
#pragma once

#include "observe/counters.h"
#include "observe/options.h"

/* All zero, but for the three reasons, is a free that may fence. */
struct free_facts {
    enum free_mode mode;
    bool fills; /* CUPOOL_FILL is on */
    bool is_driver_too_old;
    bool is_capturing;
    enum wait_reason forbidden_by; /* see fence_forbid() */
    bool has_onlookers;            /* another working context, or pageable memory */
    bool may_have_faulted;
    bool is_exiting;

    /* What the host could see if the GPU were still at work. */
    bool has_managed_memory;
    bool is_host_memory_at_stake; /* the block is pinned, or kernels can reach such unwatched */
    bool is_last_block;           /* a test's final free must report its kernels' faults */
    enum wait_reason visible_work;

    enum wait_reason fence_cost; /* why a fence would be slower than a wait */

    /* True only if it is certain that no work has been submitted since then. */
    bool is_quiet_since_fence, is_quiet_since_wait; /* a wait is a fence too */
};

struct decision {
    bool is_quiet;           /* neither a fence nor a wait is needed */
    enum wait_reason reason; /* WAIT_NONE unless it waits */
};

struct decision decide_free(const struct free_facts *facts);

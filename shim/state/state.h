/*
 * The process-wide state, and the one lock over it: the table, the devices, the contexts and their
 * pools. docs/internals.md has the rules in full; test builds assert them, and the lint reads them.
 *
 * - No driver call is made with the lock, as any of them can block behind another thread's free.
 * - A function named *_unlocking is called with the lock and returns with it, but may drop it in
 *   between. Whatever its caller has read before may then be stale.
 * - A function named *_lock returns with the lock, and one named *_unlock without.
 */
#pragma once

#include "base/clock.h"
#include "base/list.h"
#include "base/lock.h"
#include "pool/slabs.h"
#include "state/table.h"

enum phase {
    PHASE_IDLE, /* until the first CUDA call */
    PHASE_ACTIVE,
    PHASE_BYPASSED /* disabled, or a forked child: every call goes straight on */
};

struct device {
    /* Fixed once it is known, as are the budget's `total`, `limit` and `integrated`. */
    atomic_bool known;
    int ordinal;
    uint64_t pitch_alignment;
    uint64_t threads; /* that can run at once, each with a stack */
    bool reaches_pageable_memory, has_ordered_memory, can_map;
    bool shares_managed_memory; /* the host may touch it while the GPU is at work */
    struct budget *budget;

    atomic_bool has_run_out;
    uint64_t claimed; /* by driver calls that are under way */
    uint64_t claims_made, claims_ended;
    uint64_t sleeping, spilled; /* of what the table has reserved, and so not on the device */
    unsigned askers; /* threads that need a moment with no release, to ask how much is free */
};

#define NO_WORKER 0U
#define SEVERAL_WORKERS UINT_MAX

struct state {
    struct lock lock;
    struct table table;
    struct link contexts;
    unsigned contexts_numbered;
    unsigned worker; /* the number of the one context that is not idle, or one of the two above */
    uint64_t async_frees, blocks_unmapped;
    struct abilities abilities;

    /* Written once, before the first hook runs. */
    int driver_version;
    bool may_have_slabs; /* pooling was on at the start */
    bool audits;         /* see debug/audit.h */
    bool fills_or_audits;
    bool moves_memory; /* see movable/registry.h */
    bool is_timed;     /* see diagnostics/timing.h */
    bool is_forked_child;
    void (*on_context_end)(struct context *context);
    void (*on_context_destroy)(struct context *context);
    struct options options;

    /* These need no lock. */
    _Atomic enum phase phase;
    atomic_bool pooling;                 /* off: only record */
    atomic_bool several_contexts;        /* two have been live at once */
    struct device *_Atomic sole_device;  /* the first context's, until another device has one */
    atomic_bool no_context_is_idle;      /* and there is one */
    atomic_uint recounts;                /* see context_recount() */
    atomic_bool reaches_pageable_memory; /* some context's device does, or did */
    atomic_bool has_managed_pool;
    atomic_bool is_broken; /* a compaction has lost the program's data, so every call fails */
    atomic_bool is_asleep; /* set only during a hold */
    atomic_uint open_captures;
    atomic_uint faults; /* how often a call has returned a sticky error */

    struct budgets budgets;
    struct device devices[MAX_DEVICES];
    struct staged staged;
};

extern struct state state;

static inline void state_lock(void)
{
    lock_take(&state.lock);
}

static inline void state_unlock(void)
{
    lock_release(&state.lock);
}

/* A signal handler may call exit() while its thread has the lock. Returns whether it had. */
static inline bool state_lock_at_exit(void)
{
    bool was_mine = lock_is_mine(&state.lock);
    if (!was_mine)
        state_lock();
    return was_mine;
}

#define ASSERT_LOCKED() ASSERT(lock_is_mine(&state.lock))

/* Runs a statement with the lock, or with the caller's lock dropped. It must not jump out. */
#define LOCKED(...)                                                                                \
    do {                                                                                           \
        state_lock();                                                                              \
        __VA_ARGS__;                                                                               \
        state_unlock();                                                                            \
    } while (0)

#define UNLOCKED(...)                                                                              \
    do {                                                                                           \
        state_unlock();                                                                            \
        __VA_ARGS__;                                                                               \
        state_lock();                                                                              \
    } while (0)

/* Drops the lock until other threads have made the condition true. It is rare, so it polls. */
#define UNLOCKED_UNTIL(condition)                                                                  \
    while (!(condition))                                                                           \
    UNLOCKED(clock_sleep(20 * MICROSECOND))

/* Grows whenever the driver has allocated or freed something. */
static inline uint64_t state_traffic(void)
{
    ASSERT_LOCKED();
    return state.table.counters.driver_allocs + state.table.counters.driver_frees;
}

/* The same, and whenever a compacted slab has given memory back. */
static inline uint64_t state_activity(void)
{
    return state_traffic() + state.table.counters.compactions + state.blocks_unmapped;
}

/* Whether our own account of the device has agreed with the driver's ever since that activity. */
static inline bool device_is_steady(const struct device *device, uint64_t activity)
{
    return activity == state_activity() && !device->budget->in_transit && !device->claimed;
}

static inline bool state_can_fence(void)
{
    return state.driver_version >= 12050;
}

/* What the records and slabs take up on the device now. */
uint64_t device_held(const struct device *device);

/* What is left under CUPOOL_LIMIT. */
uint64_t device_room(const struct device *device);

/* Sets room aside for a driver call; false if there is none. A null device has no limit. */
bool device_claim(struct device *device, uint64_t size);
void device_unclaim(struct device *device, uint64_t size);

/* Waits for the driver calls that have claims now. Not for long: they may be behind a free. */
void device_await_claims_unlocking(const struct device *device);

/*
 * The contexts that the program has used. A green context counts as its device's primary one,
 * which owns the memory allocated under it. Under the state's lock, except where noted.
 *
 * Whoever drops the lock and comes back holds a *reference*, which keeps the struct and its pools
 * in host memory even if the context ends meanwhile. Whoever calls the driver about a context that
 * the program's call did not name also holds a *use*, for which the context's end waits.
 */
#pragma once

#include "driver/driver.h"
#include "pool/policy.h"
#include "state/state.h"

enum own_stream { OWN_FOR_FILLS, OWN_FOR_FREES, OWN_FOR_SLABS, OWN_FOR_CLEARING, OWN_STREAMS };

/* See sync/working.h. A joining one counts as working, but its first work must still wait. */
enum standing { STANDING_IDLE, STANDING_JOINING, STANDING_WORKING };

/* Who could tell a fence from a wait, for now. */
enum { ONLOOKER_CONTEXT = 1, ONLOOKER_PAGEABLE_MEMORY = 2 };

struct context {
    /* Fixed, so readable without the lock. */
    CUcontext handle;
    unsigned long long id;
    unsigned number; /* from 1, for the trace: old drivers give no id */
    struct device *device;
    bool primary;
    CUevent fence, probe, long_work; /* null if it cannot be fenced; sync/hold.c has the last two */

    struct link link;
    unsigned references, uses, attachments, capture_holders;
    unsigned ending;   /* calls that are under way and may end it */
    unsigned ordering; /* frees that are fencing or waiting now */
    enum standing standing;
    uint8_t onlookers;
    bool dead;
    bool driver_frees_pending; /* the C API has freed unpooled memory in stream order */
    unsigned faults_ruled_out;
    uint64_t peer_devices; /* a bit for each device that may access this context's memory */
    uint64_t code_bytes;   /* of device memory, as measured around the calls that load code */
    struct pools pools;
    CUresult release_failure;    /* of the last slab that could not be released */
    struct record *graph_blocks; /* freed, but a captured graph may still use them */

    /* These belong to streams/. */
    struct event *spare_events;
    unsigned events_out; /* that blocks are waiting for */
    struct link streams;
    struct range *streams_by_id;

    /* These belong to sync/, and need no lock. */
    _Atomic CUdeviceptr dummy;
    _Atomic CUstream own_streams[OWN_STREAMS];
    _Atomic uint64_t submitted_at_last_wait;

    /* These belong to copy/. */
    char *ring;
    bool is_staging;       /* so no free may fence */
    bool is_ring_in_doubt; /* after a failure, a transfer may still be using it */
};

/* All three accept null. */
struct context *context_hold(struct context *context);
void context_drop(struct context *context);
void context_unlock(struct context *context); /* drops the reference, then the lock */

/* The first live one for null. The loop's body must keep the lock. */
struct context *context_next(const struct context *previous);
#define FOR_EACH_CONTEXT(name)                                                                     \
    for (struct context * (name) = context_next(NULL); (name); (name) = context_next(name))

/* A reference to a context that is known already: by handle, by id, or by its device. */
struct context *context_find(CUcontext handle);
struct context *context_find_id(unsigned long long id);
struct context *context_find_primary(CUdevice ordinal);

/* A use includes a reference. False if the context is null, is ending or has ended. */
bool context_begin_use(struct context *context);
void context_end_use(struct context *context);

/* Uses each context that can be used. The body may drop the lock, but not leave the loop. */
struct context *context_use_next(struct context *previous);
#define FOR_EACH_CONTEXT_IN_USE(name)                                                              \
    for (struct context * (name) = context_use_next(NULL); (name); (name) = context_use_next(name))

/* Call when a context has come or gone, or its standing has changed. */
void context_recount(void);

/* The context is gone, and all its memory with it. The caller holds a reference. */
void context_forget(struct context *context);

/* If a call that may end it is under way, waits for the outcome. Takes null. */
void context_await_end_unlocking(const struct context *context);

/* Returns when FOR_EACH_CONTEXT_IN_USE would skip no context. */
void context_await_all_ends_unlocking(void);

/* Whether no other context could have had work, when state.worker was this. */
static inline bool context_is_alone(const struct context *context, unsigned worker)
{
    return worker == NO_WORKER || worker == context->number;
}

static inline bool context_has_peer(const struct context *owner, const struct context *peer)
{
    return owner->peer_devices >> peer->device->ordinal & 1;
}

/* The pool that a pooled record's block came from. */
static inline struct pool *record_pool(const struct record *record)
{
    return record->span->context->pools.of[record->span->backing];
}

/* This one needs no lock. */
static inline bool capture_is_open(void)
{
    return state.open_captures;
}

/*
 * A fence or a context sync from any thread invalidates a stream capture in any mode, so the two
 * exclude each other. This is false if a capture is open. Otherwise none begins in this context
 * until capture_allow(), because a beginning capture counts itself in and then takes the lock. One
 * may begin in another, so calls that a capture forbids everywhere still need OWN_CALL.
 */
static inline bool capture_hold_off(struct context *context)
{
    ASSERT_LOCKED();
    if (capture_is_open())
        return false;
    context->capture_holders++;
    return true;
}

static inline void capture_allow(struct context *context)
{
    ASSERT_LOCKED();
    ASSERT(context->capture_holders);
    context->capture_holders--;
}

/* Without the lock: whether work sent to the stream would become a graph node, or be refused. */
bool capture_includes(CUstream stream);

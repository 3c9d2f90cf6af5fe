/*
 * The contexts that the program has used. A green context counts as its device's primary one,
 * which owns the memory allocated under it. Under the books' lock, except where noted.
 *
 * Whoever drops the lock and comes back holds a reference, which keeps the struct and its pools in
 * host memory even if the context ends meanwhile. Whoever calls the driver about a context that the
 * program's call did not name also holds a chore, for which the context's end waits.
 */
#pragma once

#include "core/device.h"
#include "core/tracing.h"
#include "core/variety.h"

struct store {
    struct pool pool;
    struct context *context;
    unsigned variety;
    bool refused; /* its memory has turned out not to be poolable */
};

/* An event that a parked block waits for. Its context need not be the block's, and may end. */
struct point {
    CUevent event;
    unsigned long long context_id;
    struct point *next;    /* that the same block waits for, or the next spare one */
    struct stream *lender; /* if set, the event is this destroyed stream's last, and is shared */
    struct milestone milestone;
};

enum own_stream { OWN_FOR_FILLS, OWN_FOR_FREES, OWN_STREAMS };

struct context {
    /* Fixed, so readable without the lock. */
    CUcontext handle;
    unsigned long long id;
    unsigned number; /* from 1, for the trace: old drivers give no id */
    struct device *device;
    bool primary;
    CUevent fence, probe; /* null if this context cannot be fenced */

    struct link link;
    unsigned references, chores, ending, attachments, capture_holders;
    unsigned ordering; /* frees that are fencing or waiting now */
    bool dead;
    bool driver_frees_pending; /* the C API has freed unpooled memory in stream order */
    bool overdue;              /* it may have empty slabs that are past their decay time */
    bool lost; /* a slab vanished unseen, so none of them is reused or released any more */
    unsigned faults_ruled_out;
    uint64_t peer_devices; /* a bit for each device that may access this context's memory */
    struct store *stores[STORES];
    struct point *spare_points;
    unsigned points_out;      /* recorded here, and not yet put away */
    CUresult release_failure; /* of the last slab that could not be released */
    struct record *retired;
    struct link streams;
    struct range *streams_by_id;

    _Atomic CUdeviceptr token;
    _Atomic CUstream own_streams[OWN_STREAMS];
    _Atomic uint64_t submitted_at_last_wait;
};

/*
 * Takes the lock and returns a reference to the context, learning of it if it is new. Returns null,
 * with the lock taken all the same, if there is no such usable context.
 */
struct context *context_lock(CUcontext handle);
struct context *context_lock_current(void);
struct context *context_lock_for(CUstream stream);

/* Drops the reference, if any, and the lock. */
void context_unlock(struct context *context);

/* Both accept null. */
struct context *context_hold(struct context *context);
void context_drop(struct context *context);

/* A reference to a context that we know already: by handle, by id, or by its device. */
struct context *context_find(CUcontext handle);
struct context *context_find_id(unsigned long long id);
struct context *context_find_primary(CUdevice ordinal);

/* False if the context is ending or has ended. */
bool context_begin_chore(struct context *context);
void context_end_chore(struct context *context);

/* Calls `chore` for each live context, holding a chore and the lock, which `chore` may drop. */
void contexts_each(void (*chore)(struct context *context, void *argument), void *argument);

/* If a call that may end it is under way, waits for the outcome, dropping the lock. Takes null. */
void context_await_end(const struct context *context);

/* Returns, having dropped the lock meanwhile, when contexts_each() would skip no context. */
void contexts_await_ends(void);

/* Call without the lock. It asks the driver, and is false if that cannot tell. */
bool context_has_ended(const struct context *context);

/*
 * Call without the lock. Where cupool is not hooked, it forgets the contexts that have been reset
 * unseen, so that their events are not used.
 */
void contexts_verify(void);

/* The context is gone, and all its memory with it. */
void context_forget(struct context *context);

void context_lose(struct context *context);

static inline bool context_has_peer(const struct context *owner, const struct context *peer)
{
    return owner->peer_devices >> peer->device->ordinal & 1;
}

static inline bool context_is_usable(const struct context *context)
{
    return !context->dead && !context->lost;
}

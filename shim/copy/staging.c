#include "copy/staging.h"

#include "copy/crew.h"
#include "copy/pin.h"
#include "copy/pump.h"
#include "copy/relay.h"
#include "driver/own_call.h"
#include "sync/discovery.h"
#include "sync/fence.h"
#include "sync/hold.h"
#include "sync/quiet.h"
#include "sync/submissions.h"

#include <errno.h>
#include <pthread.h>

/* The driver takes in 2 MiB of an upload without waiting for the stream, and waits for more. */
enum { SHORT_HEAD = 4096, WAITING_HEAD = 4 << 20 };

/* A thread that has, or waits for, its turn at the crew. */
struct turn {
    struct link link;
    const struct context *context;
};

/* Under the state's lock. */
static struct {
    struct link turns; /* the first is having it */
    _Atomic uint64_t heartbeat;
    struct pace paces[2]; /* by `is_upload` */
} staging = {.turns = {&staging.turns, &staging.turns}};

/* If not, the user has named a number, and no judgement of the host or the program applies. */
static bool is_automatic(void)
{
    return state.options.copy_threads == VALUE_UNLIMITED;
}

/* A GPU that reaches pageable memory may copy it in the background, or with no staging at all. */
static bool does_driver_stage(const struct device *device, bool is_async)
{
    int is_direct;
    if (device->budget->integrated)
        return false;
    if (!device->reaches_pageable_memory)
        return true;
    return !is_async &&
           !DRIVER(cuDeviceGetAttribute)(
               &is_direct, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES,
               device->ordinal) &&
           !is_direct;
}

static bool has_enough_threads(const struct pump_order *order)
{
    return order->threads >= pace_least_threads(order->copy.is_upload, order->is_guarded);
}

static bool is_worth_it(const struct context *context, const struct copy *copy)
{
    struct pace *pace = &staging.paces[copy->is_upload];
    uint64_t now = clock_now();
    bool repays = pace_repays_set_up(pace, copy->size, now, state.options.decay);
    return !is_automatic() || ((context->ring || repays) && !pace_is_resting(pace, now));
}

static bool comes_at_once(CUevent event)
{
    uint64_t deadline = clock_now() + 20 * MICROSECOND;
    CUresult result;
    do
        result = DRIVER(cuEventQuery)(event);
    while (result == CUDA_ERROR_NOT_READY && clock_now() < deadline);
    return !result;
}

/*
 * The program's own call copies the *head*, so the driver judges the arguments, and decides whether
 * an async copy waits for its stream. `earlier` marks the work before the copy.
 */
static uint64_t copy_head(const struct call *call, const struct copy *copy, bool is_async,
                          CUevent earlier)
{
    if (DRIVER(cuEventRecord)(earlier, copy->stream) ||
        (!is_async && DRIVER(cuEventSynchronize)(earlier)))
        return 0;
    uint64_t head = SHORT_HEAD;
    if (is_async && copy->is_upload && !comes_at_once(earlier)) {
        head = WAITING_HEAD;
        if (copy->size < head + PACE_LEAST_COPY)
            return 0;
    }
    return driver_forward_with(call, 2, head) ? 0 : head;
}

/*
 * True if nothing is left before the copy on its stream. Only then may it have the ring, since
 * other threads wait for that.
 */
static bool begin(const struct call *call, const struct copy *copy, bool is_async, uint64_t *head)
{
    unsigned flags;
    CUevent earlier;
    if (DRIVER(cuCtxGetFlags)(&flags))
        return false;
    bool sleeps = (flags & CU_CTX_SCHED_MASK) == CU_CTX_SCHED_BLOCKING_SYNC;
    if (DRIVER(cuEventCreate)(&earlier,
                              CU_EVENT_DISABLE_TIMING | (sleeps ? CU_EVENT_BLOCKING_SYNC : 0)))
        return false;
    fence_pay();
    *head = copy_head(call, copy, is_async, earlier);
    bool is_next = *head && !DRIVER(cuEventQuery)(earlier);
    DRIVER(cuEventDestroy_v2)(earlier);
    return is_next;
}

/*
 * The driver too makes one context's copies one at a time, so waiting for another of those costs
 * nothing while it makes headway. The turn is on the list whatever the result.
 */
static bool await_turn_unlocking(struct turn *turn)
{
    if (list_is_empty(&staging.turns))
        staging.heartbeat = clock_now();
    list_append(&staging.turns, &turn->link);
    while (staging.turns.next != &turn->link) {
        if (OWNER_OF(staging.turns.next, struct turn, link)->context != turn->context ||
            clock_now() > staging.heartbeat + PUMP_STALL)
            return false;
        UNLOCKED(clock_sleep(10 * MICROSECOND));
    }
    return true;
}

static uint64_t pump_unlocking(struct context *context, struct pump_order *order)
{
    if (is_automatic())
        UNLOCKED(order->threads = (unsigned)smaller(order->threads, crew_cpus_idle()));
    if (!has_enough_threads(order) || context->is_ring_in_doubt)
        return 0;
    if (!(order->ring = context->ring))
        UNLOCKED(order->ring = pin_buffer(context, RELAY_RING, order->threads, order->linger));
    context->ring = order->ring;
    if (!order->ring || !capture_hold_off(context))
        return 0;

    struct pump_outcome outcome;
    uint64_t began = clock_now();
    UNLOCKED(outcome = pump_run(order));
    capture_allow(context);
    context->is_ring_in_doubt = outcome.is_ring_in_doubt;
    pace_on_staged(&staging.paces[order->copy.is_upload], outcome.was_poor, began, clock_now());
    state.staged.copies += outcome.bytes > 0;
    state.staged.bytes += outcome.bytes;
    return outcome.bytes;
}

static uint64_t stage(const struct call *call, struct context *context, struct pump_order *order,
                      bool is_async)
{
    uint64_t done = 0;
    if (!begin(call, &order->copy, is_async, &done))
        return done;
    order->copy.host += done;
    order->copy.device += done;
    order->copy.size -= done;

    struct turn turn = {.context = context};
    state_lock();
    if (await_turn_unlocking(&turn))
        done += pump_unlocking(context, order);
    list_remove(&turn.link);
    state_unlock();
    return done;
}

static uint64_t stage_as_own_call(const struct call *call, struct context *context,
                                  struct pump_order *order, bool is_async)
{
    struct own_call saved;
    struct stripe *stripe = submissions_enter();
    own_call_begin(&saved, NULL);
    uint64_t done = stage(call, context, order, is_async);
    own_call_end(&saved, CUDA_SUCCESS);
    submissions_leave(stripe);
    return done;
}

static uint64_t stage_if_it_pays(const struct call *call, const struct copy *copy, bool is_async)
{
    struct pump_order order = {
        .copy = *copy,
        .threads = (unsigned)(is_automatic() ? smaller(crew_cpus_allowed(), PACE_MOST_THREADS)
                                             : state.options.copy_threads),
        .linger = larger(smaller(state.options.decay, 10 * SECOND), 10 * MILLISECOND),
        .is_guarded = relay_needs_guard(),
        .heartbeat = &staging.heartbeat};
    if (!has_enough_threads(&order))
        return 0;

    uint64_t done = 0;
    struct context *context = discover_current_lock();
    bool suits = context && context->device->ordinal == copy->ordinal && is_worth_it(context, copy);
    state_unlock();
    if (suits && does_driver_stage(context->device, is_async))
        done = stage_as_own_call(call, context, &order, is_async);
    LOCKED(context_drop(context));
    return done;
}

/* A capture must get the call itself, and so must an interposer. */
uint64_t staging_copy(const struct call *call, enum direction direction, bool is_async)
{
    struct copy copy;
    if (!state.options.copy_threads || !state.pooling || capture_is_open() ||
        coverage.level < COVERS_ALL_CALLS || driver_is_interposed(call->id) ||
        !ends_can_be_staged(call, direction, &copy))
        return 0;
    copy.stream = is_async ? call_stream(call, 3) : stream_meant(call, NULL);

    /* The crew and the list of turns point into this thread's stack. */
    int saved = errno, cancelling;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancelling);
    uint64_t done = stage_if_it_pays(call, &copy, is_async);
    pthread_setcancelstate(cancelling, NULL);
    errno = saved;
    return done;
}

/* Unregistering waits for all work and holds up launches, as the release of a pinned slab does. */
void staging_sweep_unlocking(struct context *context)
{
    bool is_idle = false;
    if (context->ring && quiet_is_on())
        UNLOCKED(is_idle = !capture_is_open() && hold_begin(HOLD_GLANCE));
    if (!is_idle)
        return;
    CUdeviceptr ring = (uintptr_t)context->ring;
    CUresult result;
    UNLOCKED(result = pin_release(context, ring));
    if (!result) {
        context->ring = NULL;
        context->is_ring_in_doubt = false;
    }
    UNLOCKED(hold_end());
}

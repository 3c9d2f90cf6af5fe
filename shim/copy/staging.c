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
#include "sync/turnstile.h"

#include <errno.h>
#include <pthread.h>

enum { HEAD = 4096 };

/* The driver takes in 2 MiB of an async upload without waiting for the stream. Others may take
 * more. */
enum { SURELY_WAITS = 16 << 20 };

static struct pace paces[2]; /* by `is_upload`, under the state's lock */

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
    struct pace *pace = &paces[copy->is_upload];
    uint64_t now = clock_now();
    bool repays = pace_repays_set_up(pace, copy->size, now, state.options.decay);
    return !is_automatic() || ((context->ring || repays) && !pace_is_resting(pace, now));
}

/* Whether the other threads' submissions that were past the turnstile have soon returned. */
static bool is_alone(void)
{
    uint64_t deadline = clock_now() + HOLD_GLANCE;
    for (;;) {
        uint64_t returned = submissions_returned();
        if (submissions_begun() == returned + 1)
            return true;
        if (clock_now() > deadline)
            return false;
    }
}

/* It gives up for a thread at the turnstile, whose work may be what this is waiting for. */
static bool await_event(CUevent event, bool may_wait, bool sleeps)
{
    uint64_t began = clock_now();
    CUresult result;
    while ((result = DRIVER(cuEventQuery)(event)) == CUDA_ERROR_NOT_READY) {
        uint64_t waited = clock_now() - began;
        if (waited > 20 * MICROSECOND && (!may_wait || turnstile_is_awaited()))
            return false;
        if (waited > MILLISECOND && sleeps)
            clock_sleep(50 * MICROSECOND);
    }
    return !result;
}

/* True once nothing is left before the copy on its stream. */
static bool await_earlier_work(const struct copy *copy, bool is_async)
{
    unsigned flags;
    CUevent earlier;
    if (DRIVER(cuCtxGetFlags)(&flags) || DRIVER(cuEventCreate)(&earlier, CU_EVENT_DISABLE_TIMING))
        return false;
    bool may_wait = !is_async || !copy->is_upload || copy->size >= SURELY_WAITS;
    bool sleeps = flags & (CU_CTX_SCHED_BLOCKING_SYNC | CU_CTX_SCHED_YIELD);
    bool is_next =
        !DRIVER(cuEventRecord)(earlier, copy->stream) && await_event(earlier, may_wait, sleeps);
    DRIVER(cuEventDestroy_v2)(earlier);
    return is_next;
}

static uint64_t pump_unlocking(struct context *context, struct pump_order *order)
{
    if (context->is_ring_in_doubt)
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
    pace_on_staged(&paces[order->copy.is_upload], outcome.was_poor, began, clock_now());
    state.staged.copies += outcome.bytes > 0;
    state.staged.bytes += outcome.bytes;
    return outcome.bytes;
}

/* The program's own call copies the first bytes, so that the driver judges the arguments. */
static uint64_t stage(const struct call *call, struct context *context, struct pump_order *order,
                      bool is_async)
{
    if (!is_alone() || !await_earlier_work(&order->copy, is_async) ||
        driver_forward_with(call, 2, HEAD))
        return 0;
    order->copy.host += HEAD;
    order->copy.device += HEAD;
    order->copy.size -= HEAD;
    uint64_t done;
    LOCKED(done = pump_unlocking(context, order));
    return HEAD + done;
}

/* A fence does not pass the turnstile, and would put the later transfers behind any kernel. */
static uint64_t stage_between_fences(const struct call *call, struct context *context,
                                     struct pump_order *order, bool is_async)
{
    uint64_t done = 0;
    state_lock();
    if (!context->ordering) {
        context->is_staging = true;
        UNLOCKED(done = stage(call, context, order, is_async));
        context->is_staging = false;
    }
    state_unlock();
    return done;
}

static uint64_t stage_in_one_piece(const struct call *call, struct context *context,
                                   struct pump_order *order, bool is_async)
{
    uint64_t size = order->copy.size, done = 0;
    fence_pay();
    struct stripe *stripe = submissions_enter();
    if (turnstile_shut()) {
        struct own_call saved;
        own_call_begin(&saved, NULL);
        done = stage_between_fences(call, context, order, is_async);
        own_call_end(&saved, CUDA_SUCCESS);
        if (done == size)
            turnstile_open();
        else
            turnstile_open_soon();
    }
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
        .is_guarded = relay_needs_guard()};
    if (!has_enough_threads(&order))
        return 0;

    uint64_t done = 0;
    struct context *context = discover_current_lock();
    bool suits = context && context->device->ordinal == copy->ordinal && is_worth_it(context, copy);
    state_unlock();
    if (suits && is_automatic())
        order.threads = (unsigned)smaller(order.threads, crew_cpus_idle());
    if (suits && has_enough_threads(&order) && does_driver_stage(context->device, is_async))
        done = stage_in_one_piece(call, context, &order, is_async);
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

    /* The crew points into this thread's stack. */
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

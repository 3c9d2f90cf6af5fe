#include "sync/lane.h"

#include "sync/fence.h"

/* Opening and closing take the lock, so a program that gains nothing by it gets few tries. */
enum { FENCES_BETWEEN_TRIES = 16 };

#define UNNAMED ((CUstream)UINTPTR_MAX)

_Atomic CUstream lane_stream;

static struct {
    CUcontext withheld_in;     /* null if no wait is withheld */
    uint64_t openings, ticket; /* the second is zero unless it is open, with no closer at work */
    unsigned closers, fences_to_skip;
} lane;

/* Where the GPU cannot be made to wait, the host does. */
__attribute__((noinline)) static void make_wait_unlocking(struct context *context)
{
    bool is_used = context_begin_use(context), may_fence = is_used && capture_hold_off(context);
    UNLOCKED(if (!may_fence || fence_complete(context)) fence_pay());
    if (may_fence)
        capture_allow(context);
    if (is_used)
        context_end_use(context);
}

/* It stays open meanwhile, so that other threads do not pass before the wait is made. */
static void close_unlocking(void)
{
    lane.ticket = 0;
    if (lane.withheld_in) {
        struct context *context = context_find(lane.withheld_in);
        lane.closers++;
        make_wait_unlocking(context);
        lane.closers--;
        context_drop(context);
    }
    lane.withheld_in = NULL;
    lane_stream = NULL;
}

__attribute__((noinline)) void lane_close_slowly(void)
{
    LOCKED(close_unlocking());
}

/* One handle stands for each thread's own stream. */
__attribute__((noinline)) void lane_enter_slowly(CUstream stream)
{
    state_lock();
    if (lane_stream == UNNAMED && stream && stream != CU_STREAM_PER_THREAD)
        lane_stream = stream;
    else if (lane_stream != stream)
        close_unlocking();
    state_unlock();
}

bool lane_open(void)
{
    ASSERT_LOCKED();
    if (lane_stream || lane.closers || (lane.fences_to_skip && --lane.fences_to_skip))
        return false;
    lane.fences_to_skip = FENCES_BETWEEN_TRIES;
    lane.ticket = ++lane.openings;
    lane_stream = UNNAMED;
    return true;
}

void lane_cancel(void)
{
    lane.ticket = 0;
    lane_stream = NULL;
}

uint64_t lane_ticket(void)
{
    return lane.ticket;
}

void lane_withhold_unlocking(struct context *context, uint64_t ticket)
{
    if (lane.ticket != ticket) {
        make_wait_unlocking(context);
        return;
    }
    lane.withheld_in = context->handle;
    lane.fences_to_skip = 0;
}

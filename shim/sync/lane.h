/*
 * Kernels on one stream run in order by themselves. So while that is all the work there is, a fence
 * records its event and *withholds* the context's wait for it, which is most of its cost.
 *
 * The *lane* is that stream. It opens after a whole fence, the next launch names it, and anything
 * else that could reach the GPU first closes it, which makes the wait. The event stays that of the
 * last free, so the wait is never for later work. Under the state's lock, except where noted.
 */
#pragma once

#include "state/context.h"

/* Null while it is closed. */
extern _Atomic CUstream lane_stream;

void lane_close_slowly(void);
void lane_enter_slowly(CUstream stream);

/* Without the lock. */
static inline void lane_close(void)
{
    if (lane_stream)
        lane_close_slowly();
}

/* Without the lock, before a launch that waits for all the earlier work on its stream. */
static inline void lane_enter(CUstream stream)
{
    CUstream lane = lane_stream;
    if (lane && lane != stream)
        lane_enter_slowly(stream);
}

/* After a whole fence. If it opens, and work was submitted during that fence, cancel it at once. */
bool lane_open(void);
void lane_cancel(void);

/* Nonzero if a fence that begins now may withhold its wait. */
uint64_t lane_ticket(void);

/* That fence has recorded its event. If the lane has closed since, the wait is made now. */
void lane_withhold_unlocking(struct context *context, uint64_t ticket);

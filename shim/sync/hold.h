/*
 * A *hold* keeps every other thread out of cupool and of the intercepted calls, while the GPU has
 * no work. Memory can then be moved, and a real free blocks nobody. A kernel may be spinning on
 * what a held call would do, so a hold that cannot be had in time is given up.
 *
 * Every call passes here, so coming and going are plain stores. The holder pays instead, with a
 * barrier on all the process's threads. Call without the state's lock.
 */
#pragma once

#include "state/context.h"

#include <stdalign.h>

/* Why a thread cannot go straight in. With the second here, timing costs nothing while it is off.
 */
enum { VISITOR_MUST_STOP = 1, VISITOR_IS_TIMED = 2 };

/* One for each thread. */
struct visitor {
    alignas(64) atomic_bool is_inside;
    atomic_uchar detours;
    atomic_bool is_taken;
    struct visitor *next;
};

extern THREAD_LOCAL struct visitor *hold_visitor;

/* If this is false and the next is true, as for a new thread, call hold_enter() before going on. */
static inline bool hold_enter_quickly(void)
{
    struct visitor *own = hold_visitor;
    atomic_store_explicit(&own->is_inside, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    return !atomic_load_explicit(&own->detours, memory_order_acquire);
}

static inline bool hold_must_stop(void)
{
    return hold_visitor->detours != VISITOR_IS_TIMED;
}

/* Enters once no hold is on. A thread that is inside steps out first. */
void hold_enter(void);

/*
 * For the middle of a call, which is *paused* meanwhile. It will go on to use device memory, so the
 * process must not fall asleep then. A thread that *stands by* has no such call.
 */
void hold_step_out(void);
void hold_step_in(void);
void hold_sleep_outside(uint64_t duration);
unsigned hold_paused_calls(void);
extern THREAD_LOCAL bool hold_stands_by;

static inline void hold_leave(void)
{
    atomic_store_explicit(&hold_visitor->is_inside, false, memory_order_release);
}

/* For a forked child: hold_enter_quickly() is false from now on. */
void hold_abandon(void);

/* Whether this process could ever have a hold. */
bool hold_is_possible(void);

/*
 * For a thread that is inside. The first waits up to `patience` nanoseconds for the others to leave
 * and for all work to end. The second goes on trying for CUPOOL_PATIENCE, and lets go in between.
 */
bool hold_begin(uint64_t patience);
bool hold_begin_patiently(void);
void hold_end(void);

/* Waits that long only for work, as a real free would, and but a glance for the others. */
bool hold_begin_if_alone(uint64_t patience);

/* Enough for a hold if the process is idle, and too little to be a stall if it is not. */
#define HOLD_GLANCE (200 * MICROSECOND)

/*
 * An open capture forbids asking whether a context is idle. So a capture's beginning asks first,
 * and counts itself in; the answer stands until work is submitted that no capture takes.
 */
void hold_open_capture(CUcontext handle);
void hold_close_capture(void);
void hold_on_uncaptured_work(void);

/*
 * A fence orders a context's later work behind its earlier work without stopping the host. It
 * leaves *owed* the wait that a real free would have made, which is *paid* before any call that
 * could show the difference. Only a process's sole working context is fenced, so one wait is owed.
 * Call without the state's lock, except where noted.
 */
#pragma once

#include "state/context.h"

/* No capture may be open: see capture_hold_off(). */
CUresult fence_issue(struct context *context);

/* Waits for the work that the fences so far stand for, and for nothing later. */
void fence_pay(void);

/* A wait for the whole context that began after fence_count() has paid for that many. */
uint64_t fence_count(void);
void fence_on_wait(const struct context *context, uint64_t count);

/*
 * Something that a fence does not hold back may see the program's memory, so frees wait from now
 * on. This pays what is owed, since the newcomer would see the difference. `cause` is for the log.
 */
void fence_forbid(enum wait_reason reason, const char *cause);

/* Forbids fences if a library loaded since the last time drives video, or avoids the hooks. */
void fence_review_libraries(void);

/*
 * This may be called with the lock. The first reason given to fence_forbid(); WAIT_EXITING once the
 * process has begun to exit, after which nothing would pay; or WAIT_NONE.
 */
enum wait_reason fence_forbidden_by(void);

/*
 * Watches submissions for any of which the host could see how far it has come. If so, the
 * next free waits. Such work is counted as it begins and ends, since a flag would lose another
 * thread's copy to a wait that began before it. The counts are under the state's lock.
 */
#pragma once

#include "driver/driver.h"
#include "observe/counters.h"

#include <stddef.h>

struct work {
    const struct call *call;
    CUstream stream;         /* null if not known */
    enum wait_reason reason; /* WAIT_NONE if that depends on the addresses that it is given */

    /* Where those are: in these bytes, and for a launch in its parameters. */
    const void *bytes;
    size_t size;
    bool launches;
    CUfunction kernel; /* null if its parameters cannot be seen */
    void **parameters;
};

/* Counts the call and sends it on, again if memory has run out. Call without the lock. */
CUresult visible_work_submit(const struct work *work);

/* The same for work that is no launch, and has its addresses in those bytes. */
static inline CUresult visible_work_touch(const struct call *call, CUstream stream,
                                          const void *bytes, size_t size)
{
    return visible_work_submit(&(struct work){
        .call = call, .stream = stream, .reason = WAIT_NONE, .bytes = bytes, .size = size});
}

/* Whether frees depend on the watch at all. Takes no lock. */
bool visible_work_matters(void);

/* Stops searching until the next free, which waits. Also for when searches may have been wrong. */
void visible_work_doze(void);

/* Why the next free must wait, or WAIT_NONE. Asking tells the watch that it is of use. */
enum wait_reason visible_work_take_reason(void);

/* A wait for the whole context that begins after the first settles that much work. */
uint64_t visible_work_ended(void);
void visible_work_settle(uint64_t ended);

/* Forwards a sync or query of the stream, whose success may settle it too. Without the lock. */
CUresult visible_work_await_stream(const struct call *call, CUstream stream);

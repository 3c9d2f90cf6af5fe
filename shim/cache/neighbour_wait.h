/*
 * A failing call's wait for other processes, which may hold the memory only until their cache
 * decays or they sleep. Call without the state's lock.
 */
#pragma once

#include "cache/neighbours.h"

/* One call's wait; all zero before it has begun. */
struct neighbour_wait {
    uint64_t deadline, last_free;
    uint64_t submissions, idle_since;
    unsigned turns_given;
};

/*
 * Set at the start if the process may sleep. It lends its memory to a neighbour that may be waiting
 * too, and is true if the room changed hands. If not, the process may still be asleep.
 */
extern bool (*_Atomic neighbour_wait_give_way)(const struct device *device, uint64_t size);

/* During a hold: how many of the paused calls are giving way, and so allow a sleep. */
unsigned neighbour_wait_calls_giving_way(void);

/* Sleeps a little and returns true while another process may yet let its cache decay, or sleep. */
bool neighbour_wait_goes_on(struct neighbour_wait *wait, struct survey survey, uint64_t size);

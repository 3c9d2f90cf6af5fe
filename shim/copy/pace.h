/*
 * When staging pays, by the measurements in docs/driver-facts.md. There is a `struct pace` for each
 * direction, and all zero is a new one. The caller does the locking.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    PACE_LEAST_COPY = 4 << 20,
    PACE_REPAYING_BYTES = 64 << 20, /* staging so much saves more than the ring and threads cost */
    PACE_MOST_THREADS = 8,
};

struct pace {
    uint64_t bytes, last_copy; /* of the copies that have followed each other closely */
    unsigned poor_in_a_row;
    uint64_t rests_until;
};

/* With fewer, the driver is as fast. */
unsigned pace_least_threads(bool is_upload, bool is_guarded);

/* Counts a copy. True if it and those before it, each within `gap` of the next, repay a set-up. */
bool pace_repays_set_up(struct pace *pace, uint64_t size, uint64_t now, uint64_t gap);

/*
 * A staged copy is *poor* if its thread would have been quicker alone, as on a crowded host or over
 * a slow link. After a few of those, the driver has the copies for a while.
 */
void pace_on_staged(struct pace *pace, bool was_poor, uint64_t began, uint64_t ended);
bool pace_is_resting(const struct pace *pace, uint64_t now);

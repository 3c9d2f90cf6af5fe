/*
 * The device's half of a staged copy. The thread that made the call sends the ring's slots along
 * the program's own stream, and moves pieces with the crew in between. Call without the state's
 * lock, in relaxed capture mode.
 */
#pragma once

#include "copy/ends.h"

struct pump_order {
    struct copy copy;
    char *ring;
    unsigned threads;
    uint64_t linger; /* of the crew */
    bool is_guarded;
    _Atomic uint64_t *heartbeat; /* gets the time whenever the copy makes headway */
};

struct pump_outcome {
    uint64_t bytes; /* from the start, which have arrived; the rest is the driver's to copy */
    bool was_poor;  /* see copy/pace.h */
    bool is_ring_in_doubt; /* the device may still be using it */
};

/* No transfer takes this long, unless other work has come before it. */
#define PUMP_STALL (5 * MILLISECOND)

struct pump_outcome pump_run(const struct pump_order *order);

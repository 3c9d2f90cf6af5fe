/*
 * The device's half of a staged copy. The thread that made the call sends the ring's slots along
 * the program's own stream, and moves pieces with the crew in between. Call without the state's
 * lock, in relaxed capture mode, and with the turnstile shut.
 */
#pragma once

#include "copy/ends.h"

struct pump_order {
    struct copy copy;
    char *ring;
    unsigned threads;
    uint64_t linger; /* of the crew */
    bool is_guarded;
};

struct pump_outcome {
    uint64_t bytes; /* from the start, which have arrived; the rest is the driver's to copy */
    bool was_poor;  /* see copy/pace.h */
    bool is_ring_in_doubt; /* the device may still be using it */
};

struct pump_outcome pump_run(const struct pump_order *order);

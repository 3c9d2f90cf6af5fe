/*
 * The thread that gives memory back for a program that has gone quiet. It exists only while
 * something is cached, has every signal blocked, and never waits for the GPU. Call these without
 * the books' lock.
 */
#pragma once

#include "observe/clock.h"
#include "observe/values.h"
#include "pool/sizes.h"

enum { DECAY_TICKS = 8 }; /* sweeps in one decay time */

/* The time between sweeps. */
static inline uint64_t decay_tick(uint64_t decay)
{
    return decay == VALUE_UNLIMITED ? 250 * MILLISECOND
                                    : larger(decay / DECAY_TICKS, 2 * MILLISECOND);
}

/* Starts the thread unless it runs. Call it after something has been cached or parked. */
void decay_arm(void);

/* No sweep is under way, or starts, between these two. They nest. */
void decay_pause(void);
void decay_resume(void);

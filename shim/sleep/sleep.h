/*
 * Putting the process to sleep: its movable memory is copied to the host and freed. Nothing is
 * freed until all is copied, so a failure loses nothing. Call from inside cupool, without the
 * state's lock, and with no block half allocated or half freed.
 */
#pragma once

#include "sleep/report.h"

#include <stdbool.h>

/* The obstacle that passes by itself. */
extern const char SLEEP_WHEN_IDLE[];

/* The first waits for the GPU's work for up to CUPOOL_PATIENCE, and the second for a moment. */
struct sleep_report sleep_now(void);
struct sleep_report sleep_if_idle(void);

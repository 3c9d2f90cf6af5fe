/* Giving memory back at the program's request. Call without the state's lock. */
#pragma once

#include "state/context.h"

/* Takes back what has completed, and never waits. */
void trim_collect(void);

/* With `graphs`, graph blocks go too. `released` counts even on failure. */
CUresult trim_everything(bool graphs, bool holes, uint64_t *released);

/* Gives back the cache and the holes. It runs none of the program's code. */
void trim_during_hold(void);

/* Giving memory back at the program's request. Call without the state's lock. */
#pragma once

#include "state/context.h"

/* Takes back what has completed, and never waits. */
void trim_collect(void);

/* With `graphs`, graph blocks go too. `released` counts even on failure. */
CUresult trim_everything(bool graphs, bool holes, uint64_t *released);

/* These run none of the program's code. The second gives the holes back too. */
void trim_cache(void);
void trim_during_hold(void);

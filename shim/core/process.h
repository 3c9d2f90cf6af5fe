/* cupool's life in a process: the start at the first CUDA call, fork, and the statistics at exit.
 */
#pragma once

#include <stdatomic.h>

enum process_state {
    PROCESS_IDLE,
    PROCESS_ACTIVE,
    PROCESS_BYPASSED /* disabled, or a forked child: every call goes straight on */
};

extern _Atomic enum process_state process_state;

/* Leaves PROCESS_IDLE. The driver must be bound. */
void process_start(void);

/* Stops pooling new blocks, and says why. It may be called before the start. */
void process_only_record(const char *because_of);

/* cupool's life in a process: the start at the first CUDA call, and fork. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

enum process_state {
    PROCESS_IDLE,
    PROCESS_ACTIVE,
    PROCESS_BYPASSED /* disabled, or a forked child: every call goes straight on */
};

extern _Atomic enum process_state process_state;
extern bool process_is_child; /* bypassed because of a fork */

/* Leaves PROCESS_IDLE. The driver must be bound. */
void process_start(void);

/* By CUPOOL_DISABLE or a fork. It may be asked before the start. */
bool process_is_disabled(void);

/* Stops pooling new blocks, and says why. It may be called before the start. */
void process_only_record(const char *because_of);

/* Asks a process to sleep or to wake, by its bell. */
#pragma once

#include "observe/bell.h"

struct reply {
    bool is_reached, is_done;
    const char *words; /* they follow "process N: " */
};

/* Returns when the process has answered, or has ended. */
struct reply ringing_ask(int pid, enum bell_request request);

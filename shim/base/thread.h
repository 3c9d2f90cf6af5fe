/* Threads of cupool's own. */
#pragma once

#include <stdbool.h>

/* The thread is detached, and takes none of the program's signals. Sets errno on failure. */
bool thread_start(void *(*run)(void *unused));

/* Those that are running. It is never too high. */
unsigned thread_count(void);

/*
 * The file through which cupool sleep and cupool wake reach a process. Like the board it is a
 * memfd: it has no name but /proc/PID/fd/N, is closed to other users, and ends with the process.
 *
 * The command locks the file, stores a new number in `rung`, and waits for the same in `answered`.
 * Both are futexes.
 */
#pragma once

#include "observe/board.h"

#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define BELL_NAME "cupool-sleep" /* also of the thread that listens */

enum { BELL_VERSION = 1 };

/* The lowest bit of a request. */
enum bell_request { BELL_SLEEP, BELL_WAKE };

struct bell {
    struct board_head head;
    _Atomic uint32_t rung, answered;
    uint32_t is_done;
    char answer[500]; /* in words; it follows "process N: " */
};

static inline void bell_store(_Atomic uint32_t *word, uint32_t value)
{
    *word = value;
    syscall(SYS_futex, word, FUTEX_WAKE, INT32_MAX);
}

/* Returns when the word is no longer `value`, after that time, or sooner. */
static inline void bell_await(_Atomic uint32_t *word, uint32_t value, uint64_t nanoseconds)
{
    struct timespec length = {(time_t)(nanoseconds / 1000000000), (long)(nanoseconds % 1000000000)};
    syscall(SYS_futex, word, FUTEX_WAIT, value, &length);
}

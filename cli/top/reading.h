/* Reads one process's board, whichever version of the library writes it. */
#pragma once

#include "observe/board.h"
#include "top/descriptors.h"

#include <sys/types.h>

enum rate { RATE_ALLOCS, RATE_FREES, RATE_WAITS, RATE_DRIVER_ALLOCS, RATES };

struct process {
    int pid;
    uid_t user;
    const char *fault; /* if set, nothing below is */
    const char *state; /* "running", "stopped" or "stale" */
    bool is_running;
    bool is_old;         /* its library publishes neither devices nor failed allocations */
    double age;          /* of the counters, in seconds */
    double rates[RATES]; /* a second, over the last one */
    struct counters counters;
    struct board_devices devices;
    bool has_rank; /* a launcher gave it one */
    uint64_t rank;
    size_t command_size;
    char command[sizeof((struct board_identity *)0)->command + 1];
};

static inline bool process_is_asleep(const struct process *process)
{
    return process->counters.sleeps > process->counters.wakes;
}

/* False for another program's file of a board's name, and for one inherited from a parent. */
bool reading_take(int file, struct task task, struct process *process);

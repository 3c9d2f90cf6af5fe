/*
 * The file in which a process publishes its counters, for cupool top and metrics. It is a memfd,
 * so it has no name but /proc/PID/fd/N, is closed to other users, and ends with the process.
 *
 * The process fills samples[count % BOARD_SAMPLES], then raises the count. So a reader never waits,
 * even for a process that was stopped in mid-write: if the count is the same before and after its
 * read, all samples but that one are whole.
 *
 * A service outlives an upgrade of the command, so cli/top/reading.c keeps each earlier layout.
 */
#pragma once

#include "observe/counters.h"

#define BOARD_NAME "cupool-counters"
#define BOARD_MAGIC "cupool\n"

enum {
    BOARD_VERSION = 4, /* of all that follows the head, struct counters included */
    BOARD_DEVICES = 64,
    BOARD_SAMPLES = 8,
    BOARD_SAMPLES_A_SECOND = 4
};

/* The same in every version. */
struct board_head {
    char magic[8];
    uint32_t version;
    uint32_t pid; /* in the process's own namespace */
};

struct board_device {
    uint64_t ordinal;      /* the process's own */
    uint64_t total, limit; /* the limit is the total, unless CUPOOL_LIMIT is lower */
    uint64_t reserved, cached, parked;
};

/* Those that the process has used, in order. */
struct board_devices {
    uint64_t count;
    struct board_device at[BOARD_DEVICES];
};

struct board_sample {
    uint64_t time; /* clock_now() */
    struct counters counters;
    struct board_devices devices;
};

struct board_identity {
    char rank[16], ranks[16]; /* as in struct identity */
    uint64_t command_size;
    char command[2048]; /* words, each with its null; the last may have been cut short */
};

struct board {
    struct board_head head;
    _Atomic uint64_t count;
    struct board_sample samples[BOARD_SAMPLES];
    struct board_identity identity;
};

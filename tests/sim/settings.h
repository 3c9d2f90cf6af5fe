/* The SIMCUDA_* environment variables, read once. README.md describes them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

enum { MAX_DEVICES = 8 };

struct settings {
    unsigned seed, preempt;
    int devices;
    int version;
    size_t memory;
    size_t host_memory;
    size_t upload_buffer;
    uint64_t lag_ns;
    size_t refusals;
    bool lose_regions;
    bool pools;
    bool mapping;
    bool integrated;
    bool pageable;
    bool other_ipc_layout;
    const char *fail;
    const char *calls;
    const char *machine;
};

const struct settings *settings(void);

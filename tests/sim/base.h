/* Small tools for every part of the simulator: failing loudly, host memory, time. */
#pragma once

#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* Hands a failure back to the caller. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        CUresult tried = (call);                                                                   \
        if (tried != CUDA_SUCCESS)                                                                 \
            return tried;                                                                          \
    } while (0)

/* For whatever would hang or crash the real driver. */
_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* None of these returns null. */
void *zeroed(size_t size);
void *resized(void *old, size_t size);
/* Lazily touched pages: at `address` unless null, and of `file` unless it is negative. */
enum { SHARED_WITH_CHILDREN = -2 }; /* in place of -1, which gives private pages of no file */
char *map_pages(void *address, size_t size, int protection, int file, size_t offset);

uint64_t now_ns(void);
/* Never zero, never repeated. */
uint64_t next_id(void);

static inline size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

#include "core/kernels.h"

#include "core/books.h"
#include "pool/hash.h"

#include <stdlib.h>

enum { BUCKET_BITS = 10, BUCKETS = 1 << BUCKET_BITS };

static struct kernel *buckets[BUCKETS];
static unsigned known, unloads;

static struct kernel **bucket_for(CUfunction handle)
{
    return &buckets[hash_bits((uintptr_t)handle, BUCKET_BITS)];
}

static struct kernel *look_up(CUfunction handle)
{
    struct kernel *kernel = *bucket_for(handle);
    while (kernel && kernel->handle != handle)
        kernel = kernel->next;
    return kernel;
}

static CUresult size_of(CUfunction handle, bool in_library, size_t index, size_t *size)
{
    size_t offset;
    return in_library ? DRIVER(cuKernelGetParamInfo)((CUkernel)handle, index, &offset, size)
                      : DRIVER(cuFuncGetParamInfo)(handle, index, &offset, size);
}

/* The list ends where the index is an invalid value. The wrong kind of handle is another error. */
static struct kernel *describe(CUfunction handle, bool in_library)
{
    size_t total = 0, size;
    CUresult result;
    while (!(result = size_of(handle, in_library, total, &size)))
        total++;
    struct kernel *kernel = result == CUDA_ERROR_INVALID_VALUE && total <= UINT16_MAX
                                ? malloc(sizeof *kernel + total * sizeof *kernel->parameters)
                                : NULL;
    if (!kernel)
        return NULL;
    *kernel = (struct kernel){.handle = handle, .in_library = in_library};
    for (size_t index = 0; index < total; index++) {
        if (size_of(handle, in_library, index, &size) || size > UINT16_MAX) {
            free(kernel);
            return NULL;
        }
        if (size >= sizeof(CUdeviceptr))
            kernel->parameters[kernel->count++] =
                (struct parameter){(uint16_t)index, (uint16_t)size};
    }
    return kernel;
}

SLOW_PATH static struct kernel *learn(CUfunction handle)
{
    books_unlock();
    struct kernel *fresh = describe(handle, true);
    if (!fresh)
        fresh = describe(handle, false);
    books_lock();

    struct kernel *kernel = look_up(handle);
    if (kernel || !fresh || unloads) {
        free(fresh);
        return kernel;
    }
    fresh->next = *bucket_for(handle);
    known++;
    return *bucket_for(handle) = fresh;
}

struct kernel *kernels_find(CUfunction handle)
{
    struct kernel *kernel = look_up(handle);
    return kernel || !handle || unloads ? kernel : learn(handle);
}

void kernels_begin_unload(void)
{
    books_lock();
    unloads++;
    for (struct kernel **bucket = buckets; known; bucket++) {
        for (struct kernel *kernel; (kernel = *bucket); known--) {
            *bucket = kernel->next;
            free(kernel);
        }
    }
    books_unlock();
}

void kernels_end_unload(void)
{
    books_lock();
    unloads--;
    books_unlock();
}

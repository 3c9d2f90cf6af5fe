#include "kernels.h"

#include <string.h>

#include "space.h"
#include "texture.h"

enum { LOWEST_HOST_ADDRESS = 65536 };

static uint32_t *words(const struct job *job, CUdeviceptr address, size_t count)
{
    if (settings()->pageable && address >= LOWEST_HOST_ADDRESS && space_is_pageable(address))
        return (uint32_t *)address;
    return (uint32_t *)space_bytes(address, count * sizeof(uint32_t), job->context);
}

static CUresult store(const struct job *job, CUdeviceptr address, const uint32_t *value)
{
    uint32_t *word = words(job, address, 1);
    if (!word || !value)
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    *word = *value;
    return CUDA_SUCCESS;
}

/* (delay, to, value), also when they come as one struct */
static CUresult put(const struct job *job)
{
    return store(job, job->payload[1], &(uint32_t){(uint32_t)job->payload[2]});
}

/* (delay, end, value) */
static CUresult put_before(const struct job *job)
{
    return store(job, job->payload[1] - sizeof(uint32_t), &(uint32_t){(uint32_t)job->payload[2]});
}

/* (delay, word before the one to write, value) */
static CUresult put_after(const struct job *job)
{
    return store(job, job->payload[1] + sizeof(uint32_t), &(uint32_t){(uint32_t)job->payload[2]});
}

/* (delay, to, pointer) */
static CUresult put_pointer(const struct job *job)
{
    uint32_t *halves = words(job, job->payload[1], 2);
    if (!halves)
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    memcpy(halves, &job->payload[2], sizeof(CUdeviceptr));
    return CUDA_SUCCESS;
}

/* (delay, place of a pointer, value) */
static CUresult put_through(const struct job *job)
{
    CUdeviceptr to;
    const uint32_t *halves = words(job, job->payload[1], 2);
    if (!halves)
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    memcpy(&to, halves, sizeof to);
    return store(job, to, &(uint32_t){(uint32_t)job->payload[2]});
}

/* (delay, value), then the variable */
static CUresult put_managed(const struct job *job)
{
    return store(job, job->payload[2], &(uint32_t){(uint32_t)job->payload[1]});
}

/* (delay, to, from) */
static CUresult copy(const struct job *job)
{
    return store(job, job->payload[1], words(job, job->payload[2], 1));
}

/* (time-out, to, flag) */
static CUresult await(const struct job *job)
{
    const uint32_t *flag = words(job, job->payload[2], 1);
    if (flag && !__atomic_load_n(flag, __ATOMIC_ACQUIRE) &&
        now_ns() - job->started_ns < job->payload[0])
        return CUDA_ERROR_NOT_READY;
    return copy(job);
}

/* (delay) */
static CUresult say(const struct job *job)
{
    job->context->unprinted_lines++;
    return CUDA_SUCCESS;
}

/* (delay, to, texture, x, y), with y left at 0 for a linear texture */
static CUresult fetch(const struct job *job)
{
    CUdeviceptr texel = texture_texel(job->payload[2], job->payload[3], job->payload[4]);
    return store(job, job->payload[1], words(job, texel, 1));
}

/* (to, from, count, salt) */
static CUresult mix(const struct job *job)
{
    size_t count = job->payload[2];
    uint32_t *to = words(job, job->payload[0], count);
    const uint32_t *from = words(job, job->payload[1], count);
    if (!to || !from)
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    for (uint32_t i = 0; i < count; i++)
        to[i] = from[i] * 1664525 + (uint32_t)job->payload[3] + i;
    return CUDA_SUCCESS;
}

static const struct kernel kernels[] = {
    {"put", put, {8, 8, 8}, .takes_time = true},
    {"_ZN5tests3putEmPjm", put, {8, 8, 8}, .takes_time = true},
    {"put_struct", put, {24}, .takes_time = true},
    {"put_unaligned", put, {33}, .takes_time = true, .field_offsets = {0, 17, 8}},
    {"put_last", put, {4000}, .takes_time = true, .field_offsets = {0, 3992, 8}},
    {"put_before", put_before, {8, 8, 8}, .takes_time = true},
    {"put_after", put_after, {8, 8, 8}, .takes_time = true},
    {"put_pointer", put_pointer, {8, 8, 8}, .takes_time = true},
    {"put_through", put_through, {8, 8, 8}, .takes_time = true},
    {"put_deep", put, {8, 8, 8}, .local_memory = 16 * KIB},
    {"put_managed", put_managed, {8, 8}, .takes_time = true, .variable = "managed_word"},
    {"copy", copy, {8, 8, 8}, .takes_time = true},
    {"await", await, {8, 8, 8}, .takes_time = false},
    {"say", say, {8}, .takes_time = true},
    {"fetch_1d", fetch, {8, 8, 8, 8}, .takes_time = true},
    {"fetch_2d", fetch, {8, 8, 8, 8, 8}, .takes_time = true},
    {"mix", mix, {8, 8, 8, 8}, .takes_time = false},
};

const struct kernel *kernel_named(const char *name)
{
    for (size_t i = 0; i < LENGTH(kernels); i++)
        if (!strcmp(kernels[i].name, name))
            return &kernels[i];
    return NULL;
}

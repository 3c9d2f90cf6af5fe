/*
 * The unified address space. A chunk is a mapping, which is what kernels may touch; a block is one
 * allocation in a chunk, which is what queries and copies know. Device addresses are not readable
 * from the host: the bytes live elsewhere.
 */
#pragma once

#include "addresses.h"
#include "context.h"

enum kind {
    KIND_DEVICE,
    KIND_PINNED,
    KIND_MANAGED,
    KIND_ORDERED, /* from a stream-ordered pool */
    KIND_REGISTERED,
    KIND_MAPPED,
    KIND_IMPORTED,
};

/* Blocks share a chunk only if all of this is equal. */
struct origin {
    enum kind kind;
    struct context *context;
    struct pool *pool;
    int device;
    unsigned host_flags;
    bool managed;
    bool host_chunk, rdma; /* how mapped memory was created */
};

struct chunk {
    struct range range;
    struct origin origin;
    uint64_t id;
    char *bytes;
    size_t blocks;
    struct reservation *reservation;      /* null if the address is someone else's */
    void (*release)(struct chunk *chunk); /* gives `bytes` back; may be null */
    uint64_t source;                      /* for the use of whoever adopted it */
    bool takes_more_blocks;
    bool charged;    /* it takes up device memory; managed memory does from its first touch */
    bool is_on_host; /* managed memory, from a prefetch there until the GPU touches it */
    bool stored;     /* its bytes are in store.h's file */
    size_t store_offset;
    unsigned granted; /* of a mapping: a bit for each device that has access */
};

struct block {
    struct range range; /* with its padding */
    size_t size;
    struct chunk *chunk;
    uint64_t id;
    unsigned opens;
    bool sync_memops;
    bool variable;
    bool is_read_mostly;
    char *prefetches;       /* of managed memory: for each page, where it was last sent */
    struct queue *freed_on; /* set from an async free until that is settled */
    struct mark freed;
};

struct origin origin_here(enum kind kind);

CUresult space_allocate(struct origin origin, size_t size, struct block **block);
/* The chunk goes with its last block, unless a pool owns it. */
void space_free(struct block *block);
void space_end_context(const struct context *context);

/* A chunk over bytes that the caller has. With `address` 0, a new address is reserved. */
struct chunk *space_adopt(struct origin origin, CUdeviceptr address, size_t size, char *bytes);
/* Null if it would overlap another block. */
struct block *space_place(struct chunk *chunk, size_t offset, size_t size);
void space_release(struct chunk *chunk);

/* The live block with a requested byte at `address`, or null. */
struct block *space_block_at(CUdeviceptr address);
/* The live block of this kind that starts at `address`, or null. */
struct block *space_block_starting(CUdeviceptr address, enum kind kind);
/* The bytes from `address` to the end of its block, or of a run of mappings. 0 outside a block. */
size_t space_room_at(CUdeviceptr address);
/* The GPU touches that address. False if it is managed memory, and the device has no room. */
bool space_touch(CUdeviceptr address);
/* Where the bytes are. Null unless `user` (if any) may touch them all, and they are in one chunk or
 * one run of mappings. */
char *space_bytes(CUdeviceptr address, size_t size, const struct context *user);
/* Between ranges that space_bytes has found. False, and nothing is done, unless both are stored. */
bool space_copy_stored(CUdeviceptr to, CUdeviceptr from, size_t size);
bool space_is_pageable(CUdeviceptr address);

const struct ranges *space_chunks(void);
const struct ranges *space_blocks(void);

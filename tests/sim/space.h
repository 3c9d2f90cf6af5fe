/*
 * The unified address space. A chunk is a mapping, which is what kernels may touch; a block is one
 * allocation in a chunk, which is what queries and copies know. The lowest free address is always
 * the next one used. Device addresses are not readable from the host: the bytes live elsewhere.
 */
#pragma once

#include "context.h"
#include "ranges.h"
#include "settings.h"

#define GRANULE (2 * MIB)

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
};

struct chunk {
    struct range range;
    struct origin origin;
    uint64_t id;
    char *bytes;
    size_t blocks;
    struct range *reservation;            /* null if the address is someone else's */
    void (*release)(struct chunk *chunk); /* gives `bytes` back; may be null */
    uint64_t source;                      /* for the use of whoever adopted it */
    bool takes_more_blocks;
    bool charged;   /* it takes up device memory; managed memory does from its first touch */
    bool forbidden; /* mapped, but access has not been granted */
};

struct block {
    struct range range; /* with its padding */
    size_t size;
    struct chunk *chunk;
    uint64_t id;
    unsigned opens;
    bool sync_memops;
    bool variable;
    struct queue *freed_on; /* set from an async free until that is settled */
    struct mark freed;
};

struct origin origin_here(enum kind kind);

CUresult space_allocate(struct origin origin, size_t size, struct block **block);
/* The chunk goes with its last block, unless a pool owns it. */
void space_free(struct block *block);
void space_end_context(const struct context *context);

/* Null if the address space is used up. */
struct range *space_reserve(size_t size);
void space_unreserve(struct range *reservation);
struct range *space_reservation_at(CUdeviceptr address);
/* A chunk over bytes that the caller has. With `address` 0, a new address is reserved. */
struct chunk *space_adopt(struct origin origin, CUdeviceptr address, size_t size, char *bytes);
/* Null if it would overlap another block. */
struct block *space_place(struct chunk *chunk, size_t offset, size_t size);
void space_release(struct chunk *chunk);

/* The live block with a requested byte at `address`, or null. */
struct block *space_block_at(CUdeviceptr address);
/* The live block of this kind that starts at `address`, or null. */
struct block *space_block_starting(CUdeviceptr address, enum kind kind);
/* Where the bytes are, or null if they are not all in one chunk that `user` (if any) may touch. */
char *space_bytes(CUdeviceptr address, size_t size, const struct context *user);
bool space_is_pageable(CUdeviceptr address);

const struct ranges *space_chunks(void);
const struct ranges *space_blocks(void);
/* KIND_DEVICE chunks live in a file, so that other processes can map them. */
int space_file(void);
size_t space_file_offset(const struct chunk *chunk);

#include "world.h"

#include <stdlib.h>

#include "../../../sim/controls.h"

/* On the simulator, a kernel that takes any time at all is never run early. */
enum { LATE = 1, SPOILT = 0x0badf00d };
enum { MOST_BLOCKS = 32, PITCHED_ROWS = 4 };

static struct held blocks[MOST_BLOCKS];
static unsigned made;
static bool may_have_leftovers;

void world_open(void)
{
    api_open();
    blocks[made++] = (struct held){.address = gpu.word, .maker = MALLOC};
}

void world_furnish(void)
{
    ATTEMPT(cuCtxGetCurrent(&gpu.context));
    ATTEMPT(cuModuleLoadData(&gpu.module, ptx_common));
    ATTEMPT(cuModuleGetFunction(&gpu.put, gpu.module, "put"));
    ATTEMPT(cuStreamCreate(&gpu.first, CU_STREAM_NON_BLOCKING));
    ATTEMPT(cuStreamCreate(&gpu.second, CU_STREAM_NON_BLOCKING));
}

void world_forget_blocks(void)
{
    for (struct held *block = blocks; block < blocks + made; block++)
        block->address = 0;
}

static int allocate(struct held *block, size_t size)
{
    void *pointer = NULL;
    int result;
    switch (block->maker) {
    case MALLOC:
        return cuMemAlloc(&block->address, size);
    case PITCHED:
        return cuMemAllocPitch(&block->address, &(size_t){0}, size / PITCHED_ROWS, PITCHED_ROWS, 4);
    case MANAGED:
        return cuMemAllocManaged(&block->address, size, CU_MEM_ATTACH_GLOBAL);
    case ASYNC:
        return cuMemAllocAsync(&block->address, size, block->stream);
    case PINNED:
        result = cuMemHostAlloc(&pointer, size, 0);
        break;
    default:
        result = cupool.alloc(&pointer, size, block->stream);
    }
    block->address = address_of(pointer);
    return result;
}

struct held *make(enum maker maker, size_t size, CUstream stream)
{
    CHECK(made < MOST_BLOCKS);
    struct held *block = &blocks[made++];
    *block = (struct held){.maker = maker, .stream = stream, .stamp = made};
    ATTEMPT(allocate(block, size));
    /* A CUDA call is not failed for want of a record. Its memory is then foreign to cupool. */
    block->unrecorded =
        maker != API && faults_have_struck() && query(block->address).state == CUPOOL_FOREIGN;
    OK(cuMemsetD32Async(block->address, block->stamp, 1, stream));
    return block;
}

static int free_by_deleter(CUdeviceptr address)
{
    struct pair pair;
    cupool_status status = cupool.get_deleter((void *)address, &pair.context, &pair.deleter);
    if (status)
        return status;
    pair.deleter(pair.context);
    cupool_block after;
    status = cupool.query((void *)address, &after, sizeof after);
    return status || after.state == CUPOOL_LIVE;
}

static int release(const struct held *block, enum freer freer, CUstream stream)
{
    switch (freer) {
    case FREE:
        if (block->maker == PINNED)
            return cuMemFreeHost((void *)block->address);
        return cuMemFree(block->address);
    case FREE_ASYNC:
        return cuMemFreeAsync(block->address, stream);
    case API_FREE:
        return cupool.free((void *)block->address, stream);
    default:
        return free_by_deleter(block->address);
    }
}

/* The block's own write runs first, so that an earlier owner's would land on top of it. */
static void check_stamp(const struct held *block)
{
    OK(cuStreamSynchronize(block->stream));
    EQUAL(peek(block->address), block->stamp);
}

void drop(struct held *block, enum freer freer, CUstream stream)
{
    check_stamp(block);
    ATTEMPT(launch(gpu.put, stream, (uint64_t[MAX_PARAMETERS]){LATE, block->address, SPOILT}));
    if (block->unrecorded && freer > FREE_ASYNC)
        freer = FREE_ASYNC;
    ATTEMPT(release(block, freer, stream));
    block->address = 0;
}

static void check_table(void)
{
    uint64_t recorded = 0;
    for (struct held *block = blocks; block < blocks + made; block++) {
        if (!block->address || block->unrecorded)
            continue;
        cupool_block found = query(block->address);
        EQUAL(found.state, CUPOOL_LIVE);
        EQUAL(address_of(found.base), block->address);
        recorded++;
    }
    EQUAL(statistics().live_blocks, recorded);
}

static void free_all(void)
{
    for (struct held *block = blocks; block < blocks + made; block++) {
        if (!block->address)
            continue;
        check_stamp(block);
        OK(release(block, FREE, NULL));
        block->address = 0;
    }
    made = 0;
}

static void check_books_are_empty(void)
{
    cupool_statistics books = statistics();
    EQUAL(books.live_blocks, 0);
    EQUAL(books.parked_bytes, 0);
    EQUAL(books.cached_bytes, 0);
    EQUAL(books.reserved_bytes, 0);
    EQUAL(books.stale_records, 0);
    EQUAL(books.bad_frees, 0);
}

void world_excuse_a_move(void)
{
    may_have_leftovers = faults_stop_the_driver();
}

/* A trim leaves a sleep's host memory for later if one of cupool's own threads is in its way. */
static void trim_until_the_store_is_gone(void)
{
    for (double end = now_ms() + 5000; cusim_live_bytes() >= KIB && now_ms() < end; sleep_ms(1))
        trim(0);
}

void world_check(void)
{
    faults_suspend();
    check_table();
    free_all();
    static const enum maker makers[] = {MALLOC, PINNED, ASYNC, API};
    for (size_t i = 0; i < LENGTH(makers); i++)
        make(makers[i], 4 * KIB, gpu.first);
    check_table();
    free_all();
    trim(CUPOOL_TRIM_GRAPHS);
    check_books_are_empty();
    if (may_have_leftovers)
        return;
    if (getenv("CUPOOL_SLEEP"))
        trim_until_the_store_is_gone();
    /* If the driver refuses to free one of cupool's own few bytes, it stays until the context ends.
     */
    CHECK(cusim_live_bytes() < KIB);
    OK(cuDevicePrimaryCtxReset(0));
    EQUAL(cusim_live_bytes(), 0);
}

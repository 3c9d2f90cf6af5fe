#include "compact/compacted.h"

#include "compact/former.h"
#include "compact/mapped_slab.h"
#include "compact/move.h"
#include "diagnostics/tracing.h"
#include "driver/own_call.h"
#include "movable/calls.h"
#include "observe/log.h"
#include "sync/fence.h"

#include <inttypes.h>

/* The pieces that a slab was made of, while none is missing. */
static size_t list_views(struct range slab, struct piece *pieces)
{
    size_t count = 0;
    for (struct range view = {.base = slab.base};
         view.base + view.size < slab.base + slab.size &&
         (view = movable_view_at(view.base + view.size)).size;
         count++)
        if (pieces)
            pieces[count] = (struct piece){.offset = view.base - slab.base, .size = view.size};
    return count;
}

static struct move plan_for_views_unlocking(const struct pool *pool, const struct span *span)
{
    struct move move = {pool->owner,
                        .slab = {.base = span->range.base, .size = span->range.size + span->slack}};
    UNLOCKED(move.count = movable_fills(span->range.base, span->range.size)
                              ? list_views(span->range, NULL)
                              : 0);
    if (move.count && (move.pieces = calloc(move.count, sizeof *move.pieces)))
        UNLOCKED(list_views(span->range, move.pieces));
    return move;
}

/* The pieces are null if host memory has run out. */
static struct move plan(const struct pool *pool, struct slab *slab)
{
    struct move move = {pool->owner, .slab = {.base = slab->base, .size = slab->size}};
    size_t count = 0;
    FOR_EACH_BLOCK (block, slab)
        count += block_is_kept(block);
    ASSERT(count);
    move.pieces = calloc(count, sizeof *move.pieces); /* NOLINT(*.UnixAPI): it is not zero */
    FOR_EACH_BLOCK (block, slab)
        if (move.pieces && block_is_kept(block))
            move.pieces[move.count++] =
                (struct piece){.offset = block->address - slab->base, .size = block->size};
    return move;
}

static void tell(const struct move *move, enum move_outcome outcome)
{
    if (outcome == MOVE_LOST && move->cause != CUDA_ERROR_DEINITIALIZED)
        log_line(LOG_WARN,
                 "the %" PRIu64 " bytes of device memory at %#" PRIx64 " were lost while being "
                 "moved (CUDA error %d), so every CUDA call fails from now on; run with "
                 "CUPOOL_COMPACT=0, and please report this",
                 move->slab.size, move->slab.base, (int)move->cause);
    else if (outcome == MOVE_NOT_MADE && !move->bytes_on_host)
        log_line(LOG_INFO, "a slab could not be moved (CUDA error %d), and is left as it was",
                 (int)move->cause);
    else if (move->bytes_on_host)
        log_line(LOG_WARN,
                 "another process took the room for %" PRIu64 " bytes while they were being moved; "
                 "they are whole, but in host memory, where kernels reach them slowly",
                 move->bytes_on_host);
}

static bool make(struct move *move, enum move_outcome (*direction)(struct move *))
{
    struct own_call saved;
    enum move_outcome outcome = MOVE_NOT_MADE;
    move->cause = own_call_begin(&saved, move->context->handle);
    if (!move->cause && !move->pieces)
        move->cause = CUDA_ERROR_OUT_OF_MEMORY;
    if (!move->cause)
        outcome = direction(move);
    own_call_end(&saved, move->cause);
    if (outcome == MOVE_LOST)
        state.is_broken = true;
    tell(move, outcome);
    return outcome == MOVE_DONE;
}

static bool move_unlocking(struct pool *pool, struct slab *slab,
                           enum move_outcome (*direction)(struct move *))
{
    const struct context *context = pool->owner;
    if (state.is_broken || context->pools.is_lost)
        return false;
    const struct span *span = slab->tag;
    struct move move = direction == move_to_allocation && !slab->missing
                           ? plan_for_views_unlocking(pool, span)
                           : plan(pool, slab);
    move.is_mapped = span->is_mapped;
    bool is_done;
    UNLOCKED(is_done = make(&move, direction));
    free(move.pieces);
    if (is_done)
        tracing_fact(FACT_MOVED, context->number, slab->number, direction == move_to_pieces);
    return is_done;
}

static void set_missing(const struct slab *slab, uint64_t bytes)
{
    table_set_missing(&state.table, slab->tag, bytes);
    tracing_fact(FACT_MISSING, slab->base, bytes, 0);
}

bool compacted_begin_unlocking(struct pool *pool, struct slab *slab, uint64_t holes)
{
    struct span *span = slab->tag;
    uint64_t spilled;
    UNLOCKED(spilled = movable_spilled_in(slab->base, slab->size));
    if (spilled > holes) /* its blocks would not fit in the room that it has on the device */
        return false;
    if (!span->former) {
        struct former_answers *answers = malloc(sizeof *answers);
        CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
        if (answers)
            UNLOCKED(result = former_ask(answers, slab->base));
        if (result) {
            free(answers);
            return false;
        }
        span->former = answers;
    }
    if (!move_unlocking(pool, slab, move_to_pieces))
        return false;
    set_missing(slab, holes);
    state.table.counters.compactions++;
    return true;
}

bool compacted_restore_unlocking(struct pool *pool, struct slab *slab)
{
    const struct context *context = pool->owner;
    uint64_t spilled;
    UNLOCKED(spilled = movable_spilled_in(slab->base, slab->size));
    if (slab->missing + spilled > device_room(context->device) ||
        !move_unlocking(pool, slab, move_to_allocation))
        return false;
    ((struct span *)slab->tag)->is_mapped = false;
    set_missing(slab, 0);
    return true;
}

/* An unmapping is no work in a stream, so a fence does not hold it back. */
bool compacted_release_block_unlocking(struct pool *pool, const struct block *block)
{
    struct context *context = pool->owner;
    if (context->pools.is_lost || !context_begin_use(context))
        return false;
    CUresult result;
    set_missing(block->slab, block->slab->missing); /* shows a replay that a release has begun */
    UNLOCKED(fence_pay(); result = movable_unmap(block->address, block->size));
    if (result) {
        context->release_failure = result;
    } else {
        set_missing(block->slab, block->slab->missing + block->size);
        state.blocks_unmapped++;
    }
    context_end_use(context);
    return !result;
}

static bool is_mapped_whole(const struct slab *slab)
{
    return !slab->missing && ((const struct span *)slab->tag)->is_mapped;
}

/* The first block or whole slab above that address that is mapped memory; of size zero if none. */
static struct range next_mapped(struct context *context, uint64_t above)
{
    struct range next = {.base = UINT64_MAX};
    struct pool *pool = context->pools.of[BACKING_DEVICE];
    if (!pool)
        return next;
    FOR_EACH_SLAB (slab, pool) {
        if (slab->base + slab->size <= above || slab->base > next.base)
            continue;
        if (is_mapped_whole(slab) && slab->base > above)
            next = (struct range){.base = slab->base, .size = slab->size};
        if (!slab->missing)
            continue;
        FOR_EACH_BLOCK (block, slab)
            if (block_is_kept(block) && block->address > above && block->address < next.base)
                next = (struct range){.base = block->address, .size = block->size};
    }
    return next;
}

/* A block that another thread has released meanwhile refuses, and needs no access. */
CUresult compacted_grant_unlocking(struct context *context, int device)
{
    if (state.moves_memory) /* a slab that is being made may not have seen the peer */
        device_await_claims_unlocking(context->device);
    for (struct range block = {0}; (block = next_mapped(context, block.base)).size;) {
        CUresult result;
        UNLOCKED(result = PERSISTENTLY(piece_grant(block.base, block.size, device)));
        UNLOCKED_UNTIL(!result || !context->device->budget->in_transit);
        if (result && next_mapped(context, block.base - 1).base == block.base)
            return result;
    }
    return CUDA_SUCCESS;
}

static void end_slab(struct slab *slab)
{
    FOR_EACH_BLOCK (block, slab)
        if (block_is_kept(block))
            movable_unmap(block->address, block->size);
    DRIVER(cuMemAddressFree)(slab->base, slab->size);
}

/* What fails here stays until the process ends. */
void compacted_end_unlocking(struct context *context)
{
    struct pool *pool = context->pools.of[BACKING_DEVICE];
    if (!pool)
        return;
    FOR_EACH_SLAB (slab, pool)
        if (slab->missing)
            UNLOCKED(end_slab(slab));
        else if (is_mapped_whole(slab))
            UNLOCKED(mapped_slab_end(slab->tag));
}

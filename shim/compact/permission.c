#include "compact/permission.h"

#include "compact/move.h"
#include "diagnostics/tracing.h"
#include "driver/bypass.h"
#include "driver/own_call.h"
#include "driver/quirks.h"
#include "movable/calls.h"
#include "observe/log.h"
#include "sync/fence.h"
#include "sync/hold.h"
#include "sync/wait.h"

_Atomic uint64_t permission_loads_reviewed = UINT64_MAX;

static struct {
    atomic_bool has_rehearsed, is_postponed, is_stopped, is_forbidden;
} permission;

static void update_abilities(void)
{
    state_lock();
    bool splits = !permission.is_stopped && (permission.has_rehearsed || !permission.is_postponed);
    if (state.abilities.splits_large != splits) {
        state.abilities.splits_large = splits;
        tracing_abilities();
    }
    state_unlock();
}

void permission_stop_splitting(const char *cause)
{
    if (!atomic_exchange(&permission.is_stopped, true) && state.options.compact)
        log_line(LOG_INFO, "blocks from 2 MiB get slabs of their own from now on, because of %s",
                 cause);
    update_abilities();
}

void permission_forbid(const char *cause)
{
    permission.is_forbidden = true;
    registry_stop(cause);
    permission_stop_splitting(cause);
}

static const char *reason_not_to_move(void)
{
    if (state.driver_version > NEWEST_KNOWN_DRIVER)
        return "a driver that may have calls which cupool does not know";
    if (!state_can_fence())
        return "a driver older than CUDA 12.5";
    return hold_is_possible() ? quirk_watching_library() : "a kernel that refuses membarrier()";
}

static bool has_shared_slabs(void)
{
    FOR_EACH_CONTEXT (context)
        for (int id = 0; id < BACKINGS; id++)
            if (context->pools.of[id] && slabs_have_split_blocks(context->pools.of[id]))
                return true;
    return false;
}

void permission_warn_if_blind(bool has_split_blocks)
{
    const char *cause = coverage_blindness();
    if (cause && !atomic_exchange(&coverage.is_told, true))
        log_line(LOG_WARN, "calls can pass cupool unseen, because of %s; %s", cause,
                 has_split_blocks ? "such a call must not free or export a block that was "
                                    "allocated earlier (if it may, set CUPOOL_POOL=off)"
                                  : "it pools nothing, and its figures may be too low");
}

/* Such code must also see a slab go as it would have seen the block go: by a plain free. */
static void keep_blocks_whole(const char *cause)
{
    state_lock();
    bool is_new = !state.abilities.is_watched, is_late = is_new && has_shared_slabs();
    if (is_new) {
        state.abilities.is_watched = true;
        state.abilities.releases_freely = false;
        tracing_fact(FACT_WATCHED, 0, 0, 0);
        tracing_abilities();
    }
    state_unlock();
    if (coverage_blindness())
        permission_warn_if_blind(is_late);
    else if (is_new)
        log_line(LOG_INFO,
                 "each block is a driver allocation of its own from now on, because of %s", cause);
    fence_review_libraries(); /* an adapter is not held back by a fence that is still pending */
    permission.is_stopped = permission.is_forbidden = true;
    registry_stop(cause);
    update_abilities();
}

static const char *reason_to_keep_blocks_whole(void)
{
    if (coverage.level < COVERS_ALL_CALLS)
        return coverage.cause;
    return coverage.unknown_query ? coverage.unknown_query : quirk_network_library();
}

/* Where cupool is not hooked, every block is the C API's, whose caller has asked for a pool. */
SLOW_PATH bool permission_review(void)
{
    uint64_t loads = coverage.loads;
    const char *reason = NULL;
    bypass_review();
    if (coverage.level == COVERS_NOTHING)
        permission.is_forbidden = true;
    else if ((reason = reason_to_keep_blocks_whole()))
        keep_blocks_whole(reason);
    else if (state.options.compact && !permission.is_forbidden && (reason = reason_not_to_move()))
        permission_forbid(reason);
    permission_loads_reviewed = loads;
    return permission_may_move();
}

bool permission_may_move(void)
{
    return permission.has_rehearsed && !permission.is_forbidden && !state.is_asleep;
}

bool permission_needs_rehearsal(void)
{
    if (permission.has_rehearsed || !state.options.compact || !state.options.split)
        return false;
    permission_review();
    return !permission.is_forbidden;
}

bool permission_is_undecided(void)
{
    return !permission.is_postponed && permission_needs_rehearsal();
}

void permission_postpone(void)
{
    permission.is_postponed = true;
    update_abilities();
}

enum { PAGES = 3, PIECES = 2, MARK = 0x5eed };

static CUresult check_marks(const struct move *move, CUstream stream)
{
    for (const struct piece *piece = move->pieces; piece < move->pieces + PIECES; piece++) {
        unsigned word = 0;
        CUresult result = DRIVER(cuMemcpyDtoHAsync_v2)(&word, move->slab.base + piece->offset,
                                                       sizeof word, stream);
        if (result || (result = DRIVER(cuStreamSynchronize)(stream)))
            return result;
        if (word != MARK)
            return CUDA_ERROR_INVALID_VALUE;
    }
    return move->bytes_on_host ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

/* A slab of three pages loses its middle one. One piece goes by way of the host. */
static CUresult rehearse(struct context *context)
{
    struct piece pieces[PIECES] = {{.size = POOL_PAGE},
                                   {2 * POOL_PAGE, POOL_PAGE, .is_on_host = true}};
    struct move move = {context, .slab.size = PAGES * POOL_PAGE, .pieces = pieces, .count = PIECES};
    CUstream stream;
    CUdeviceptr base;
    CUresult result = own_stream(context, OWN_FOR_SLABS, &stream);
    if (result || (result = DRIVER(cuMemAlloc_v2)(&base, move.slab.size)))
        return result;
    move.slab.base = base;
    for (int i = 0; i < PIECES && !result; i++)
        result = DRIVER(cuMemsetD32Async)(base + pieces[i].offset, MARK, 1, stream);
    enum move_outcome outcome = result ? MOVE_NOT_MADE : move_to_pieces(&move);
    if (outcome == MOVE_NOT_MADE)
        DRIVER(cuMemFree_v2)(base); /* on failure, the context's end frees it */
    if (outcome != MOVE_DONE)
        return result ? result : move.cause;

    result = check_marks(&move, stream);
    for (int i = 0; i < PIECES; i++)
        PERSISTENTLY(movable_unmap(base + pieces[i].offset, pieces[i].size));
    PERSISTENTLY(DRIVER(cuMemAddressFree)(base, move.slab.size));
    return result;
}

void permission_rehearse(struct context *context)
{
    if (!context->device->can_map)
        permission_forbid("a GPU that cannot map memory");
    else if (OWN_CALL(context->handle, rehearse(context)))
        permission_forbid("a rehearsal of compaction that failed");
    permission.has_rehearsed = true;
    update_abilities();
}

#include "compact/spacers.h"

#include "driver/own_call.h"
#include "state/state.h"

/* A hint may be refused while the driver has other holes to offer. */
enum { MOST_SPACERS = 64, TRIES = 16 };

static _Atomic CUdeviceptr spacers[MOST_SPACERS];

static bool is_needed(CUdeviceptr page)
{
    state_lock();
    const struct span *before = table_find_span(&state.table, page - 1, 1);
    bool is_behind_pinned = before && span_kind(before) == KIND_PINNED;
    bool is_free = !table_find_span(&state.table, page, POOL_PAGE);
    state_unlock();
    return is_behind_pinned && is_free;
}

/* Addresses that cannot be given back are only lost. */
static void release(CUdeviceptr page)
{
    DRIVER(cuMemAddressFree)(page, POOL_PAGE);
}

/* Returns whether there is room for another. */
static bool release_needless(void)
{
    bool has_room = false;
    for (unsigned i = 0; i < MOST_SPACERS; i++) {
        CUdeviceptr page = spacers[i];
        if (page && !is_needed(page) && atomic_compare_exchange_strong(&spacers[i], &page, 0))
            release(page);
        has_room |= !spacers[i];
    }
    return has_room;
}

static bool reserve(CUdeviceptr page)
{
    CUdeviceptr answers[TRIES];
    unsigned wrong = 0;
    bool is_reserved = false;
    while (wrong < TRIES && !DRIVER(cuMemAddressReserve)(&answers[wrong], POOL_PAGE, 0, page, 0) &&
           !(is_reserved = answers[wrong] == page))
        wrong++;
    while (wrong)
        release(answers[--wrong]);
    return is_reserved;
}

static CUresult add(CUdeviceptr page)
{
    if (!release_needless() || spacers_include(page) || !is_needed(page) || !reserve(page))
        return CUDA_SUCCESS;
    for (unsigned i = 0; i < MOST_SPACERS; i++)
        if (atomic_compare_exchange_strong(&spacers[i], &(CUdeviceptr){0}, page))
            return CUDA_SUCCESS;
    release(page);
    return CUDA_SUCCESS;
}

SLOW_PATH void spacers_add_behind(CUdeviceptr pinned)
{
    state_lock();
    const struct span *span = table_find_span(&state.table, pinned, 1);
    CUdeviceptr end = span ? span->range.base + span->range.size : 0;
    state_unlock();
    if (end && end % POOL_PAGE == 0)
        OWN_CALL(NULL, add(end));
}

bool spacers_include(CUdeviceptr page)
{
    for (unsigned i = 0; i < MOST_SPACERS; i++)
        if (spacers[i] == page)
            return true;
    return false;
}

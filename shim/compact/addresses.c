#include "compact/addresses.h"

#include "compact/spacers.h"
#include "driver/own_call.h"

/*
 * A hint may be refused while the driver has other holes to offer, so wrong answers are kept until
 * it has none. A page in a larger hole has taken 512 calls, and a whole hole 29.
 */
enum { FEW_TRIES = 32, TRIES_FOR_ANCHOR = 1024, TRIES_TO_ALLOCATE = 300, MOST_TRIES = 4096 };

#define REFUSED CUDA_ERROR_ALREADY_MAPPED

/* Static, so that no host memory is needed once a slab is freed. The hold guards them. */
static struct {
    struct {
        CUdeviceptr base;
        uint64_t size;
    } kept[MOST_TRIES];
    unsigned count;
} wrong;

static bool overlaps(CUdeviceptr base, uint64_t size, struct range range)
{
    return base < range.base + range.size && range.base < base + size;
}

/* Reserves addresses so that they are not offered again, unless they are among the wanted ones. */
static void block_off(CUdeviceptr hint, uint64_t size, struct range wanted)
{
    CUdeviceptr base;
    if (DRIVER(cuMemAddressReserve)(&base, size, 0, hint, 0))
        return;
    if (overlaps(base, size, wanted)) {
        PERSISTENTLY(DRIVER(cuMemAddressFree)(base, size));
        return;
    }
    wrong.kept[wrong.count].base = base;
    wrong.kept[wrong.count++].size = size;
}

/* The hole is larger than the range, on the side where this answer lies. */
static void narrow_hole(CUdeviceptr answer, struct range wanted)
{
    block_off(answer < wanted.base ? wanted.base - POOL_PAGE : wanted.base + wanted.size, POOL_PAGE,
              wanted);
}

static CUresult free_wrong_answers(CUresult result)
{
    while (wrong.count) {
        wrong.count--;
        PERSISTENTLY(
            DRIVER(cuMemAddressFree)(wrong.kept[wrong.count].base, wrong.kept[wrong.count].size));
    }
    return result;
}

static CUresult insist(struct range wanted, unsigned tries)
{
    while (tries--) {
        CUdeviceptr base;
        CUresult result =
            PERSISTENTLY(DRIVER(cuMemAddressReserve)(&base, wanted.size, 0, wanted.base, 0));
        if (result || base == wanted.base)
            return free_wrong_answers(result);
        if (overlaps(base, wanted.size, wanted)) {
            PERSISTENTLY(DRIVER(cuMemAddressFree)(base, wanted.size));
            narrow_hole(base, wanted);
        } else {
            wrong.kept[wrong.count].base = base;
            wrong.kept[wrong.count++].size = wanted.size;
        }
    }
    return free_wrong_answers(REFUSED);
}

CUresult addresses_reserve(struct range range)
{
    return insist(range, MOST_TRIES);
}

CUresult addresses_allocate(struct range range)
{
    for (unsigned tries = TRIES_TO_ALLOCATE; tries--;) {
        CUdeviceptr base;
        CUresult result = DRIVER(cuMemAlloc_v2)(&base, range.size);
        if (result || base == range.base)
            return free_wrong_answers(result);
        if ((result = PERSISTENTLY(driver_free_listed_slab(base))))
            return free_wrong_answers(result);
        if (overlaps(base, range.size, range))
            narrow_hole(base, range);
        else
            block_off(base, range.size, range);
    }
    return free_wrong_answers(REFUSED);
}

static bool is_in_use(CUdeviceptr page, struct range known)
{
    bool is_ours;
    unsigned type;
    LOCKED(is_ours = table_find_span(&state.table, page, POOL_PAGE));
    return is_ours || spacers_include(page) || overlaps(page, POOL_PAGE, known) ||
           !DRIVER(cuPointerGetAttribute)(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, page);
}

/* Sets `is_sure` if the page is known to be taken afterwards, by the anchor or by a neighbour. */
static CUresult anchor(CUdeviceptr *at, CUdeviceptr page, struct range known, unsigned tries,
                       bool *is_sure)
{
    if ((*is_sure = is_in_use(page, known)))
        return CUDA_SUCCESS;
    CUresult result = insist((struct range){.base = page, .size = POOL_PAGE}, tries);
    if ((*is_sure = !result))
        *at = page;
    return result == REFUSED ? CUDA_SUCCESS : result;
}

/* A page that cannot be had is probably the driver's own, or, beyond an edge, not the driver's. */
static CUresult close_sides(struct anchors *anchors, struct range range, struct range known,
                            bool *is_region_kept)
{
    CUdeviceptr borders[2] = {range.base, range.base + range.size};
    for (int side = 0; side < 2; side++) {
        bool is_inside = borders[side] % POOL_REGION, is_sure;
        CUresult result = anchor(&anchors->at[side], side ? borders[side] : range.base - POOL_PAGE,
                                 known, is_inside ? TRIES_FOR_ANCHOR : FEW_TRIES, &is_sure);
        if (result)
            return result;
        *is_region_kept |= is_inside && is_sure;
    }
    return CUDA_SUCCESS;
}

/* "Probably" is not enough, but any other page of the region will do. */
static CUresult keep_region(struct anchors *anchors, struct range range, struct range known)
{
    CUdeviceptr end = range.base + range.size;
    for (CUdeviceptr page = round_down(range.base, POOL_REGION); page < round_up(end, POOL_REGION);
         page += POOL_PAGE) {
        bool is_sure = false;
        CUresult result = overlaps(page, POOL_PAGE, range)
                              ? CUDA_SUCCESS
                              : anchor(&anchors->at[2], page, known, FEW_TRIES, &is_sure);
        if (result || is_sure)
            return result;
    }
    return REFUSED;
}

CUresult addresses_anchor(struct anchors *anchors, struct range range, struct range known)
{
    bool is_region_kept = false;
    CUresult result = close_sides(anchors, range, known, &is_region_kept);
    return result || is_region_kept ? result : keep_region(anchors, range, known);
}

void addresses_lift(const struct anchors *anchors)
{
    for (int i = 0; i < ANCHORS; i++)
        if (anchors->at[i])
            PERSISTENTLY(DRIVER(cuMemAddressFree)(anchors->at[i], POOL_PAGE));
}

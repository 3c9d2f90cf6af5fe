#include "cache/spill.h"

#include "compact/permission.h"
#include "movable/calls.h"
#include "movable/transfer.h"
#include "observe/host.h"
#include "observe/log.h"
#include "sync/hold.h"
#include "sync/quiet.h"

/* What a sweep may take from a program that is idle for the moment, but not quiet. */
#define TIME_SLICE (10 * MILLISECOND)

uint64_t spill_room(const struct device *device)
{
    static atomic_bool is_told;
    if (!options_spill(&state.options) || !state.moves_memory || !device)
        return 0;
    if (!registry_takes(device)) {
        if (!atomic_exchange(&is_told, true))
            log_line(LOG_WARN, "CUPOOL_SPILL cannot help, because of %s",
                     registry_obstacle() ? registry_obstacle() : "a GPU whose memory cannot move");
        return 0;
    }
    registry_open();
    uint64_t allowed = registry_room_to_spill();
    registry_close();
    return round_down(smaller(allowed, host_memory_to_spare("")), POOL_PAGE);
}

/* With the device's context current. */
static uint64_t room_on(const struct device *device)
{
    size_t available, total;
    uint64_t allowed;
    LOCKED(allowed = device_room(device));
    return DRIVER(cuMemGetInfo_v2)(&available, &total) ? 0 : smaller(available, allowed);
}

static uint64_t room_in(const struct context *context)
{
    struct own_call saved;
    uint64_t room = own_call_begin(&saved, context->handle) ? 0 : room_on(context->device);
    own_call_end(&saved, CUDA_SUCCESS);
    return room;
}

/* The driver may refuse what it calls free, so a slab that was refused never fits whole. */
uint64_t spill_part_to_keep(const struct context *context, uint64_t size)
{
    uint64_t fitting = round_down(smaller(room_in(context), size - POOL_PAGE), POOL_PAGE);
    return size - fitting <= spill_room(context->device) ? fitting : size;
}

bool spill_tell(void)
{
    static atomic_bool is_told;
    bool is_spilled;
    LOCKED(is_spilled = state.table.counters.spilled_bytes);
    if (is_spilled && !atomic_exchange(&is_told, true))
        log_line(LOG_WARN, "the GPU's memory is full, so CUPOOL_SPILL puts some in host memory, "
                           "where kernels reach it about 40 times as slowly");
    return is_spilled;
}

/* The smallest that is enough, or else the largest. */
static bool is_better(uint64_t size, uint64_t other, uint64_t goal)
{
    return other >= goal ? size >= goal && size < other : size > other;
}

static bool is_mapped_in(const struct movable *memory, struct range range)
{
    FOR_EACH_VIEW (view, memory)
        if (view->range.base - range.base < range.size)
            return true;
    return false;
}

static struct movable *choose_to_go(const struct device *device, uint64_t goal, uint64_t most,
                                    struct range spared)
{
    struct movable *best = NULL;
    FOR_EACH_MOVABLE (memory)
        if (memory->device == device && memory->whereabouts == ON_DEVICE && !memory->is_fixed &&
            memory->size <= most && !is_mapped_in(memory, spared) &&
            (!best || is_better(memory->size, best->size, goal)))
            best = memory;
    return best;
}

static uint64_t evict(struct device *device, uint64_t goal, uint64_t most, struct range spared)
{
    uint64_t gained = 0;
    struct lane lane;
    registry_open();
    most = smaller(most, registry_room_to_spill());
    CUresult result = lane_open(&lane, device);
    for (struct movable *memory;
         !result && gained < goal &&
         (memory = choose_to_go(device, goal - gained, most - gained, spared));)
        if (!(result = transfer_relocate(&lane, memory, SPILLED)))
            gained += memory->size;
    lane_close(&lane, result);
    registry_close();
    return gained;
}

/* A library may have come since the last look, and none can come into use during the hold. */
static bool may_move(void)
{
    permission_review();
    return !registry_obstacle();
}

bool spill_make_room_during_hold(struct device *device, uint64_t goal, struct range spared)
{
    uint64_t most = spill_room(device);
    return most && may_move() && evict(device, goal, most, spared) && spill_tell();
}

bool spill_make_room(struct device *device, uint64_t goal)
{
    if (!spill_room(device) || !hold_begin_patiently())
        return false;
    bool has_gained = spill_make_room_during_hold(device, goal, (struct range){0});
    hold_end();
    return has_gained;
}

static struct movable *first_spilled(const struct device *device, uint64_t most)
{
    FOR_EACH_MOVABLE (memory)
        if (memory->device == device && memory->whereabouts == SPILLED && !memory->is_fixed &&
            memory->size <= most)
            return memory;
    return NULL;
}

/* During a hold, with the registry open. */
static bool bring_back(struct movable *memory)
{
    struct lane lane;
    CUresult result = lane_open(&lane, memory->device);
    if (!result)
        result = room_on(memory->device) < memory->size
                     ? CUDA_ERROR_OUT_OF_MEMORY
                     : transfer_relocate(&lane, memory, ON_DEVICE);
    return !lane_close(&lane, result);
}

static bool bring_one_back(const struct context *context)
{
    uint64_t room = room_in(context);
    registry_open();
    bool is_due = first_spilled(context->device, room);
    registry_close();
    if (!is_due || capture_is_open() || !hold_begin(HOLD_GLANCE))
        return false;
    bool is_back = !state.is_asleep && may_move();
    registry_open();
    struct movable *memory = first_spilled(context->device, room);
    is_back = is_back && memory && bring_back(memory);
    registry_close();
    hold_end();
    return is_back;
}

void spill_bring_back(struct context *context)
{
    uint64_t deadline = clock_now() + TIME_SLICE;
    for (bool goes_on = !state.is_asleep && !registry_obstacle();
         goes_on && bring_one_back(context);)
        LOCKED(goes_on = quiet_is_on() || clock_now() < deadline);
}

/* The host's memory was not made to be exported, so the driver will refuse what stays there. */
static void fix(struct movable *memory, bool is_held)
{
    if (memory->whereabouts == SPILLED && !(is_held && bring_back(memory)))
        log_line(LOG_WARN,
                 "spilled memory is to be shared, but the GPU has no room to take it back");
    else
        memory->is_fixed = true;
}

void spill_fix_range(CUdeviceptr address, uint64_t size)
{
    if (!state.moves_memory)
        return;
    bool is_held = movable_spilled_in(address, size) && hold_begin_patiently();
    registry_open();
    FOR_EACH_VIEW_IN (view, address, size)
        fix(view->memory, is_held);
    registry_close();
    if (is_held)
        hold_end();
}

CUmemGenericAllocationHandle spill_fix_handle(CUmemGenericAllocationHandle handle)
{
    registry_open();
    struct movable *memory = registry_find(handle);
    bool is_spilled = memory && memory->whereabouts == SPILLED;
    registry_close();

    bool is_held = is_spilled && hold_begin_patiently();
    registry_open();
    if ((memory = registry_find(handle)))
        fix(memory, is_held);
    CUmemGenericAllocationHandle real = memory && memory->is_fixed ? memory->real : 0;
    registry_close();
    if (is_held)
        hold_end();
    return real;
}

#include "sync/discovery.h"

#include "diagnostics/tracing.h"
#include "driver/own_call.h"
#include "observe/host.h"
#include "observe/log.h"
#include "sync/fence.h"

static int attribute_of(CUdevice ordinal, CUdevice_attribute attribute, int otherwise)
{
    int value;
    return DRIVER(cuDeviceGetAttribute)(&value, attribute, ordinal) ? otherwise : value;
}

SLOW_PATH static bool learn_device(struct device *device, CUdevice ordinal)
{
    size_t total;
    if (DRIVER(cuDeviceTotalMem_v2)(&total, ordinal))
        return false;
    int alignment = attribute_of(ordinal, CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT, 0);
    bool integrated = attribute_of(ordinal, CU_DEVICE_ATTRIBUTE_INTEGRATED, true);
    bool pageable = attribute_of(ordinal, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, true);
    bool ordered = attribute_of(ordinal, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, false);
    bool maps =
        attribute_of(ordinal, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, false);
    bool shares = attribute_of(ordinal, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, false);
    int threads = attribute_of(ordinal, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0) *
                  attribute_of(ordinal, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 0);
    char name[256] = "";
    if (*state.options.trace && DRIVER(cuDeviceGetName)(name, sizeof name - 1, ordinal))
        *name = '\0';

    state_lock();
    if (!device->known) {
        device->ordinal = ordinal;
        device->pitch_alignment = (uint64_t)alignment;
        device->reaches_pageable_memory = pageable;
        device->has_ordered_memory = ordered;
        device->can_map = maps;
        device->shares_managed_memory = shares;
        device->threads = (uint64_t)threads;
        device->budget = &state.budgets.devices[ordinal];
        budgets_add_device(&state.budgets, ordinal, total, integrated);
        tracing_device(device, name);
        device->known = true;
    }
    state_unlock();
    return true;
}

struct device *discover_device(CUdevice ordinal)
{
    if (ordinal < 0 || ordinal >= MAX_DEVICES)
        return NULL;
    struct device *device = &state.devices[ordinal];
    return device->known || learn_device(device, ordinal) ? device : NULL;
}

void discover_host_memory(void)
{
    uint64_t free_bytes = host_free_memory("");
    state_lock();
    budgets_follow_host(&state.budgets, free_bytes);
    tracing_fact(FACT_HOST_FREE, free_bytes, 0, 0);
    state_unlock();
}

/* Gives null while the device has none. Asking must not bring it to life. */
static CUresult ask_primary(CUdevice ordinal, CUcontext *primary)
{
    unsigned flags;
    int active;
    *primary = NULL;
    CUresult result = DRIVER(cuDevicePrimaryCtxGetState)(ordinal, &flags, &active);
    if (result || !active)
        return result;
    /* An interposer that keeps an account of memory would take the release for the last. */
    result = DRIVER_ITSELF(cuDevicePrimaryCtxRetain)(primary, ordinal);
    if (!result)
        DRIVER_ITSELF(cuDevicePrimaryCtxRelease_v2)(ordinal);
    return result;
}

static CUevent create_event(void)
{
    CUevent event;
    return DRIVER(cuEventCreate)(&event, CU_EVENT_DISABLE_TIMING) ? NULL : event;
}

static void forbid_fences_if_exposed(const struct context *context)
{
    unsigned flags;
    if (context->device->budget->integrated)
        fence_forbid(WAIT_SHARED, "an integrated GPU");
    if (!DRIVER(cuCtxGetFlags)(&flags) && flags & CU_CTX_SYNC_MEMOPS)
        fence_forbid(WAIT_SHARED, "CU_CTX_SYNC_MEMOPS");
}

static void allow_for_pageable_memory(struct context *context)
{
    if (!context->device->reaches_pageable_memory)
        return;
    bool is_first = !atomic_exchange(&state.reaches_pageable_memory, true);
    if (state.options.free_mode == FREE_NO_PAGEABLE)
        return;
    context->onlookers |= ONLOOKER_PAGEABLE_MEMORY;
    if (is_first)
        log_line(LOG_INFO,
                 "frees wait from now on, because of a GPU that can reach pageable memory");
}

/* Fills in the current context. For a green one it fails, and names the `owner`. */
static CUresult describe(struct context *context, CUcontext *owner)
{
    CUdevice ordinal;
    CUgreenCtx green;
    CUcontext primary;
    if (DRIVER(cuCtxGetDevice)(&ordinal) || !(context->device = discover_device(ordinal)) ||
        ask_primary(ordinal, &primary))
        return CUDA_ERROR_INVALID_CONTEXT;
    context->primary = context->handle == primary;
    if (!context->primary && !DRIVER(cuStreamGetGreenCtx)(NULL, &green) && green) {
        *owner = primary;
        return CUDA_ERROR_INVALID_CONTEXT;
    }

    context->references = 1;
    context->pools = (struct pools){.owner = context,
                                    .abilities = &state.abilities,
                                    .budgets = &state.budgets,
                                    .device = context->device->budget};
    list_init(&context->streams);
    context->submitted_at_last_wait = UINT64_MAX;
    if (state.pooling && state_can_fence()) {
        context->fence = create_event();
        context->probe = create_event();
        context->long_work = create_event();
    }
    forbid_fences_if_exposed(context);
    allow_for_pageable_memory(context);
    return CUDA_SUCCESS;
}

/* A handle that has come back with another id belonged to a context whose end we missed. */
static struct context *find_same(CUcontext handle, unsigned long long id)
{
    struct context *context = context_find(handle);
    if (!context || context->id == id)
        return context;
    if (!context->ending && coverage.level > COVERS_NOTHING)
        state.table.counters.stale_records++;
    context_forget(context);
    context_drop(context);
    return NULL;
}

static void discard(struct context *context)
{
    if (context->fence)
        DRIVER(cuEventDestroy_v2)(context->fence);
    if (context->probe)
        DRIVER(cuEventDestroy_v2)(context->probe);
    if (context->long_work)
        DRIVER(cuEventDestroy_v2)(context->long_work);
    free(context);
}

static struct context *enlist_lock(struct context *fresh)
{
    state_lock();
    struct context *known = find_same(fresh->handle, fresh->id);
    if (known) { /* another thread was quicker */
        UNLOCKED(discard(fresh));
        return known;
    }
    bool is_second = context_next(NULL);
    if (is_second)
        state.several_contexts = true;
    if (!state.contexts_numbered)
        state.sole_device = fresh->device;
    else if (state.sole_device != fresh->device)
        state.sole_device = NULL;
    fresh->number = ++state.contexts_numbered;
    list_append(&state.contexts, &fresh->link);
    context_hold(fresh);
    context_recount();
    if (is_second && state.driver_version > NEWEST_KNOWN_DRIVER) /* it could get work unseen */
        UNLOCKED(fence_forbid(WAIT_SHARED, "a second context"));
    return fresh;
}

SLOW_PATH static struct context *learn_context_lock(CUcontext handle, unsigned long long id)
{
    CUcontext owner = NULL;
    struct context *fresh = calloc(1, sizeof *fresh);
    if (fresh) {
        fresh->handle = handle;
        fresh->id = id;
    }
    if (fresh && !OWN_CALL(handle, describe(fresh, &owner))) {
        discover_host_memory();
        return enlist_lock(fresh);
    }
    free(fresh);
    fence_forbid(WAIT_SHARED, owner ? "a green context" : "a context that cupool cannot follow");
    return discover_context_lock(owner);
}

struct context *discover_context_lock(CUcontext handle)
{
    unsigned long long id = 0;
    bool alive = handle && (state.driver_version < 12000 || !DRIVER(cuCtxGetId)(handle, &id));
    state_lock();
    struct context *context = alive ? find_same(handle, id) : NULL;
    if (context || !alive)
        return context;
    state_unlock();
    return learn_context_lock(handle, id);
}

struct context *discover_current_lock(void)
{
    CUcontext handle;
    return discover_context_lock(DRIVER(cuCtxGetCurrent)(&handle) ? NULL : handle);
}

struct context *discover_owner_lock(CUstream stream)
{
    CUcontext handle;
    return discover_context_lock(DRIVER(cuStreamGetCtx)(stream, &handle) ? NULL : handle);
}

bool discover_has_ended(const struct context *context)
{
    unsigned long long id;
    CUresult result = DRIVER(cuCtxGetId)(context->handle, &id);
    if (result)
        return result == CUDA_ERROR_CONTEXT_IS_DESTROYED || result == CUDA_ERROR_INVALID_CONTEXT;
    return id != context->id;
}

void discover_ended_contexts(void)
{
    if (coverage.level > COVERS_NOTHING || state.driver_version < 12000)
        return;
    state_lock();
    FOR_EACH_CONTEXT_IN_USE (context) {
        bool ended;
        UNLOCKED(ended = discover_has_ended(context));
        if (ended)
            context_forget(context);
    }
    state_unlock();
}

/* False for a foreign address. Stream-ordered memory has a device and no context. */
static bool find_owner(uint64_t address, CUcontext *context, int *device)
{
    discover_ended_contexts();
    state_lock();
    const struct record *record = table_find_innermost(&state.table, address);
    if (record && record->span->context)
        *context = record->span->context->handle;
    else if (record)
        *device = record->span->device;
    state_unlock();
    return record;
}

/* One that we have started keeps our reference, or it would end with the block still live. */
static CUresult start_primary(CUdevice device, CUcontext *primary)
{
    CUresult result = DRIVER(cuInit)(0);
    if (!result)
        result = ask_primary(device, primary);
    return result || *primary ? result : DRIVER(cuDevicePrimaryCtxRetain)(primary, device);
}

SLOW_PATH static CUresult push_another(int device, uint64_t address, bool *pushed)
{
    CUcontext context = NULL;
    if (address && !find_owner(address, &context, &device))
        return CUDA_SUCCESS;
    CUresult result = context ? CUDA_SUCCESS : start_primary(device < 0 ? 0 : device, &context);
    if (!result)
        result = DRIVER(cuCtxPushCurrent_v2)(context);
    *pushed = !result;
    return result;
}

CUresult discover_default_context(int device, uint64_t address, bool *pushed)
{
    CUdevice current;
    *pushed = false;
    if (!DRIVER(cuCtxGetDevice)(&current) && (device < 0 || current == device))
        return CUDA_SUCCESS;
    return push_another(device, address, pushed);
}

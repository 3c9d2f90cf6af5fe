#include "core/current.h"

#include "core/context.h"

/* False for a foreign address. Stream-ordered memory has a device and no context. */
static bool find_owner(uint64_t address, CUcontext *context, int *device)
{
    contexts_verify();
    books_lock();
    const struct record *record = table_find_innermost(&books.table, address);
    if (record && record->span->context)
        *context = record->span->context->handle;
    else if (record)
        *device = record->span->device;
    books_unlock();
    return record;
}

/* One that we have started keeps our reference, or it would end with the block still live. */
static CUresult find_primary(CUdevice device, CUcontext *primary)
{
    unsigned flags;
    int active = 0;
    CUresult result = DRIVER(cuInit)(0);
    if (!result)
        result = DRIVER(cuDevicePrimaryCtxGetState)(device, &flags, &active);
    if (!result)
        result = DRIVER(cuDevicePrimaryCtxRetain)(primary, device);
    if (!result && active)
        result = DRIVER(cuDevicePrimaryCtxRelease_v2)(device);
    return result;
}

SLOW_PATH static CUresult push_another(int device, uint64_t address, bool *pushed)
{
    CUcontext context = NULL;
    if (address && !find_owner(address, &context, &device))
        return CUDA_SUCCESS;
    CUresult result = context ? CUDA_SUCCESS : find_primary(device < 0 ? 0 : device, &context);
    if (!result)
        result = DRIVER(cuCtxPushCurrent_v2)(context);
    *pushed = !result;
    return result;
}

CUresult current_ensure(int device, uint64_t address, bool *pushed)
{
    CUdevice current;
    *pushed = false;
    if (!DRIVER(cuCtxGetDevice)(&current) && (device < 0 || current == device))
        return CUDA_SUCCESS;
    return push_another(device, address, pushed);
}

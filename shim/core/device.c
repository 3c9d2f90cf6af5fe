#include "core/device.h"

#include "core/tracing.h"
#include "observe/host.h"

enum {
    HOST_SHARE = 4,       /* a cache in host memory takes at most a quarter of what is free */
    INTEGRATED_SHARE = 8, /* and an integrated GPU's at most an eighth of CUPOOL_MAX_CACHED */
};

static struct device devices[MAX_DEVICES];
static uint64_t host_free = UINT64_MAX;

static int attribute_of(CUdevice ordinal, CUdevice_attribute attribute, int otherwise)
{
    int value;
    return DRIVER(cuDeviceGetAttribute)(&value, attribute, ordinal) ? otherwise : value;
}

static uint64_t within_host(uint64_t cap, const struct pool_budget *budget)
{
    return smaller(cap, host_free / HOST_SHARE + budget->cached / HOST_SHARE);
}

static void set_cap(struct device *device)
{
    uint64_t cap = amount_of(books.options.max_cached, smaller(device->limit, device->total));
    if (device->integrated && books.options.max_cached.share > 0)
        cap /= INTEGRATED_SHARE;
    if (device->integrated)
        cap = within_host(cap, &device->budget);
    device->budget.max_cached = device->squeezed ? 0 : cap;
}

void device_squeeze(struct device *device, bool squeezed)
{
    device->squeezed = squeezed;
    set_cap(device);
}

SLOW_PATH static bool learn(CUdevice ordinal)
{
    size_t total;
    if (DRIVER(cuDeviceTotalMem_v2)(&total, ordinal))
        return false;
    uint64_t limit = amount_of(books.options.limit, total);
    int alignment = attribute_of(ordinal, CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT, 0);
    bool integrated = attribute_of(ordinal, CU_DEVICE_ATTRIBUTE_INTEGRATED, true);
    bool pageable = attribute_of(ordinal, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, true);

    char name[256] = "";
    if (*books.options.trace && DRIVER(cuDeviceGetName)(name, sizeof name - 1, ordinal))
        *name = '\0';

    struct device *device = &devices[ordinal];
    books_lock();
    if (!device->known) {
        device->ordinal = ordinal;
        device->total = total;
        device->limit = limit < total ? limit : VALUE_UNLIMITED;
        device->pitch_alignment = (uint64_t)alignment;
        device->integrated = integrated;
        device->reaches_pageable_memory = pageable;
        set_cap(device);
        tracing_device(ordinal, total, name);
        device->known = true;
    }
    books_unlock();
    return true;
}

struct device *device_get(CUdevice ordinal)
{
    if (ordinal < 0 || ordinal >= MAX_DEVICES)
        return NULL;
    return devices[ordinal].known || learn(ordinal) ? &devices[ordinal] : NULL;
}

uint64_t device_room(const struct device *device)
{
    uint64_t taken = books.table.devices[device->ordinal].reserved + device->claimed;
    if (device->limit == VALUE_UNLIMITED)
        return VALUE_UNLIMITED;
    return device->limit > taken ? device->limit - taken : 0;
}

bool device_claim(struct device *device, uint64_t size)
{
    if (!device)
        return true;
    if (size > device_room(device))
        return false;
    device->claimed += size;
    return true;
}

void device_unclaim(struct device *device, uint64_t size)
{
    if (device)
        device->claimed -= size;
}

struct pool_budget devices_total(void)
{
    struct pool_budget total = {0};
    for (int ordinal = 0; ordinal < MAX_DEVICES; ordinal++) {
        total.cached += devices[ordinal].budget.cached;
        total.parked += devices[ordinal].budget.parked;
        total.in_transit += devices[ordinal].budget.in_transit;
    }
    return total;
}

void devices_follow_host(void)
{
    uint64_t now_free = host_free_memory("");
    uint64_t pinned_cap = amount_of(books.options.max_cached_pinned, host_total_memory());
    books_lock();
    host_free = now_free;
    books.pinned.max_cached = within_host(pinned_cap, &books.pinned);
    for (struct device *device = devices; device < devices + MAX_DEVICES; device++)
        if (device->integrated)
            set_cap(device);
    books_unlock();
}

#include "core/device.h"

#include "observe/host.h"

enum {
    HOST_SHARE = 4,       /* a cache in host memory takes at most a quarter of what is free */
    INTEGRATED_SHARE = 8, /* and an integrated GPU's at most an eighth of CUPOOL_MAX_CACHED */
};

static struct device devices[MAX_DEVICES];

static int attribute_of(CUdevice ordinal, CUdevice_attribute attribute, int otherwise)
{
    int value;
    return DRIVER(cuDeviceGetAttribute)(&value, attribute, ordinal) ? otherwise : value;
}

static uint64_t cap_of(const struct device *device)
{
    uint64_t size = device->limit < device->total ? device->limit : device->total;
    uint64_t cap = amount_of(books.options.max_cached, size);
    return device->integrated && books.options.max_cached.share > 0 ? cap / INTEGRATED_SHARE : cap;
}

static bool learn(CUdevice ordinal)
{
    size_t total;
    if (DRIVER(cuDeviceTotalMem_v2)(&total, ordinal))
        return false;
    uint64_t limit = amount_of(books.options.limit, total);
    int alignment = attribute_of(ordinal, CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT, 0);
    bool integrated = attribute_of(ordinal, CU_DEVICE_ATTRIBUTE_INTEGRATED, true);
    bool pageable = attribute_of(ordinal, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, true);

    struct device *device = &devices[ordinal];
    books_lock();
    if (!device->known) {
        device->ordinal = ordinal;
        device->total = total;
        device->limit = limit < total ? limit : VALUE_UNLIMITED;
        device->pitch_alignment = (uint64_t)alignment;
        device->integrated = integrated;
        device->reaches_pageable_memory = pageable;
        device->budget.max_cached = cap_of(device);
        device->known = true;
    }
    books_unlock();
    return true;
}

struct device *device_if_known(int ordinal)
{
    return ordinal >= 0 && ordinal < MAX_DEVICES && devices[ordinal].known ? &devices[ordinal]
                                                                           : NULL;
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

static void cap_by_host(struct pool_budget *budget, uint64_t cap, uint64_t host_free)
{
    uint64_t share = host_free / HOST_SHARE + budget->cached / HOST_SHARE;
    budget->max_cached = share < cap ? share : cap;
}

void devices_follow_host(void)
{
    uint64_t host_free = host_free_memory("");
    uint64_t pinned_cap = amount_of(books.options.max_cached_pinned, host_total_memory());
    books_lock();
    cap_by_host(&books.pinned, pinned_cap, host_free);
    for (struct device *device = devices; device < devices + MAX_DEVICES; device++)
        if (device->integrated)
            cap_by_host(&device->budget, cap_of(device), host_free);
    books_unlock();
}

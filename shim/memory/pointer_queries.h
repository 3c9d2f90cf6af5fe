/*
 * Questions about an address, answered for the block and never for its slab. The driver is always
 * asked, so that its checks and codes apply; then the fields that differ are replaced. Call without
 * the state's lock.
 */
#pragma once

#include "driver/driver.h"

/* For a question about pinned memory, whose address is the argument number `index`. */
CUresult pointer_as_host_memory(const struct call *call, int index);

CUresult pointer_range(const struct call *call, CUdeviceptr *base, size_t *size,
                       CUdeviceptr address);
CUresult pointer_attributes(const struct call *call, int index, unsigned count,
                            const CUpointer_attribute *attributes, void **values);
CUresult pointer_set_attribute(const struct call *call, const void *value,
                               CUpointer_attribute attribute, CUdeviceptr address);
CUresult pointer_export_ipc(const struct call *call, CUipcMemHandle *handle, CUdeviceptr address);
CUresult pointer_export_range(const struct call *call, CUdeviceptr address, size_t size);

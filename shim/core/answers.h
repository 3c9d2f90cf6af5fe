/*
 * Questions about an address, answered for the block and never for its slab. The driver is always
 * asked, so that its checks and codes apply; then the fields that differ are replaced. Call without
 * the books' lock.
 */
#pragma once

#include "driver/driver.h"

/* The address is the call's argument number `index`, and only whether it is allocated matters. */
CUresult answers_if_live(const struct call *call, int index);

CUresult answers_range(const struct call *call, CUdeviceptr *base, size_t *size,
                       CUdeviceptr address);
CUresult answers_attributes(const struct call *call, int index, unsigned count,
                            const CUpointer_attribute *attributes, void **values);
CUresult answers_set_attribute(const struct call *call, const void *value,
                               CUpointer_attribute attribute, CUdeviceptr address);
CUresult answers_export_ipc(const struct call *call, CUipcMemHandle *handle, CUdeviceptr address);
CUresult answers_export_range(const struct call *call, CUdeviceptr address, size_t size);

/*
 * Pointer queries about movable memory, which give the same answers wherever it is. Call without
 * the state's lock, and with the registry closed except where noted.
 */
#pragma once

#include "movable/registry.h"

/* With the registry open: asks the driver all that it will be unable to tell during a sleep. */
CUresult answers_keep(struct movable *memory);

/* Whether an answer to this is kept. */
bool answers_include(CUpointer_attribute attribute);

/* For cuPointerGetAttribute and cuPointerGetAttributes, and for cuMemGetAddressRange. */
CUresult answers_attributes(const struct call *call, CUdeviceptr address, unsigned count,
                            const CUpointer_attribute *attributes, void **values);
CUresult answers_range(const struct call *call, CUdeviceptr *base, size_t *size,
                       CUdeviceptr address);

/* The pointer answers of a cuMemAlloc allocation, for a slab that is mapped memory. */
#pragma once

#include "state/context.h"

/* Without the state's lock: those of the allocation at this address. */
CUresult former_ask(struct former_answers *answers, CUdeviceptr address);

/* Those that an allocation in the context would have, for a slab that has never been one. */
void former_foresee(struct former_answers *answers, const struct context *context,
                    const CUmemAllocationProp *properties, uint64_t block_id);

/* Replaces the driver's answer about the slab. */
void former_correct(const struct former_answers *answers, CUpointer_attribute attribute,
                    void *value);

/* What cupool knows of NVIDIA's libraries by name or by trial. Call without the state's lock. */
#pragma once

#include "driver/driver.h"

/*
 * cuDNN 9 maps one word for each handle, and gives its address to every batch normalisation as a
 * place to report an overflow. Only this function reads it. So until that is looked up, which
 * libcudnn does when it is first called, these launches need make no free wait.
 */
#define CUDNN_ERROR_READER "cudnnQueryRuntimeError"

/* Whether a call for this much mapped memory is cuDNN's, for that word. */
bool quirk_is_cudnn_error_word(const struct call *call, uint64_t size);

/*
 * Whether a call for mapped memory is NCCL's, for its queues and flags. The program never has their
 * addresses, and NCCL polls them by a protocol of its own, in which no free has a part.
 */
bool quirk_is_nccls_own(const struct call *call);

/*
 * Whether this is one of the driver's private tables of functions that the CUDA runtime asks for
 * as it starts. The runtime submits all its work through the public calls; cuBLAS may not.
 */
bool quirk_is_runtimes_table(const CUuuid *table);

/* A loaded library that drives the GPU's video engines, which no fence holds back; or null. */
const char *quirk_video_library(void);

/* One through which such an engine, or OptiX, may use a block unseen. */
const char *quirk_watching_library(void);

/* One that keeps track of the driver's allocations, and lets a network adapter or the host use
 * them.
 */
const char *quirk_network_library(void);

/* UCX looks the driver's functions up, and writes a jump to its hooks into them. */
bool quirk_patches_the_driver(elf_object *object);

/* The ordinal of the device that a location is in, or -1 for the host. */
int quirk_device_of(const CUmemLocation *location);

/* Write-combined and registered memory may have a second address on the device. */
bool quirk_has_one_address(uint64_t host_address);

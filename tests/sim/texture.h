/*
 * Arrays and texture objects. Destroying either does not wait, so a kernel that still needs one
 * faults. Every texel is four bytes.
 */
#pragma once

#include "context.h"

/* Where an array's texels are, and the distance between its rows. */
CUresult array_storage(CUarray array, CUdeviceptr *address, size_t *pitch);
/* The address of a texel, or 0 if the texture has been destroyed. */
CUdeviceptr texture_texel(CUtexObject object, size_t x, size_t y);

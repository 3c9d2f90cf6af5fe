/* What an array's descriptor amounts to: its bytes, without the driver's padding, and its shape. */
#pragma once

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>

/* Zero for an array whose memory is mapped into it later; that memory has its own record. */
uint64_t array_size(const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels);

/*
 * The whole descriptor as one number, for a plain array if `levels` is zero. It is zero for an
 * array that must not be reused: one for video, one with other flags than a texture's or a
 * surface's, and one too large for the number.
 */
uint64_t array_shape(const CUDA_ARRAY3D_DESCRIPTOR *descriptor, unsigned levels);

bool array_shape_is_mipmapped(uint64_t shape);

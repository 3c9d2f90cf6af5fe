#include "driver/array_size.h"

enum { LEVEL_BITS = 4 };

/* By value, because CUDA 12's headers lack some of the names. */
static const struct format {
    unsigned char first, last, bits;
    bool for_each_channel;
} formats[] = {
    {0x01, 0x01, 8, true},
    {0x02, 0x02, 16, true},
    {0x03, 0x03, 32, true}, /* unsigned */
    {0x08, 0x08, 8, true},
    {0x09, 0x09, 16, true},
    {0x0a, 0x0a, 32, true}, /* signed */
    {0x10, 0x10, 16, true},
    {0x20, 0x20, 32, true}, /* half, float */
    {0xc0, 0xc2, 8, true},
    {0xc3, 0xc5, 16, true}, /* UNORM */
    {0xc6, 0xc8, 8, true},
    {0xc9, 0xcb, 16, true}, /* SNORM */
    {0x91, 0x92, 4, false},
    {0x93, 0x96, 8, false}, /* BC1; BC2, BC3 */
    {0x97, 0x98, 4, false},
    {0x99, 0x9e, 8, false}, /* BC4; BC5 to BC7 */
    {0xb0, 0xb0, 12, false},
    {0x9f, 0xa1, 24, false}, /* 4:2:0 */
    {0xa2, 0xa2, 16, false},
    {0xa5, 0xa5, 16, false}, /* 4:2:2, 8 bits */
    {0xb2, 0xb2, 24, false},
    {0xb4, 0xb4, 24, false}, /* 4:4:4, 8 bits */
    {0xb3, 0xb3, 48, false},
    {0xb5, 0xb5, 48, false},
    {0xb1, 0xb1, 64, false}, /* 4:4:4, more */

    /* YUV that is packed, semi-planar or planar, with 8 or 16 bits for a sample. */
    {0x51, 0x51, 16, false},
    {0x52, 0x52, 32, false},
    {0x53, 0x53, 12, false},
    {0x59, 0x59, 12, false},
    {0x54, 0x54, 24, false},
    {0x5a, 0x5a, 24, false},
    {0x55, 0x55, 16, false},
    {0x5b, 0x5b, 16, false},
    {0x56, 0x56, 32, false},
    {0x5c, 0x5c, 32, false},
    {0x57, 0x57, 24, false},
    {0x5d, 0x5d, 24, false},
    {0x58, 0x58, 48, false},
    {0x5e, 0x5e, 48, false},
};

static const struct format *format_of(const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    static const struct format packed = {.bits = 32}; /* the remaining ones */
    for (const struct format *format = formats; format < formats + sizeof formats / sizeof *formats;
         format++)
        if (shape->Format >= format->first && shape->Format <= format->last)
            return format;
    return &packed;
}

static uint64_t element_bits(const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    const struct format *format = format_of(shape);
    return (uint64_t)format->bits * (format->for_each_channel ? shape->NumChannels : 1);
}

static uint64_t extent_at(uint64_t extent, unsigned level)
{
    return extent >> level ? extent >> level : 1;
}

uint64_t array_size(const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels)
{
    enum { EXTENT_BITS = 32 };
    if (!shape->Width || shape->Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING))
        return 0;
    bool has_layers = shape->Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
    uint64_t elements = 0;
    for (unsigned level = 0; level < EXTENT_BITS && (level == 0 || level < levels); level++) {
        uint64_t area = extent_at(shape->Width, level) * extent_at(shape->Height, level);
        uint64_t depth = extent_at(shape->Depth, has_layers ? 0 : level);
        elements += area * depth;
        if (area == 1 && (has_layers || depth == 1))
            break;
    }
    return (elements * element_bits(shape) + 7) / 8;
}

uint64_t array_shape(const CUDA_ARRAY3D_DESCRIPTOR *descriptor, unsigned levels)
{
    const struct {
        uint64_t value;
        unsigned bits;
    } fields[] = {
        {descriptor->Width, 17}, {descriptor->Height, 17},          {descriptor->Depth, 12},
        {descriptor->Format, 8}, {descriptor->NumChannels - 1U, 2}, {descriptor->Flags, 4},
        {levels, LEVEL_BITS},
    };
    uint64_t shape = 0;
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        if (fields[i].value >> fields[i].bits)
            return 0;
        shape = shape << fields[i].bits | fields[i].value;
    }
    return format_of(descriptor)->for_each_channel ? shape : 0;
}

bool array_shape_is_mipmapped(uint64_t shape)
{
    return shape % (1 << LEVEL_BITS);
}

#include "texture.h"

#include "entry.h"
#include "space.h"

enum { TEXEL = 4, ALIGNMENT = 512, PITCH_ALIGNMENT = 32 };

struct array {
    struct handle handle;
    struct block *storage;
    size_t pitch;
    CUDA_ARRAY3D_DESCRIPTOR shape;
    bool has_levels;
};

struct texture {
    struct handle handle;
    CUdeviceptr address;
    size_t pitch;
};

static void clean_up_array(void *array)
{
    space_free(((struct array *)array)->storage);
}

static struct handle_type array_type = {"array", sizeof(struct array), clean_up_array};
static struct handle_type texture_type = {"texture object", sizeof(struct texture), NULL};

CUresult array_storage(CUarray array, CUdeviceptr *address, size_t *pitch)
{
    TRY(handle_check(&array_type, array));
    *address = ((struct array *)array)->storage->range.start;
    *pitch = ((struct array *)array)->pitch;
    return CUDA_SUCCESS;
}

CUdeviceptr texture_texel(CUtexObject object, size_t x, size_t y)
{
    const struct texture *texture = (struct texture *)object;
    return texture->handle.alive ? texture->address + y * texture->pitch + x * TEXEL : 0;
}

ENTRY(cuArray3DCreate_v2, 3020, CONTEXT | UNSAFE | HELD,
      (struct array * *out, const CUDA_ARRAY3D_DESCRIPTOR *shape), (out, shape))
{
    if (!shape->Width)
        return CUDA_ERROR_INVALID_VALUE;
    size_t pitch = shape->Width * TEXEL;
    size_t rows = (shape->Height ? shape->Height : 1) * (shape->Depth ? shape->Depth : 1);
    struct block *storage;
    TRY(space_allocate(origin_here(KIND_DEVICE), pitch * rows, &storage));
    storage->variable = true;
    *out = handle_new(&array_type, context_current()->owner);
    (*out)->storage = storage;
    (*out)->pitch = pitch;
    (*out)->shape = *shape;
    return CUDA_SUCCESS;
}

ENTRY(cuArrayCreate_v2, 3020, CONTEXT | UNSAFE | HELD,
      (struct array * *out, const CUDA_ARRAY_DESCRIPTOR *shape), (out, shape))
{
    return do_cuArray3DCreate_v2(out,
                                 &(CUDA_ARRAY3D_DESCRIPTOR){shape->Width, shape->Height, 0,
                                                            shape->Format, shape->NumChannels, 0});
}

ENTRY(cuArray3DGetDescriptor_v2, 3020, CONTEXT,
      (CUDA_ARRAY3D_DESCRIPTOR * out, struct array *array), (out, array))
{
    TRY(handle_check(&array_type, array));
    *out = array->shape;
    return CUDA_SUCCESS;
}

static CUresult wait_and_destroy(struct array *array, bool has_levels)
{
    TRY(handle_check(&array_type, array));
    if (array->has_levels != has_levels)
        die("%p was destroyed as another kind of array than it is", (void *)array);
    TRY(context_drain(array->handle.context));
    return handle_destroy(&array_type, array);
}

ENTRY(cuArrayDestroy, 2000, UNSAFE | HELD, (struct array * array), (array))
{
    return wait_and_destroy(array, false);
}

/* Only the first level takes memory. */
ENTRY(cuMipmappedArrayCreate, 5000, CONTEXT | UNSAFE | HELD,
      (struct array * *out, const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels),
      (out, shape, levels))
{
    (void)levels;
    TRY(do_cuArray3DCreate_v2(out, shape));
    (*out)->has_levels = true;
    return CUDA_SUCCESS;
}

ENTRY(cuMipmappedArrayDestroy, 5000, UNSAFE | HELD, (struct array * array), (array))
{
    return wait_and_destroy(array, true);
}

static CUresult locate(const CUDA_RESOURCE_DESC *resource, CUdeviceptr *address, size_t *pitch)
{
    switch (resource->resType) {
    case CU_RESOURCE_TYPE_ARRAY:
        return array_storage(resource->res.array.hArray, address, pitch);
    case CU_RESOURCE_TYPE_LINEAR:
        *address = resource->res.linear.devPtr;
        *pitch = 0;
        return CUDA_SUCCESS;
    case CU_RESOURCE_TYPE_PITCH2D:
        *address = resource->res.pitch2D.devPtr;
        *pitch = resource->res.pitch2D.pitchInBytes;
        return CUDA_SUCCESS;
    default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
}

ENTRY(cuTexObjectCreate, 5000, CONTEXT,
      (struct texture * *out, const CUDA_RESOURCE_DESC *resource, const CUDA_TEXTURE_DESC *sampling,
       const CUDA_RESOURCE_VIEW_DESC *view),
      (out, resource, sampling, view))
{
    CUdeviceptr address;
    size_t pitch;
    TRY(locate(resource, &address, &pitch));
    bool is_array = resource->resType == CU_RESOURCE_TYPE_ARRAY;
    if (!sampling || view || address % ALIGNMENT || (!is_array && pitch % PITCH_ALIGNMENT))
        return CUDA_ERROR_INVALID_VALUE;
    *out = handle_new(&texture_type, context_current()->owner);
    (*out)->address = address;
    (*out)->pitch = pitch;
    return CUDA_SUCCESS;
}

ENTRY(cuTexObjectDestroy, 5000, CONTEXT, (struct texture * texture), (texture))
{
    return handle_destroy(&texture_type, texture);
}

/* Memory of other APIs. It can be imported, and nothing can be done with it. */
#include "context.h"
#include "entry.h"

static struct handle_type import_type = {"imported resource", sizeof(struct handle), NULL};

ENTRY(cuImportExternalMemory, 10000, CONTEXT,
      (struct handle * *out, const CUDA_EXTERNAL_MEMORY_HANDLE_DESC *memory), (out, memory))
{
    if (!out || !memory)
        return CUDA_ERROR_INVALID_VALUE;
    *out = handle_new(&import_type, context_current()->owner);
    return CUDA_SUCCESS;
}

ENTRY(cuGraphicsGLRegisterBuffer, 3000, CONTEXT,
      (struct handle * *out, unsigned buffer, unsigned flags), (out, buffer, flags))
{
    (void)flags;
    if (!out || !buffer)
        return CUDA_ERROR_INVALID_VALUE;
    *out = handle_new(&import_type, context_current()->owner);
    return CUDA_SUCCESS;
}

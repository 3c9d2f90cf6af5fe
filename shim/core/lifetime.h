/* Contexts beginning, ending and being joined by peers. Call without the books' lock. */
#pragma once

#include "driver/driver.h"

/* The call leaves a context's handle in `made`. */
CUresult lifetime_create(const struct call *call, CUcontext *made);
CUresult lifetime_attach(const struct call *call, CUcontext *attached);

CUresult lifetime_destroy(const struct call *call, CUcontext handle);
CUresult lifetime_detach(const struct call *call, CUcontext handle);
CUresult lifetime_release_primary(const struct call *call, CUdevice ordinal);
CUresult lifetime_reset_primary(const struct call *call, CUdevice ordinal);
CUresult lifetime_destroy_green(const struct call *call, CUgreenCtx green);

/* The current context gains or loses access to `owner`'s memory. */
CUresult lifetime_set_peer(const struct call *call, CUcontext owner, bool has_access);

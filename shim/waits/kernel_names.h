/* Tells the log of a kernel that makes a free wait. Call without the state's lock. */
#pragma once

#include "driver/driver.h"

/* Once for each name, however many handles have it. `index` is that of the parameter. */
void kernel_names_log(CUfunction handle, bool in_library, unsigned index);

/* The smallest CUPOOL_LIMIT under which no allocation of a trace fails. */
#pragma once

#include "replay/replay.h"

struct fit {
    uint64_t limit;     /* zero if none will do */
    uint64_t step;      /* it is a multiple of this, and fails when lowered by this */
    uint64_t fails_at;  /* a larger limit that was seen to fail, or zero */
    bool is_exhaustive; /* every lower multiple of the step fails */
};

/* The trace, which has that many events, is rewound and read many times. */
struct fit fit_find(struct trace *trace, const struct options *options, uint64_t device_memory,
                    uint64_t events);

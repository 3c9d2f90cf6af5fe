/* What the files of pool/ share. */
#pragma once

#include "pool/pool.h"

/* Unparks what has completed in one lane, taking the lanes in turn. */
void lanes_collect_next(struct pool *pool);

void lanes_abandon(struct pool *pool, void (*drop_point)(void *point));

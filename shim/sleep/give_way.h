/*
 * Two processes that are both awake may each wait for memory that the other has. Neither is idle,
 * so neither would sleep. The first whose wait runs out *gives way*: it sleeps inside its call.
 */
#pragma once

#include "state/context.h"

/* See neighbour_wait_give_way in cache/neighbour_wait.h. */
bool give_way(const struct device *device, uint64_t size);

/*
 * Two processes that are both awake may each wait for memory that the other has. Neither is idle,
 * so neither would sleep. The first whose wait runs out *gives way*: it sleeps inside its call.
 */
#pragma once

#include "state/context.h"

/* See neighbours_give_way in cache/neighbours.h. */
bool give_way(const struct device *device, uint64_t size);

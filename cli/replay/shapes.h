/* Arrays and mapped ranges, which a replay caches and reuses where the trace says that the run did.
 */
#pragma once

#include "replay/machine.h"

/* For FACT_KEPT and the three after it. It passes over numbers that make no sense. */
void shapes_follow(struct machine *machine, const struct event *event);

/* A run with its slabs: as it was recorded, or, for an RMM log, as cupool would have served it. */
#pragma once

#include "trace/trace.h"

/*
 * Reads the trace to its end. An RMM log's blocks get addresses inside the slabs of a replay under
 * the options in force, and keep their slots. After trace_rewind() the events are the same again.
 */
void timeline_each(struct trace *trace, void (*take)(const struct event *event, void *argument),
                   void *argument);

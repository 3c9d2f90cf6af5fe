/* Replays what has just been read, and checks the result against the reading. */
#pragma once

#include "reading.h"

/* The number picks the options that differ from the trace's own. */
void replaying_check(const struct reading *reading, size_t choice);

/* This process's periods: see periods.h. Under the books' lock. */
#pragma once

#include "core/periods.h"

extern struct periods statistics_periods;

/* With what the pools have cached and parked. */
struct counters statistics_for_life(void);
struct counters statistics_since_reset(void);

/* As in periods.h, and traced. */
bool statistics_begin_scope(const char *name);
bool statistics_end_scope(const char *name);

/* This one needs no lock. */
bool statistics_have_scopes(void);

/*
 * Other processes on the same GPU may hold the missing memory only as cache, and will release it
 * when it decays. Call without the books' lock, which guards what is remembered here.
 */
#pragma once

#include "core/pressure.h"

/* Sleeps a little and returns true while it is worth trying the call again. */
bool neighbours_await(struct pressure *pressure);

/* Patterns in which only '*' is special, since brackets are common in C++ names. */
#pragma once

#include "base/tree.h"

/* Whether the pattern matches the whole subject. It never goes back in either. */
bool wildcard_matches(const char *pattern, const char *subject);

/* The same for any of a list, which may be null. */
bool wildcard_any(const json_t *patterns, const char *subject);

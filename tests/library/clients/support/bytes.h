/* Large stretches of host memory with known contents. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Pageable, zeroed, and at the start of a page. */
char *bytes_map(size_t size);

/* The contents depend on the seed and on the offset, so a misplaced part shows. */
void bytes_fill(char *bytes, size_t size, unsigned seed);
void bytes_check(const char *bytes, size_t size, unsigned seed);

/* How many of this process's threads have that name. */
unsigned threads_named(const char *name);

/* Turns an address in a file into functions and lines, by libdw. */
#pragma once

#include "base/tree.h"

/*
 * A list of frames, inlined ones first. Each has "module" and "offset", and where the file tells
 * them "function", "symbol" (if that is mangled), "file" and "line". It is shared; do not change
 * it.
 */
json_t *symbols_frames(const char *module_path, uint64_t offset);

/* One frame with "module" and "offset" alone. It is shared too. */
json_t *symbols_bare_frame(const char *module_path, uint64_t offset);

/* In hexadecimal; empty if the file has none, and null if it cannot be read. */
const char *symbols_build_id(const char *module_path);

/*
 * The file under the recorder, and the window of it that is mapped. A store to a mapping cannot
 * fail, only raise SIGBUS; so every byte is written once by a call that can, and no file is ever
 * truncated that another process may have mapped.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct trace_file {
    uint8_t *at, *end; /* what is left of the window, all zero; the writer moves `at` */

    uint8_t *window;
    uint64_t offset; /* of the window */
    const char *path;
    int descriptor;
    struct stat status;
};

/* These two log why they fail. The path must last. */
bool trace_file_open(struct trace_file *file, const char *path);

/* Leaves room for the longest record and more, or the window as it was. */
bool trace_file_advance(struct trace_file *file);

/* Cuts the file off at `at`. */
void trace_file_close(struct trace_file *file);

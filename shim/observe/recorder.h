/*
 * Writes the trace file through a shared mapping, so that a record is the kernel's as soon as it is
 * made. The caller does the locking. Nothing here changes errno or is a cancellation point.
 */
#pragma once

#include "observe/trace_format.h"

#include <stddef.h>

/* Until the file is closed, or cannot grow. A forked child must clear it. */
extern bool recorder_is_on;

/* Logs why, if it fails. */
void recorder_open(const char *path);
void recorder_close(void);

/* The caller's thread id. */
uint64_t recorder_thread(void);

/* The next records bear this moment's time, which is returned. */
uint64_t recorder_tick(void);

/* As many fields as the tag has. Both do nothing unless it is on. */
void recorder_write(enum trace_tag tag, const uint64_t *fields);
void recorder_write_text(enum trace_tag tag, uint64_t field, const char *text);

/* Changes the last record's tag; false unless that is this thread's, and has the tag `from`. */
bool recorder_amend(enum trace_tag from, enum trace_tag to);

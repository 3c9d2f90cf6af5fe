/* The cells of an RMM log. Each function returns what is wrong with the cell, or null. */
#pragma once

#include "observe/clock.h"

enum rmm_action { RMM_ALLOCATE, RMM_FREE, RMM_FAILURE };

/* RMM writes the time of day. Excel saves that without its hours, and scripts make it seconds. */
enum rmm_time_form { RMM_TIME_OF_DAY, RMM_TIME_OF_HOUR, RMM_TIME_IN_SECONDS };

struct rmm_time {
    enum rmm_time_form form;
    uint64_t nanoseconds;
};

const char *rmm_parse_action(const char *cell, enum rmm_action *action);

/* "4096", "4096.0", "4 096", "1,048,576", "4.096E+03"; but not "4,096" or "4.1E+03". */
const char *rmm_parse_number(const char *cell, uint64_t *number);

/* A pointer, a stream or a thread: "0x7f00", "(nil)", or a number. */
const char *rmm_parse_handle(const char *cell, uint64_t *handle);

const char *rmm_parse_time(const char *cell, struct rmm_time *time);

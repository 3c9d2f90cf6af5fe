/* What a sleep has moved, what it has left on the device and why, and the words for that. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum staying {
    STAYS_EXPORTED,
    STAYS_STREAM_ORDERED,
    STAYS_ARRAY,
    STAYS_MANAGED,
    STAYS_OTHER,
    STAYINGS
};

struct sleep_report {
    const char *obstacle; /* why the process stays awake, in words that last; null if it sleeps */
    uint64_t moved, staying[STAYINGS];
};

/* Without the state's lock, and with the registry closed: for a process that is asleep. */
struct sleep_report report_take(void);

uint64_t report_staying(const struct sleep_report *report);

void report_describe(const struct sleep_report *report, char *text, size_t size);

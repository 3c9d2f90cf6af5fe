/* A full-screen view on the terminal, which is put back as it was however the command ends. */
#pragma once

#include "top/table.h"

/* Whether standard output is a terminal that can redraw. */
bool screen_is_available(void);

/* The terminal's size, or no limit if standard output is none. */
struct room screen_room(void);

void screen_open(void);

/* The lines must fit. */
void screen_show(const char *lines);

/* Returns after this time, or sooner if the view needs drawing; false if the user has quit. */
bool screen_wait(uint64_t nanoseconds);

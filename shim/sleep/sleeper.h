/* The thread that puts an idle process to sleep, and that answers cupool sleep and cupool wake. */
#pragma once

void sleeper_start(void);

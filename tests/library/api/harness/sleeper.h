/* What the scenarios of sleeping, waking and spilling share. */
#pragma once

#include "blocks.h"
#include "support/marked.h"

/* One of each way to lie in a slab, a block of the C API's, and a range that the program maps. */
enum belonging { TINY, MIDDLING, ODD, WHOLE_REGIONS, OF_THE_API, MAPPED, BELONGINGS };

/* With the page of gpu_open(), which TINY shares. */
#define BELONGINGS_ROOM (56 * MIB)

extern struct marked belongings[BELONGINGS];

void belongings_make(void);
/* These pass over those whose address is zero. */
void belongings_check(void);
void belongings_free(void);

/* Its answers are checked without those that a block from cuMemAlloc must give. */
void check_mapped_answers(const struct marked *range);
void unmap_and_free(struct marked *range);

cupool_sleep_report fall_asleep(void);
bool is_asleep(void);
/* The obstacle must have those words in it. */
void check_stays_awake(const char *because);

/* Takes all of the device but `room` behind cupool's back, as another process would. */
void crowd_in(size_t room);
void crowd_out(void);

/*
 * Managed memory takes device memory when it is touched, with no call that could fail and be tried
 * again. On a full device the kernel faults instead. So a device that has too little free for the
 * live managed memory caches nothing.
 */
#pragma once

#include <stdbool.h>

/* Whether memory has been taken since the last review that could change its result. Under the lock.
 */
bool managed_needs_review(void);

/*
 * Sets the devices' caps. With `may_wait`, it also releases the empty slabs of a device that is
 * all but full. Call this and the next without the books' lock.
 */
void managed_review(bool may_wait);

/* The program has a __managed__ variable, which has no record. */
void managed_note_variable(void);

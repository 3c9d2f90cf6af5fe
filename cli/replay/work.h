/* When the work behind a parked block is done. Frees are counted, and stand in for the time. */
#pragma once

#include "replay/machine.h"

/* Parks the block behind the stream's work so far; stream zero is the whole context. */
void work_park(struct model_store *store, struct block *block, uint64_t stream);

/* The same, where the stream may have it again at once. */
void work_stash(struct model_store *store, struct block *block, uint64_t handle);

/* pool_reuse() for work on that stream. */
struct block *work_reuse_for(struct model_store *store, uint64_t handle, uint64_t size);

void work_note_done(struct machine *machine, uint64_t handle, uint64_t frees);

/* After the context's pools have been abandoned. */
void work_forget(struct model_context *context);

/* For the pools' back end. */
bool work_has_completed(void *store, void *point, bool wait);
void work_mark(void *store, struct stash *stash);
void work_drop_point(void *store, void *point);
void work_stash_closed(void *store, struct stash *stash);

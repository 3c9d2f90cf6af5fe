/*
 * What is particular to pooling managed memory. Reuse saves the page faults that bring a block to
 * the device, and costs clearing it there. That pays only for blocks that end their life on the
 * device, which nothing shows but a real free. So some frees are *measured*, and each that gives
 * device memory back vouches for a few new slabs of about that size.
 * Under the state's lock, except where noted.
 */
#pragma once

#include "state/context.h"

/* Without the lock. */
enum backing_id managed_backing_for(uint64_t size, unsigned flags);

/* For a block that the driver is to free. The second is told what its device had free around that.
 */
bool managed_is_worth_measuring(const struct record *record);
uint64_t managed_room_unlocking(const struct context *context);
void managed_learn(uint64_t size, uint64_t room_before, uint64_t room_after);

/* The two steps around the wait in a pooled block's free. If one is false, the driver frees it. */
bool managed_may_stay_unlocking(const struct record *record);
bool managed_clear_and_park_unlocking(const struct record *record);

/* The rest without the lock. Something has been done to blocks that cannot be told, so none stays.
 */
void managed_stop_reuse(void);

/* The block there, if any, has had advice or been attached. Gives its size if it is pooled. */
uint64_t managed_mark(uint64_t address);

void managed_on_prefetch(uint64_t address, uint64_t size);

/* Corrects the driver's answer where it is about an earlier block at that address. */
void managed_correct(uint64_t address, uint64_t size, CUmem_range_attribute attribute, void *value);

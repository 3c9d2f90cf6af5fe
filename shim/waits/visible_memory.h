/*
 * Pinned and registered memory, through which the host sees the GPU's progress with no call:
 * whether some bytes hold an address of it, and whether kernels can reach it without being handed
 * one. Under the state's lock, except where noted.
 */
#pragma once

#include "state/table.h"

/* Call before the program has the address. */
void visible_add(const struct record *record);

/* Without the lock: false only if no such memory is live. */
bool visible_may_be_live(void);

bool visible_is_live(void);

/* Whether the bytes hold an address in such memory, or just beside it as an end pointer is. */
bool visible_among(const void *bytes, size_t size);

/* Whether work may reach it unwatched: by pointers kept on the device, or by unknown calls. */
bool visible_is_reachable(void);

/* Without the lock, as are the rest. The program has asked for the block's device address. */
void visible_on_mapped(uint64_t address);

/* The bytes have gone to the device, where any kernel may find the addresses among them. */
void visible_on_stored(const void *bytes, size_t size);

/* The same for a copy, whose source may turn out to be device memory. */
void visible_on_upload(uint64_t source, size_t size);

/* Whether one of these addresses, of which zero is none, may be of host memory. */
bool visible_any_pageable(const void *addresses, size_t size);

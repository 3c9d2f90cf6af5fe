/*
 * What the gate and the debugging aids add to an allocation and a free: the call site, the ledger,
 * misuse, guard bytes and the failure on request. All of it lies behind `books.audits`. Call
 * without the books' lock, except where noted.
 */
#pragma once

#include "core/memory.h"

struct site;

/* Sets the books' flags from the options. */
void audit_start(void);

/* memory_alloc() with all that is added. */
CUresult audit_alloc(const struct request *request);

/* Its two halves, for memory that is made elsewhere. False if this allocation is to fail. */
bool audit_admit(enum kind kind, uint64_t size, struct site **site);
void audit_enter(enum kind kind, uint64_t address, struct site *site, uint32_t guard);

/* Before a free, which may name the block's size. */
void audit_free(enum kind kind, uint64_t address, uint64_t size);

/* After that free, if it may have failed. With the lock, and whether or not `books.audits`. */
void audit_refusal(enum kind kind, uint64_t address, CUresult result);

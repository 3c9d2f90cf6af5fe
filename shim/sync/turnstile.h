/*
 * The driver lets no other thread submit work to a context during a pageable copy, so the copy is
 * one piece of work on its stream. A staged copy is many. The *turnstile* keeps other threads'
 * submissions out from between them. Nothing here takes a lock; call without the state's.
 */
#pragma once

#include "driver/driver.h"

/* Zero while it is open. */
extern _Atomic uint64_t turnstile_shut_until;

/* For a submission that has found it shut: whether it must wait, and the wait. */
bool turnstile_stops_me(void);
void turnstile_await(void);

/* For the current context. False if another thread has it. Calls that have passed are not awaited.
 */
bool turnstile_shut(void);

bool turnstile_is_awaited(void);
void turnstile_open(void);

/* Leaves time for this thread's next call to reach the driver first. */
void turnstile_open_soon(void);

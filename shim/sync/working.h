/*
 * Which contexts may have work. A fence holds back only its own context, so frees wait while two
 * do. A context is *idle* until it is given work, or something by which work could reach it while
 * another is current: memory, a stream or a capture. Then it is *working* until it ends.
 */
#pragma once

#include "state/context.h"

/* Pays what is owed, if the context was idle: its work would not wait. Takes null. */
void working_join_unlocking(struct context *context);

/* The same for the current context, without the lock. */
void working_join_current(void);

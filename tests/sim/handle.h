/*
 * The objects behind the driver's opaque handles. An ended object's address is the next one handed
 * out for its type, and until then any use of it is fatal, as it may be on the real driver.
 */
#pragma once

#include "base.h"

struct context;

/* The first member of every object. */
struct handle {
    struct handle_type *type;
    struct context *context; /* the object ends with it; may be null */
    struct handle *next;
    bool alive;
};

struct handle_type {
    const char *name;
    size_t size;
    void (*clean_up)(void *object); /* may be null */
};

/* A zeroed object. */
void *handle_new(struct handle_type *type, struct context *context);
void handle_end(void *object);
void handle_end_all_of(const struct context *context);
/* INVALID_HANDLE for null; fatal for an object that has ended or is of another type. */
CUresult handle_check(const struct handle_type *type, const void *object);
/* Checks, then ends. */
CUresult handle_destroy(const struct handle_type *type, void *object);
/* Walks the live objects of a type, starting from null. */
void *handle_next(const struct handle_type *type, const void *previous);

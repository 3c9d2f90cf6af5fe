/* A circular list whose links live inside their owners. The head is a link with no owner. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct link {
    struct link *previous, *next;
};

#define OWNER_OF(pointer, type, member) ((type *)((char *)(pointer) - (offsetof(type, member))))

static inline void list_init(struct link *head)
{
    head->previous = head->next = head;
}

static inline bool list_is_empty(const struct link *head)
{
    return head->next == head;
}

static inline void list_insert_before(struct link *place, struct link *link)
{
    link->previous = place->previous;
    link->next = place;
    place->previous->next = link;
    place->previous = link;
}

static inline void list_append(struct link *head, struct link *link)
{
    list_insert_before(head, link);
}

static inline void list_prepend(struct link *head, struct link *link)
{
    list_insert_before(head->next, link);
}

/* Leaves the link as an empty list, so that list_is_empty() tells whether it is on one. */
static inline void list_remove(struct link *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    list_init(link);
}

/*
 * With CUPOOL_SLEEP or CUPOOL_SPILL, device memory is *movable*: it is mapped memory whose handle
 * is cupool's own, so that the driver's memory behind it can be replaced. A *view* is one mapping
 * of it. Nothing above this folder needs to know where such memory is at the moment.
 *
 * Call without the state's lock and, except where noted, between registry_open() and its close.
 */
#pragma once

#include "state/context.h"

enum whereabouts { ON_DEVICE, SPILLED, ASLEEP, WHEREABOUTS };

struct movable {
    struct range by_handle;            /* its base is the handle that the user has */
    CUmemGenericAllocationHandle real; /* the driver's; zero while there is no memory */
    CUmemAllocationProp properties;
    uint64_t size;
    struct device *device;
    unsigned references; /* the user's to the handle */
    struct link link, views;
    enum whereabouts whereabouts;
    bool is_fixed;     /* something outside knows the driver's memory, which must stay */
    uint64_t saved_at; /* while it is asleep: where in sleep/store.h its bytes are */
};

/* What the driver said to one pointer attribute. A width of zero stands for a refusal. */
struct kept_answer {
    uint64_t value;
    uint8_t width;
    bool is_refused_alone; /* by cuPointerGetAttribute, which is the stricter call */
};

enum { KEPT_ANSWERS = 22 };

struct view {
    struct range range;
    struct movable *memory;
    struct link link;
    uint64_t offset;
    uint64_t readers, writers; /* a bit for each device */
    bool is_attached;          /* the driver has this mapping */
    struct kept_answer answers[KEPT_ANSWERS];
};

extern struct link registry_all;

#define FOR_EACH_MOVABLE(name)                                                                     \
    for (struct movable * (name) = OWNER_OF(registry_all.next, struct movable, link);              \
         &(name)->link != &registry_all;                                                           \
         (name) = OWNER_OF((name)->link.next, struct movable, link))

#define FOR_EACH_VIEW(name, memory)                                                                \
    for (struct view * (name) = OWNER_OF((memory)->views.next, struct view, link);                 \
         &(name)->link != &(memory)->views;                                                        \
         (name) = OWNER_OF((name)->link.next, struct view, link))

/* They take MUTEX_MOVABLE. Closing brings the counters and the devices' accounts up to date. */
void registry_open(void);
void registry_close(void);

/*
 * These three need nothing opened. From the first on, no memory moves and no new memory is movable.
 * `cause` is for the user, and must last.
 */
void registry_stop(const char *cause);
const char *registry_obstacle(void);
bool registry_takes(const struct device *device);

/* The handles have this bit, which no address and no handle of the driver's has. */
static inline bool handle_is_movable(CUmemGenericAllocationHandle handle)
{
    return state.moves_memory && handle >> 62 == 1;
}

/* Gives it a handle, with one reference. */
void registry_add(struct movable *memory);

/* Ends it, if it has neither references nor views. */
void registry_end_if_unused(struct movable *memory);

void registry_set(struct movable *memory, enum whereabouts whereabouts);
struct movable *registry_find(CUmemGenericAllocationHandle handle);

void registry_add_view(struct view *view);
void registry_end_view(struct view *view); /* and perhaps its memory */

/* Some view that overlaps the range, or null. */
struct view *registry_find_view(uint64_t address, uint64_t size);

/* The lowest one that overlaps [address, end). */
struct view *registry_first_view(uint64_t address, uint64_t end);

#define FOR_EACH_VIEW_IN(name, address, bytes)                                                     \
    for (struct view * (name) = registry_first_view(address, (address) + (bytes)); name;           \
         (name) =                                                                                  \
             registry_first_view((name)->range.base + (name)->range.size, (address) + (bytes)))

/* On all devices for null. */
uint64_t registry_bytes(const struct device *device, enum whereabouts whereabouts);

/* What CUPOOL_SPILL still allows. */
uint64_t registry_room_to_spill(void);

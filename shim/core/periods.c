#include "core/periods.h"

#include "pool/sizes.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

/* One time that a scope is open. */
struct visit {
    struct link link;
    struct scope *scope;
    uint64_t live_at_begin, allocs_counted;
};

static struct visit *visit_at(struct link *link)
{
    return OWNER_OF(link, struct visit, link);
}

static void raise_peaks(struct peaks *peaks, const struct counters *recent)
{
    peaks->live = larger(peaks->live, recent->total.peak_live_bytes);
    peaks->reserved = larger(peaks->reserved, recent->peak_reserved_bytes);
    for (int kind = 0; kind < KINDS; kind++)
        peaks->kinds[kind] = larger(peaks->kinds[kind], recent->kinds[kind].peak_live_bytes);
}

static void raise_scope(struct visit *visit, const struct usage *recent)
{
    struct scope *scope = visit->scope;
    scope->peak_live_bytes = larger(scope->peak_live_bytes, recent->peak_live_bytes);
    if (recent->peak_live_bytes > visit->live_at_begin)
        scope->peak_growth_bytes =
            larger(scope->peak_growth_bytes, recent->peak_live_bytes - visit->live_at_begin);
    scope->allocs += recent->allocs - visit->allocs_counted;
    visit->allocs_counted = recent->allocs;
}

static void fold(struct periods *periods)
{
    struct counters *recent = periods->recent;
    raise_peaks(&periods->for_life, recent);
    raise_peaks(&periods->since_reset, recent);
    for (struct link *link = periods->visits.next; link != &periods->visits; link = link->next)
        raise_scope(visit_at(link), &recent->total);

    recent->total.peak_live_bytes = recent->total.live_bytes;
    recent->peak_reserved_bytes = recent->reserved_bytes;
    for (int kind = 0; kind < KINDS; kind++)
        recent->kinds[kind].peak_live_bytes = recent->kinds[kind].live_bytes;
}

struct counters periods_counters(struct periods *periods, const struct peaks *peaks)
{
    fold(periods);
    struct counters counters = *periods->recent;
    counters.total.peak_live_bytes = peaks->live;
    counters.peak_reserved_bytes = peaks->reserved;
    for (int kind = 0; kind < KINDS; kind++)
        counters.kinds[kind].peak_live_bytes = peaks->kinds[kind];
    return counters;
}

void periods_reset_peaks(struct periods *periods)
{
    fold(periods);
    periods->since_reset = (struct peaks){0};
}

static int compare_names(const void *first, const void *second)
{
    return strcmp(first, second);
}

static struct scope *find(struct periods *periods, const char *name)
{
    char *const *found = tfind(name, &periods->scopes_by_name, compare_names);
    return found ? OWNER_OF(*found, struct scope, name) : NULL;
}

static struct scope *create(struct periods *periods, const char *name)
{
    size_t size = strlen(name) + 1;
    struct scope *scope = calloc(1, sizeof *scope + size);
    if (!scope ||
        !tsearch(memcpy(scope->name, name, size), &periods->scopes_by_name, compare_names)) {
        free(scope);
        return NULL;
    }
    *(periods->last_scope ? &periods->last_scope->next : &periods->first_scope) = scope;
    return periods->last_scope = scope;
}

bool periods_begin_scope(struct periods *periods, const char *name)
{
    struct visit *visit = malloc(sizeof *visit);
    struct scope *scope = find(periods, name);
    if (!visit || (!scope && !(scope = create(periods, name)))) {
        free(visit);
        return false;
    }
    fold(periods);
    const struct usage *total = &periods->recent->total;
    *visit = (struct visit){
        .scope = scope, .live_at_begin = total->live_bytes, .allocs_counted = total->allocs};
    list_prepend(&periods->visits, &visit->link);
    scope->count++;
    return true;
}

bool periods_end_scope(struct periods *periods, const char *name)
{
    struct scope *scope = find(periods, name);
    struct link *link = periods->visits.next;
    while (link != &periods->visits && visit_at(link)->scope != scope)
        link = link->next;
    if (!scope || link == &periods->visits)
        return false;
    fold(periods);
    uint64_t live = periods->recent->total.live_bytes, before = visit_at(link)->live_at_begin;
    scope->left_bytes = larger(scope->left_bytes, live - smaller(live, before));
    list_remove(link);
    free(visit_at(link));
    return true;
}

void periods_each_open_scope(struct periods *periods,
                             void (*visit)(struct scope *scope, void *argument), void *argument)
{
    for (struct link *link = periods->visits.previous; link != &periods->visits;
         link = link->previous)
        visit(visit_at(link)->scope, argument);
}

const struct scope *periods_find_scope(struct periods *periods, const char *name)
{
    fold(periods);
    return find(periods, name);
}

const struct scope *periods_scopes(struct periods *periods)
{
    fold(periods);
    return periods->first_scope;
}

static void free_scope(void *name)
{
    free(OWNER_OF(name, struct scope, name));
}

void periods_end(struct periods *periods)
{
    while (!list_is_empty(&periods->visits))
        free(visit_at(list_pop(&periods->visits)));
    tdestroy(periods->scopes_by_name, free_scope);
}

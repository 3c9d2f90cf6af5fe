#include "spending/views.h"

#include "spending/advice.h"

#include <inttypes.h>

static const char *const titles[SPENT_KINDS] = {
    [SPENT_DEVICE_ALLOC] = "device allocations",
    [SPENT_DEVICE_FREE] = "device frees",
    [SPENT_ASYNC_ALLOC] = "stream-ordered allocations",
    [SPENT_ASYNC_FREE] = "stream-ordered frees",
    [SPENT_PINNED_ALLOC] = "pinned allocations",
    [SPENT_PINNED_FREE] = "pinned frees",
    [SPENT_REGISTER] = "registering host memory",
    [SPENT_UNREGISTER] = "unregistering host memory",
    [SPENT_MANAGED_ALLOC] = "managed allocations",
    [SPENT_MANAGED_FREE] = "managed frees",
    [SPENT_ARRAY_ALLOC] = "making arrays",
    [SPENT_ARRAY_FREE] = "destroying arrays",
    [SPENT_MAPPED_ALLOC] = "mapping ranges",
    [SPENT_MAPPED_FREE] = "unmapping ranges",
    [SPENT_FREE_WAIT] = "waits in frees",
    [SPENT_HMM_WAIT] = "waits in frees for HMM",
    [SPENT_PAGEABLE_UPLOAD] = "pageable uploads",
    [SPENT_PAGEABLE_DOWNLOAD] = "pageable downloads",
    [SPENT_OTHER_COPY] = "other copies and memsets",
    [SPENT_SYNC] = "synchronising",
    [SPENT_SETUP] = "contexts and code",
};

json_t *spending_as_json(const struct spending *spending, bool for_people)
{
    if (!spending_is_known(spending))
        return json_null();
    struct advice advice = advice_on(spending);
    json_t *time = json_pack("{ss ss s{}}", "cause", advice.cause, "advice", advice.text, "calls");
    set_number(time, "elapsed_ns", spending->times.elapsed_ns);
    for (int kind = 0; kind < SPENT_KINDS; kind++) {
        struct time_spent spent = spending->times.calls[kind];
        if (for_people && !spent.count)
            continue;
        json_t *calls = object_at(object_at(time, "calls"), spent_names[kind]);
        set_number(calls, "count", spent.count);
        set_number(calls, "ns", spent.ns);
        set_number(calls, "bytes", spent.bytes);
        if (for_people)
            set_text(calls, "title", titles[kind]);
    }
    return time;
}

struct row {
    enum spent kind;
    struct time_spent spent;
};

static int by_falling_time(const void *first, const void *second)
{
    const struct row *one = first, *other = second;
    int order = ORDER(other->spent.ns, one->spent.ns);
    return order ? order : ORDER(one->kind, other->kind);
}

void spending_print(FILE *to, int indent, const struct spending *spending)
{
    LIST(struct row) rows = {0};
    for (enum spent kind = 0; kind < SPENT_KINDS; kind++)
        if (spending->times.calls[kind].count)
            *APPEND(rows) = (struct row){kind, spending->times.calls[kind]};
    SORT(rows, by_falling_time);
    FOR_EACH (row, rows)
        fprintf(to, "%*s%-26s %9s %5.1f%%  %s%s\n", indent, "", titles[row->kind],
                text_of_time(row->spent.ns), spending_share(spending, row->spent.ns),
                text_of_count(row->spent.count, "call"),
                row->spent.bytes ? text(", %s", text_of_size(row->spent.bytes)) : "");
    free(rows.at);
}

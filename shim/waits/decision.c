#include "waits/decision.h"

/* With one of these, the wait is made even if we know of nothing to wait for. */
static enum wait_reason standing_reason(const struct free_facts *facts)
{
    if (facts->is_capturing) /* only the driver knows what a free does to a capture */
        return WAIT_CAPTURE;
    if (facts->mode == FREE_WAIT)
        return WAIT_MODE;
    if (facts->is_driver_too_old)
        return WAIT_OLD_DRIVER;
    if (facts->mode == FREE_DEFER) /* more is parked than may be cached */
        return WAIT_TRIM;
    if (facts->fills) /* the next owner's fill would wait in its place */
        return WAIT_FILL;
    if (facts->forbidden_by != WAIT_NONE)
        return facts->forbidden_by;
    if (facts->has_onlookers)
        return WAIT_SHARED;
    if (facts->may_have_faulted)
        return WAIT_FAULT;
    if (facts->is_exiting)
        return WAIT_EXITING;
    return WAIT_NONE;
}

/* With one of these, the host could tell a fence from a wait. */
static enum wait_reason visible_reason(const struct free_facts *facts)
{
    if (facts->has_managed_memory)
        return WAIT_MANAGED;
    if (facts->is_host_memory_at_stake)
        return WAIT_HOST_MEMORY;
    if (facts->is_last_block)
        return WAIT_LAST_BLOCK;
    return facts->visible_work;
}

struct decision decide_free(const struct free_facts *facts)
{
    const struct decision quiet = {true, WAIT_NONE};
    enum wait_reason reason = standing_reason(facts);
    if (reason != WAIT_NONE)
        return (struct decision){.reason = reason};
    reason = visible_reason(facts);
    if (reason != WAIT_NONE)
        return facts->is_quiet_since_wait ? quiet : (struct decision){.reason = reason};
    return facts->is_quiet_since_fence ? quiet : (struct decision){.reason = facts->fence_cost};
}

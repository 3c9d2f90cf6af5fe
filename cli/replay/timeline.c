#include "replay/timeline.h"

#include "replay/replay.h"
#include "replay/settings.h"

static void pass_through(struct replay *replay, struct event *event)
{
    const struct machine *machine = &replay->machine;
    if (event->type == EVENT_ALLOC)
        replay_take(replay, event);
    else
        replay_pass_time(replay, event->time);

    struct event told = *event;
    struct placement placement = event->type == EVENT_FAILURE
                                     ? (struct placement){0}
                                     : replay->placements[event->block.slot];
    if (placement.block) {
        told.block.address = placement.block->address;
        told.block.in_slab = true;
    }
    if (placement.has_failed)
        told.type = EVENT_FAILURE;
    if (!placement.has_failed || event->type == EVENT_ALLOC)
        machine->on_slab(&told, machine->argument);

    /* A block leaves before its slab does. */
    if (event->type != EVENT_ALLOC)
        replay_take(replay, event);
}

void timeline_each(struct trace *trace, void (*take)(const struct event *event, void *argument),
                   void *argument)
{
    struct event event = {0};
    if (!trace->is_log) {
        while (trace_next(trace, &event))
            take(&event, argument);
        return;
    }
    struct options options;
    json_decref(settings_in_force(&options, trace, NULL));
    struct replay *replay = replay_begin(trace, &options, 0);
    replay->machine.on_slab = take;
    replay->machine.argument = argument;
    while (trace_next(trace, &event))
        pass_through(replay, &event);
    replay_end(replay);
}

#include "copy/pump.h"

#include "base/clock.h"
#include "base/sizes.h"
#include "copy/crew.h"
#include "copy/relay.h"

/* In pieces. A transfer has a fixed cost, so a short one is sent only if the link would be idle. */
enum { GOOD_TRANSFER = 4, LONGEST_TRANSFER = 8 };
enum { MOST_TRANSFERS = 8 };

#define LONGEST_POLL (200 * MICROSECOND)

struct transfer {
    CUevent event;
    uint64_t end;
};

struct pump {
    struct relay relay;
    const struct copy *copy;
    uint64_t pieces;
    uint64_t moved, sent, landed; /* each from the start, with no gap */
    struct transfer transfers[MOST_TRANSFERS];
    unsigned begun, ended; /* transfers */
    bool is_in_doubt;
    uint64_t own_pieces, own_time;
};

static uint64_t arrived(const struct pump *pump)
{
    return pump->copy->is_upload ? pump->landed : pump->moved;
}

static void fail(struct pump *pump)
{
    pump->is_in_doubt = true;
    pump->relay.is_stopped = true;
}

/* A download begins with short transfers, so that the crew soon has something to move. */
static uint64_t pieces_to_send(const struct pump *pump)
{
    bool is_upload = pump->copy->is_upload;
    uint64_t end = smaller(pump->moved + (is_upload ? 0 : RELAY_SLOTS), pump->pieces);
    uint64_t ready = end - pump->sent;
    unsigned under_way = pump->begun - pump->ended;
    if (under_way == MOST_TRANSFERS || (under_way && ready < GOOD_TRANSFER && end < pump->pieces))
        return 0;
    ready = smaller(ready, RELAY_SLOTS - pump->sent % RELAY_SLOTS);
    return smaller(ready, is_upload ? LONGEST_TRANSFER : smaller(pump->sent + 1, LONGEST_TRANSFER));
}

static CUresult submit(const struct pump *pump, struct transfer *transfer)
{
    const struct copy *copy = pump->copy;
    uint64_t start = relay_bytes(&pump->relay, pump->sent);
    uint64_t size = relay_bytes(&pump->relay, transfer->end) - start;
    char *slot = relay_slot(&pump->relay, pump->sent);
    CUresult result =
        copy->is_upload
            ? DRIVER(cuMemcpyHtoDAsync_v2)(copy->device + start, slot, size, copy->stream)
            : DRIVER(cuMemcpyDtoHAsync_v2)(slot, copy->device + start, size, copy->stream);
    return result ? result : DRIVER(cuEventRecord)(transfer->event, copy->stream);
}

static bool send_next(struct pump *pump)
{
    uint64_t count = pieces_to_send(pump);
    if (!count)
        return false;
    struct transfer *transfer = &pump->transfers[pump->begun % MOST_TRANSFERS];
    transfer->end = pump->sent + count;
    if (submit(pump, transfer)) {
        fail(pump);
        return false;
    }
    pump->sent = transfer->end;
    pump->begun++;
    return true;
}

/* `ask` is cuEventQuery or cuEventSynchronize. */
static bool land_oldest(struct pump *pump, CUresult (*ask)(CUevent event))
{
    if (pump->ended == pump->begun)
        return false;
    const struct transfer *transfer = &pump->transfers[pump->ended % MOST_TRANSFERS];
    CUresult result = ask(transfer->event);
    if (result && result != CUDA_ERROR_NOT_READY)
        fail(pump);
    if (result)
        return false;
    pump->landed = transfer->end;
    pump->ended++;
    pump->relay.allowed = pump->landed + (pump->copy->is_upload ? RELAY_SLOTS : 0);
    return true;
}

static bool move_own_piece(struct pump *pump)
{
    uint64_t began = clock_now();
    if (!relay_move_one(&pump->relay))
        return false;
    pump->own_pieces++;
    pump->own_time += clock_now() - began;
    return true;
}

static void turn(struct pump *pump)
{
    for (uint64_t since = clock_now(); !pump->relay.is_stopped;) {
        pump->moved = relay_count_moved(&pump->relay, pump->moved);
        if (arrived(pump) == pump->pieces)
            return;
        if (!send_next(pump) && !land_oldest(pump, DRIVER(cuEventQuery)) && !move_own_piece(pump)) {
            uint64_t waited = clock_now() - since;
            if (waited < LONGEST_POLL || pump->ended == pump->begun) {
                crew_pause(waited);
                continue;
            }
            land_oldest(pump, DRIVER(cuEventSynchronize));
        }
        since = clock_now();
    }
}

static void run(struct pump *pump, const struct pump_order *order)
{
    if (!crew_begin(relay_help, &pump->relay, order->threads, order->linger))
        return;
    turn(pump);
    pump->relay.is_stopped = true;
    crew_end();
    while (land_oldest(pump, DRIVER(cuEventSynchronize)))
        ;
    pump->moved = relay_count_moved(&pump->relay, pump->moved);
}

/* The events are made anew each time, since they must be of the current context, green or not. */
struct pump_outcome pump_run(const struct pump_order *order)
{
    const struct copy *copy = &order->copy;
    struct pump pump = {.relay = {copy->host, order->ring, copy->size, copy->is_upload,
                                  order->is_guarded, .allowed = copy->is_upload ? RELAY_SLOTS : 0},
                        .copy = copy};
    pump.pieces = relay_pieces(&pump.relay);
    uint64_t began = clock_now();
    unsigned events = 0;
    while (events < MOST_TRANSFERS &&
           !DRIVER(cuEventCreate)(&pump.transfers[events].event, CU_EVENT_DISABLE_TIMING))
        events++;
    if (events == MOST_TRANSFERS)
        run(&pump, order);
    while (events)
        DRIVER(cuEventDestroy_v2)(pump.transfers[--events].event);

    uint64_t took = clock_now() - began, bytes = relay_bytes(&pump.relay, arrived(&pump));
    bool was_slow = took * pump.own_pieces > pump.own_time * pump.pieces;
    return (struct pump_outcome){bytes, was_slow || bytes < copy->size, pump.is_in_doubt};
}

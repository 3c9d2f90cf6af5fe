#include "copy/relay.h"

#include "base/clock.h"
#include "copy/crew.h"

#include <signal.h>
#include <string.h>
#include <sys/uio.h>

static bool is_handled(int signal)
{
    struct sigaction action;
    return sigaction(signal, NULL, &action) || action.sa_handler != SIG_DFL;
}

bool relay_needs_guard(void)
{
    return is_handled(SIGSEGV) || is_handled(SIGBUS);
}

/* Linux makes the copy, as if the ring were another process's. That is slower than memcpy(). */
static bool move_guarded(const struct relay *relay, struct iovec host, struct iovec slot)
{
    return syscall(relay->is_upload ? SYS_process_vm_writev : SYS_process_vm_readv, getpid(), &host,
                   1UL, &slot, 1UL, 0UL) == (long)host.iov_len;
}

static bool move(const struct relay *relay, uint64_t piece)
{
    uint64_t start = relay_bytes(relay, piece), size = relay_bytes(relay, piece + 1) - start;
    char *host = relay->host + start, *slot = relay_slot(relay, piece);
    if (relay->is_guarded)
        return move_guarded(relay, (struct iovec){host, size}, (struct iovec){slot, size});
    if (relay->is_upload)
        memcpy(slot, host, size);
    else
        memcpy(host, slot, size);
    return true;
}

static bool has_more(const struct relay *relay)
{
    return !relay->is_stopped && relay->claimed < relay_pieces(relay);
}

bool relay_move_one(struct relay *relay)
{
    uint64_t piece = relay->claimed;
    do {
        if (piece >= relay->allowed || piece >= relay_pieces(relay) || relay->is_stopped)
            return false;
    } while (!atomic_compare_exchange_weak(&relay->claimed, &piece, piece + 1));
    if (move(relay, piece))
        relay->moved_through[piece % RELAY_SLOTS] = piece + 1;
    else
        relay->is_stopped = true;
    return true;
}

void relay_help(void *relay)
{
    for (uint64_t since = clock_now(); has_more(relay);) {
        if (relay_move_one(relay))
            since = clock_now();
        else
            crew_pause(clock_now() - since);
    }
}

uint64_t relay_count_moved(const struct relay *relay, uint64_t known)
{
    while (relay->moved_through[known % RELAY_SLOTS] == known + 1)
        known++;
    return known;
}

/*
 * A client program is a set of scenarios: `program NAME [NUMBER]` runs one, and `program` alone
 * lists them. A peer is the other process of a scenario.
 */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "check.h"

struct scenario {
    const char *name;
    void (*run)(void);
    bool is_peer;
};

#define REGISTER(name, is_peer)                                                                    \
    static void name(void);                                                                        \
    __attribute__((used, section("scenarios"))) static const struct scenario *listed_##name =      \
        &(const struct scenario){#name, name, is_peer};                                            \
    static void name(void)
#define SCENARIO(name) REGISTER(name, false)
#define PEER(name) REGISTER(name, true)

/* NUMBER, or 0. */
extern unsigned scenario_argument;

/* Replaces this process with a run of another scenario. */
_Noreturn void scenario_exec(const char *name);

struct peer {
    pid_t process;
    int channel;
};

enum preload { SAME_PRELOAD, NO_PRELOAD };

/* A peer's way back to the scenario that started it. */
#define STARTER ((struct peer){0, 0})

struct peer peer_start(const char *name, enum preload preload);
void peer_send(struct peer peer, const void *bytes, size_t size);
void peer_receive(struct peer peer, void *bytes, size_t size);
void peer_signal(struct peer peer);
void peer_await(struct peer peer);
/* Signals it, and awaits its signal. */
void peer_meet(struct peer peer);
/* Waits for it to exit, and checks that it passed. */
void peer_finish(struct peer peer);

#include "scenario.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

extern const struct scenario *__start_scenarios[], *__stop_scenarios[];

unsigned scenario_argument;
static char *program;

void scenario_exec(const char *name)
{
    check_failed(__FILE__, __LINE__, "execl", execl(program, program, name, NULL), 0);
}

static char **environment_for(enum preload preload)
{
    size_t count = 0, kept = 0;
    while (environ[count])
        count++;
    char **environment = calloc(count + 1, sizeof *environment);
    CHECK(environment);
    for (size_t i = 0; i < count; i++)
        if (preload == SAME_PRELOAD || strstr(environ[i], "LD_PRELOAD=") != environ[i])
            environment[kept++] = environ[i];
    return environment;
}

struct peer peer_start(const char *name, enum preload preload)
{
    int ends[2];
    OK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
    posix_spawn_file_actions_t actions;
    OK(posix_spawn_file_actions_init(&actions));
    OK(posix_spawn_file_actions_adddup2(&actions, ends[1], STARTER.channel));
    struct peer peer = {.channel = ends[0]};
    char **environment = environment_for(preload);
    OK(posix_spawn(&peer.process, program, &actions, NULL, (char *[]){program, (char *)name, NULL},
                   environment));
    free(environment);
    OK(posix_spawn_file_actions_destroy(&actions));
    OK(close(ends[1]));
    return peer;
}

void peer_send(struct peer peer, const void *bytes, size_t size)
{
    EQUAL(send(peer.channel, bytes, size, MSG_NOSIGNAL), size);
}

void peer_receive(struct peer peer, void *bytes, size_t size)
{
    EQUAL(recv(peer.channel, bytes, size, MSG_WAITALL), size);
}

void peer_signal(struct peer peer)
{
    peer_send(peer, "", 1);
}

void peer_await(struct peer peer)
{
    peer_receive(peer, &(char){0}, 1);
}

void peer_meet(struct peer peer)
{
    peer_signal(peer);
    peer_await(peer);
}

void peer_finish(struct peer peer)
{
    int status;
    EQUAL(waitpid(peer.process, &status, 0), peer.process);
    EQUAL(status, 0);
    OK(close(peer.channel));
}

int main(int count, char **arguments)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    program = arguments[0];
    scenario_argument = count > 2 ? (unsigned)strtoul(arguments[2], NULL, 10) : 0;
    for (const struct scenario **listed = __start_scenarios; listed < __stop_scenarios; listed++) {
        if (count == 1 && !(*listed)->is_peer)
            puts((*listed)->name);
        if (count > 1 && !strcmp((*listed)->name, arguments[1])) {
            (*listed)->run();
            return 0;
        }
    }
    if (count > 1)
        fprintf(stderr, "%s has no scenario \"%s\"; run it alone for the list\n", program,
                arguments[1]);
    return count > 1 ? 2 : 0;
}

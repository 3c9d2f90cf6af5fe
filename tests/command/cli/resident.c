/*
 * A program that stays, with 3 MiB live beside the block of gpu_open(). It does what each line of
 * its input says, and answers with a line.
 */
#include "support/gpu.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_bool churning;

static void allocate_and_free(size_t size)
{
    CUdeviceptr block;
    OK(cuMemAlloc(&block, size));
    OK(cuMemFree(block));
}

static void churn(void)
{
    for (; churning; sleep_ms(1))
        allocate_and_free(4096);
}

/* The child ends with the input. Without `handlers`, the library does not learn of it. */
static long leave_child(bool handlers)
{
    int started[2];
    OK(pipe(started));
    long child = handlers ? fork() : syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    OK(close(started[1]));
    /* Waits for a hang-up. A child that read the input would take its parent's lines. */
    struct pollfd awaited = {.fd = child ? started[0] : STDIN_FILENO};
    while (poll(&awaited, 1, -1) < 0)
        continue;
    if (!child)
        _exit(0);
    return child;
}

/* Puts an empty file of its own on every number that the library may have had. */
static void replace_descriptors(void)
{
    enum { MANY = 64 };
    for (int number = 3; number < MANY; number++)
        close(number);
    int file = open("data", O_RDWR | O_CREAT, 0600);
    for (int number = 3; number < MANY; number++)
        EQUAL(dup2(file, number), number);
}

static void serve(void)
{
    for (char line[64]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        long answer = 0;
        if (!strcmp(line, "cache\n")) {
            allocate_and_free(64 * MIB);
        } else if (!strcmp(line, "fail\n")) {
            answer = cuMemAlloc(&(CUdeviceptr){0}, 1000 * GIB);
        } else if (!strcmp(line, "spread\n")) {
            primary_context(2);
            OK(cuMemAlloc(&(CUdeviceptr){0}, 8 * MIB));
        } else if (!strcmp(line, "churn\n")) {
            churning = true;
            start_thread(churn);
        } else if (!strcmp(line, "rest\n")) {
            churning = false;
        } else if (!strcmp(line, "fork\n") || !strcmp(line, "clone\n")) {
            answer = leave_child(*line == 'f');
        } else if (!strcmp(line, "exec\n")) {
            execlp("sh", "sh", "-c", "echo 0; exec cat", NULL);
        } else if (!strcmp(line, "close\n")) {
            replace_descriptors();
        } else if (!strcmp(line, "secure?\n")) {
            answer = (long)getauxval(AT_SECURE);
        } else if (!strcmp(line, "leave\n")) {
            start_thread(serve);
            pthread_exit(NULL);
        } else {
            CHECK(!strcmp(line, "ready?\n"));
        }
        printf("%ld\n", answer);
    }
}

int main(void)
{
    CUdeviceptr kept;
    gpu_open();
    OK(cuMemAlloc(&kept, 3 * MIB));
    serve();
    return 0;
}

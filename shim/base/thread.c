#include "base/thread.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

static atomic_uint running;

static void *count_in(void *run)
{
    running++;
    void *result = ((void *(*)(void *))run)(NULL);
    running--;
    return result;
}

unsigned thread_count(void)
{
    return running;
}

bool thread_start(void *(*run)(void *unused))
{
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, NULL, count_in, (void *)run);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        errno = error;
    else
        pthread_detach(thread);
    return !error;
}

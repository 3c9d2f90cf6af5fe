#include "observe/log.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static enum log_level threshold = LOG_WARN;
static struct stat first_stderr;

/* By system call, because fstat() is a symbol only from glibc 2.33 on. */
static bool describe_stderr(struct stat *status)
{
    return syscall(SYS_fstat, STDERR_FILENO, status) == 0;
}

__attribute__((constructor)) static void remember_stderr(void)
{
    int saved = errno;
    describe_stderr(&first_stderr);
    errno = saved;
}

/* Once a program has closed standard error, descriptor 2 may be one of its data files. */
static bool stderr_is_ours(void)
{
    struct stat now = {0};
    return describe_stderr(&now) && now.st_dev == first_stderr.st_dev &&
           now.st_ino == first_stderr.st_ino;
}

void log_set_level(enum log_level level)
{
    threshold = level;
}

bool log_wants(enum log_level level)
{
    return level <= threshold;
}

bool log_write(int descriptor, const char *text, size_t length)
{
    sigset_t broken_pipe, before;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    sigprocmask(SIG_BLOCK, &broken_pipe, &before);

    int error = 0;
    while (length && !error) {
        ssize_t written = write(descriptor, text, length);
        if (written >= 0) {
            text += written;
            length -= (size_t)written;
        } else if (errno != EINTR) {
            error = errno;
        }
    }
    if (error == EPIPE)
        sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
    sigprocmask(SIG_SETMASK, &before, NULL);
    errno = error;
    return !error;
}

void log_line(enum log_level level, const char *format, ...)
{
    int saved = errno;
    if (log_wants(level) && stderr_is_ours()) {
        char line[1024] = "cupool: ";
        size_t length = sizeof "cupool: " - 1;
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(line + length, sizeof line - length, format, arguments);
        va_end(arguments);
        for (; line[length]; length++)
            if ((unsigned char)line[length] < ' ' || line[length] == '\x7f')
                line[length] = '?';
        line[length++] = '\n';
        log_write(STDERR_FILENO, line, length);
    }
    errno = saved;
}

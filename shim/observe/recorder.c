#include "observe/recorder.h"

#include "observe/ticker.h"
#include "observe/trace_file.h"

#include <errno.h>
#include <string.h>

/* A record that says why the trace has stopped always fits. */
enum { KEPT_FREE = TRACE_LONGEST_HEAD };

bool recorder_is_on;

static struct trace_file file;
static struct ticker ticker;
static uint64_t last_time, last_thread;
static uint8_t *last_tag; /* null once it has left the window */

static uint8_t *put_number(uint8_t *at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = (uint8_t)(number | 0x80);
    *at = (uint8_t)number;
    return at + 1;
}

uint64_t recorder_thread(void)
{
    static _Thread_local uint32_t id __attribute__((tls_model("initial-exec")));
    return id ? id : (id = (uint32_t)syscall(SYS_gettid));
}

static uint8_t *put_head(enum trace_tag tag, const uint64_t *fields)
{
    uint64_t thread = recorder_thread();
    uint8_t *at = put_number(file.at + 1, ticker.now - last_time);
    at = put_number(at, trace_step(last_thread, thread));
    for (unsigned i = 0, count = trace_field_counts[tag]; i < count; i++)
        at = put_number(at, fields[i]);
    last_time = ticker.now;
    last_thread = thread;
    return at;
}

/* The tag comes last, so that a kill leaves a record whole or not at all. */
static void commit(enum trace_tag tag, uint8_t *end)
{
    __atomic_store_n(file.at, (uint8_t)tag, __ATOMIC_RELEASE);
    last_tag = file.at;
    file.at = end;
}

static void end_with(uint64_t stopped)
{
    int saved = errno;
    recorder_is_on = false;
    commit(TRACE_END, put_head(TRACE_END, &stopped));
    trace_file_close(&file);
    errno = saved;
}

__attribute__((cold, noinline)) static bool grow(void)
{
    int saved = errno;
    last_tag = NULL;
    if (!trace_file_advance(&file))
        end_with(true);
    errno = saved;
    return recorder_is_on;
}

static bool has_room(size_t text)
{
    return recorder_is_on &&
           ((size_t)(file.end - file.at) >= TRACE_LONGEST_HEAD + text + KEPT_FREE || grow());
}

void recorder_write(enum trace_tag tag, const uint64_t *fields)
{
    if (has_room(0))
        commit(tag, put_head(tag, fields));
}

/* A text that is too long is cut between two characters. */
void recorder_write_text(enum trace_tag tag, uint64_t field, const char *text)
{
    size_t length = strnlen(text, TRACE_LONGEST_TEXT);
    while (length && (text[length] & 0xc0) == 0x80)
        length--;
    if (has_room(length))
        commit(tag, mempcpy(put_number(put_head(tag, &field), length), text, length));
}

bool recorder_amend(enum trace_tag from, enum trace_tag to)
{
    if (!recorder_is_on || !last_tag || *last_tag != from || last_thread != recorder_thread())
        return false;
    *last_tag = (uint8_t)to;
    return true;
}

uint64_t recorder_tick(void)
{
    return ticker_now(&ticker);
}

void recorder_open(const char *path)
{
    int saved = errno;
    if ((recorder_is_on = trace_file_open(&file, path))) {
        file.at = put_number(mempcpy(file.at, TRACE_MAGIC, TRACE_MAGIC_SIZE), TRACE_VERSION);
        last_time = recorder_tick();
    }
    errno = saved;
}

void recorder_close(void)
{
    if (!recorder_is_on)
        return;
    recorder_tick();
    end_with(false);
}

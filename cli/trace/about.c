#include "trace/about.h"

#include "observe/times.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_MODULES = 1 << 16, MOST_SETTINGS = 256 };

static void take_start(json_t *about, struct decoder *record)
{
    static const char *const keys[] = {"pid", "started_unix_ns", "cuda", "host_memory_bytes"};
    if (json_object_get(about, "sites"))
        decoder_refuse(record, "a second trace starts");
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        if (record->fields[i] > INT64_MAX)
            decoder_refuse(record, "%s is %" PRIu64, keys[i], record->fields[i]);
        set_number(about, keys[i], record->fields[i]);
    }
    json_object_set_new(about, "hooked", json_boolean(record->fields[4]));
    json_array_append_new(list_at(about, "sites"), json_array()); /* the unknown one */
}

static void append(json_t *about, struct decoder *record, const char *key, size_t most)
{
    if (json_array_size(list_at(about, key)) == most)
        decoder_refuse(record, "there are more than %zu entries in its %s", most, key);
    append_text(list_at(about, key), record->text);
}

static void take_setting(json_t *settings, struct decoder *record)
{
    size_t length = strspn(record->text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
    if (record->text[length] != '=')
        decoder_refuse(record, "a setting has no name");
    if (json_object_size(settings) == MOST_SETTINGS)
        decoder_refuse(record, "there are more than %d settings", MOST_SETTINGS);
    record->text[length] = '\0';
    set_text(settings, record->text, record->text + length + 1);
}

/* `limits` has a bound for each of the numbers. */
static json_t *numbers_below(struct decoder *record, const uint64_t *limits, size_t count)
{
    json_t *numbers = json_array();
    char *rest = record->text;
    for (size_t i = 0; i < count; i++) {
        const char *start = rest;
        uint64_t number = strtoull(start, &rest, 10);
        if (rest == start || (i + 1 == count && *rest))
            decoder_refuse(record, "a note on Python's frames is not %zu numbers", count);
        if (number >= limits[i])
            decoder_refuse(
                record, "a note on Python's frames has %" PRIu64 ", which is out of range", number);
        json_array_append_new(numbers, json_integer((json_int_t)number));
    }
    return numbers;
}

static void take_python_note(json_t *about, struct decoder *record)
{
    json_t *functions = json_object_get(about, "python_functions");
    uint64_t named = json_array_size(functions), note = record->fields[0];
    uint64_t calls = json_array_size(json_object_get(about, "python_calls"));
    uint64_t sites = json_array_size(json_object_get(about, "sites"));
    if (note == NOTE_PYTHON_FUNCTION) {
        json_t *function = json_object();
        set_text(function, "name", record->text);
        json_array_append_new(list_at(about, "python_functions"), function);
    } else if (note == NOTE_PYTHON_FILE) {
        if (!named)
            decoder_refuse(record, "a Python file comes before its function");
        set_text(json_array_get(functions, named - 1), "file", record->text);
    } else if (note == NOTE_PYTHON_CALL) {
        json_t *call =
            numbers_below(record, (uint64_t[]){calls + 1, named, UINT32_MAX, UINT32_MAX}, 4);
        json_array_append_new(list_at(about, "python_calls"), call);
    } else if (note == NOTE_PYTHON_SITE) {
        json_t *site = numbers_below(record, (uint64_t[]){sites, calls + 1, UINT32_MAX}, 3);
        char key[24];
        snprintf(key, sizeof key, "%" PRIu64, sites);
        json_object_set_new(object_at(about, "python_sites"), key, site);
    } else {
        set_text(about, "python_obstacle", record->text);
    }
}

/* In the form that the statistics give it. A later note of a name has the later totals. */
static void take_time(json_t *about, struct decoder *record)
{
    static const char *const keys[] = {"count", "ns", "bytes"};
    enum { KEYS = sizeof keys / sizeof *keys };
    char *rest = record->text + strspn(record->text, "abcdefghijklmnopqrstuvwxyz_0123456789");
    uint64_t numbers[KEYS];
    char *name_end = rest;
    for (size_t i = 0; i < KEYS; i++) {
        const char *start = rest;
        numbers[i] = strtoull(start, &rest, 10);
        if (*start != ' ' || rest == start || (i + 1 == KEYS && *rest))
            decoder_refuse(record, "a note on time is not a name and %d numbers", KEYS);
    }
    *name_end = '\0';
    json_t *time = object_at(about, "time");
    if (!strcmp(record->text, NOTE_TIME_ELAPSED))
        set_number(time, "elapsed_ns", numbers[1]);
    for (int kind = 0; kind < SPENT_KINDS; kind++)
        for (size_t i = 0; i < KEYS && !strcmp(record->text, spent_names[kind]); i++)
            set_number(object_at(object_at(time, "calls"), record->text), keys[i], numbers[i]);
}

static void take_note(json_t *about, struct decoder *record)
{
    static const char *const keys[NOTES] = {[NOTE_VERSION] = "version",
                                            [NOTE_HOST] = "host",
                                            [NOTE_RANK] = "rank",
                                            [NOTE_RANKS] = "ranks",
                                            [NOTE_GPU] = "gpu"};
    uint64_t note = record->fields[0];
    if (note >= NOTE_PYTHON_FUNCTION && note < PYTHON_NOTES_END)
        take_python_note(about, record);
    if (note == NOTE_TIME)
        take_time(about, record);
    if (note >= NOTES) /* a later cupool may add some without a new version */
        return;
    if (note == NOTE_WORD)
        append(about, record, "command", TRACE_MOST_WORDS);
    else if (note == NOTE_MODULE)
        append(about, record, "modules", MOST_MODULES);
    else if (note == NOTE_BUILD_ID)
        append(about, record, "build_ids", MOST_MODULES);
    else if (note == NOTE_SETTING)
        take_setting(object_at(about, "settings"), record);
    else if (*record->text)
        set_text(about, keys[note], record->text);
}

static void take_frame(const json_t *about, struct decoder *record, json_t *frames)
{
    if (record->fields[0] >= json_array_size(json_object_get(about, "modules")))
        decoder_refuse(record, "a frame is in module %" PRIu64 ", which has not been named",
                       record->fields[0]);
    if (json_array_size(frames) / 2 == ABOUT_MOST_FRAMES)
        decoder_refuse(record, "a call site has more than %d frames", ABOUT_MOST_FRAMES);
    json_array_append_new(frames, json_integer((json_int_t)record->fields[0]));
    json_array_append_new(frames, json_integer((json_int_t)record->fields[1]));
}

static void take_site(json_t *sites, struct decoder *record, json_t *frames)
{
    if (json_array_size(sites) == TRACE_MOST_SITES)
        decoder_refuse(record, "there are more than %d call sites", TRACE_MOST_SITES);
    json_array_append_new(sites, json_copy(frames));
    json_array_clear(frames);
}

void about_take(json_t *about, struct decoder *record, json_t *frames)
{
    if (record->tag == TRACE_START)
        take_start(about, record);
    else if (record->tag == TRACE_NOTE)
        take_note(about, record);
    else if (record->tag == TRACE_FRAME)
        take_frame(about, record, frames);
    else
        take_site(list_at(about, "sites"), record, frames);
}

bool about_has_merged_sites(const json_t *about)
{
    const json_t *sites = json_object_get(about, "sites");
    json_t *seen = json_object(), *python;
    size_t full = 0;
    bool *has_python = allocate(json_array_size(sites) + 1); /* whose frames go on, however deep */
    const char *number;
    json_object_foreach (json_object_get(about, "python_sites"), number, python)
        has_python[json_integer_value(json_array_get(python, 0))] = true;
    for (size_t i = 0; i < json_array_size(sites) && json_object_size(seen) == full; i++) {
        const json_t *frames = json_array_get(sites, i);
        char *key = json_array_size(frames) / 2 == ABOUT_MOST_FRAMES && !has_python[i]
                        ? json_dumps(frames, 0)
                        : NULL;
        if (key) {
            json_object_set_new(seen, key, json_null());
            full++;
        }
        free(key);
    }
    bool has_merged = json_object_size(seen) < full;
    json_decref(seen);
    free(has_python);
    return has_merged;
}

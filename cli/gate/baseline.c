#include "gate/baseline.h"

#include "base/files.h"
#include "base/replace.h"
#include "gate/blame.h"

#include <errno.h>
#include <string.h>

#define MARK "cupool_baseline"

enum { VERSION = 1 };

/* Some tools write 4096 as 4096.0, or large numbers with an exponent. */
static bool is_whole(const json_t *value)
{
    double number = json_number_value(value);
    return json_is_number(value) && number >= 0 && number < 0x1p62 &&
           number == (double)(uint64_t)number;
}

static bool is_figure(const json_t *value)
{
    const json_t *low = json_array_get(value, 0), *high = json_array_get(value, 1);
    return is_whole(value) || (json_array_size(value) == 2 && is_whole(low) && is_whole(high) &&
                               json_number_value(low) <= json_number_value(high));
}

static bool is_list_of_texts(const json_t *list)
{
    json_t *item;
    EACH (item, list)
        if (!json_is_string(item))
            return false;
    return json_is_array(list);
}

/* These return the path of what is wrong and how, or null. */
static const char *fault_in_group(const json_t *entry, const struct group *group)
{
    const char *name;
    json_t *accounts = json_object_get(entry, group->key), *account;
    if (!json_is_object(accounts))
        return text("%s is not an object", group->key);
    json_object_foreach (accounts, name, account)
        for (const struct metric *metric = metrics; metric->key; metric++)
            if (group_has(group, metric) && !is_figure(json_object_get(account, metric->key)))
                return text("%s.%s.%s is not a whole number or a [low, high] range", group->key,
                            name, metric->key);
    return NULL;
}

static const char *fault_in_entry(json_t *entry)
{
    const json_t *rank = json_object_get(entry, "rank");
    if (!json_is_string(json_object_get(entry, "program")))
        return "program is not a string";
    if (!is_list_of_texts(json_object_get(entry, "arguments")))
        return "arguments is not a list of strings";
    if (rank && !is_whole(rank))
        return "rank is not a whole number";
    if (rank)
        set_number(entry, "rank", (uint64_t)json_number_value(rank));
    const char *fault = NULL;
    for (const struct group *group = groups; group->key && !fault; group++)
        fault = fault_in_group(entry, group);
    return fault;
}

static const char *fault_in(const json_t *baseline)
{
    json_t *entries = json_object_get(baseline, "processes"), *entry;
    const json_t *ignored = json_object_get(baseline, "ignored_arguments");
    if (!is_whole(json_object_get(baseline, MARK)))
        return "it has no version number under \"" MARK "\"";
    if (ignored && !is_list_of_texts(ignored))
        return "ignored_arguments is not a list of strings";
    if (!json_array_size(entries))
        return "it lists no processes";
    EACH (entry, entries) {
        const char *fault = fault_in_entry(entry);
        if (fault)
            return text("processes[%zu].%s", entry_index, fault);
    }
    return NULL;
}

static bool is_blank(const char *contents)
{
    return !contents[strspn(contents, " \t\r\n")];
}

const char *baseline_load(const char *path, json_t **baseline)
{
    const char *contents = file_read_text(path);
    if (!contents)
        return errno == ENOENT ? text("there is no baseline %s; make it with --update", path)
                               : text("cannot read the baseline %s: %s", path, file_fault());
    json_error_t error;
    json_t *loaded = json_loads(contents, JSON_REJECT_DUPLICATES, &error);
    const json_t *version = json_object_get(loaded, MARK);
    if (is_whole(version) && json_number_value(version) != VERSION)
        return text("the baseline %s has version %.0f, and this cupool reads version %d", path,
                    json_number_value(version), VERSION);
    const char *fault = loaded               ? fault_in(loaded)
                        : is_blank(contents) ? "it is empty"
                        : strstr(contents, "\n<<<<<<<")
                            ? "it has a merge conflict"
                            : text("line %d: %s", error.line, error.text);
    if (fault)
        return text("the baseline %s is damaged: %s; restore it, or remake it with --update", path,
                    fault);
    *baseline = loaded;
    return NULL;
}

bool baseline_may_replace(const char *path)
{
    const char *contents = file_read_text(path);
    return contents ? is_blank(contents) || strstr(contents, "\"" MARK "\"") : errno == ENOENT;
}

bool baseline_mentions_ignored_arguments(const char *path)
{
    const char *contents = file_read_text(path);
    return contents && strstr(contents, "\"ignored_arguments\"");
}

json_t *baseline_entries(const json_t *baseline, const json_t *ignored_arguments)
{
    json_t *entries = json_object(), *entry;
    EACH (entry, json_object_get(baseline, "processes"))
        entry_file(entries, entry, ignored_arguments);
    return entries;
}

static void copy(json_t *to, const json_t *from, const char *key)
{
    if (json_object_get(from, key))
        json_object_set(to, key, json_object_get(from, key));
}

static void store_account(json_t *stored, const json_t *account)
{
    for (const struct metric *metric = metrics; metric->key; metric++)
        copy(stored, account, metric->key);
    for (const struct metric *metric = metrics; metric->key; metric++) {
        json_t *sites = json_object_get(json_object_get(account, "sites"), metric->key);
        if (sites)
            json_object_set_new(object_at(stored, "sites"), metric->key, blame_store(sites));
    }
}

static json_t *stored_entry(const json_t *entry)
{
    json_t *stored = json_object(), *name;
    copy(stored, entry, "program");
    copy(stored, entry, "arguments");
    copy(stored, entry, "rank");
    for (const struct group *group = groups; group->key; group++) {
        json_t *accounts = json_object_get(entry, group->key), *names = sorted_keys(accounts);
        json_t *to = object_at(stored, group->key);
        EACH (name, names)
            store_account(object_at(to, json_string_value(name)),
                          json_object_get(accounts, json_string_value(name)));
    }
    return stored;
}

bool baseline_save(const char *path, const struct measurement *measurement)
{
    json_t *baseline = json_object(), *keys = sorted_keys(measurement->entries), *key;
    set_number(baseline, MARK, VERSION);
    set_text(baseline, "gpu", measurement_names(measurement->gpus));
    set_text(baseline, "driver", measurement_names(measurement->drivers));
    if (json_array_size(measurement->ignored_arguments))
        json_object_set(baseline, "ignored_arguments", measurement->ignored_arguments);
    EACH (key, keys)
        json_array_append_new(
            list_at(baseline, "processes"),
            stored_entry(json_object_get(measurement->entries, json_string_value(key))));
    return file_replace_target(path, tree_text(baseline));
}

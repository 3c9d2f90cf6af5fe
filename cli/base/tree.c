#include "base/tree.h"

#include <string.h>

uint64_t number_at(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

const char *text_at(const json_t *object, const char *key)
{
    const char *found = json_string_value(json_object_get(object, key));
    return found ? found : "";
}

json_t *object_at(json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_object());
    return json_object_get(object, key);
}

json_t *list_at(json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_array());
    return json_object_get(object, key);
}

void set_number(json_t *object, const char *key, uint64_t number)
{
    json_object_set_new(object, key, json_integer((json_int_t)number));
}

void add_to_number(json_t *object, const char *key, uint64_t more)
{
    set_number(object, key, number_at(object, key) + more);
}

static json_t *string_of(const char *bytes)
{
    char *printable = text_printable(bytes);
    json_t *string = json_string(printable);
    free(printable);
    return string;
}

void set_text(json_t *object, const char *key, const char *bytes)
{
    json_object_set_new(object, key, string_of(bytes));
}

void append_text(json_t *list, const char *bytes)
{
    json_array_append_new(list, string_of(bytes));
}

bool list_has(const json_t *list, const json_t *value)
{
    json_t *item;
    EACH (item, list)
        if (json_equal(item, value))
            return true;
    return false;
}

static int compare_items(const void *first, const void *second, void *compare)
{
    return (*(int (**)(const json_t *, const json_t *))compare)(*(json_t *const *)first,
                                                                *(json_t *const *)second);
}

void list_sort(json_t *list, int (*compare)(const json_t *, const json_t *))
{
    size_t count = json_array_size(list);
    json_t **items = allocate(count * sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = json_incref(json_array_get(list, i));
    qsort_r(items, count, sizeof *items, compare_items, &compare);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(list, i, items[i]);
    free(items);
}

static int by_bytes(const json_t *first, const json_t *second)
{
    return strcmp(json_string_value(first), json_string_value(second));
}

json_t *sorted_keys(json_t *object)
{
    const char *key;
    json_t *keys = json_array(), *value;
    json_object_foreach (object, key, value)
        json_array_append_new(keys, json_string(key));
    list_sort(keys, by_bytes);
    return keys;
}

const char *tree_text(const json_t *tree)
{
    struct draft draft;
    draft_open(&draft);
    json_dumpf(tree, draft.file, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    fputc('\n', draft.file);
    return draft_close(&draft);
}

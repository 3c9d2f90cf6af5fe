/* Short ways to read and build Jansson's trees. The readers take null for an empty object. */
#pragma once

#include "common/list.h"

#define EACH(item, list)                                                                           \
    for (size_t item##_index = 0; ((item) = json_array_get(list, item##_index)); item##_index++)

/* Zero and "" if the member is absent or of another type. */
uint64_t number_at(const json_t *object, const char *key);
const char *text_at(const json_t *object, const char *key);
struct texts texts_at(const json_t *object, const char *key);

/* The member, which is made if it is absent. */
json_t *object_at(json_t *object, const char *key);
json_t *list_at(json_t *object, const char *key);

/* JSON's integers end at INT64_MAX, which stands for any larger number. */
void set_number(json_t *object, const char *key, uint64_t number);

/* A total over a whole run can be any size, and JSON's integers end at INT64_MAX. */
static inline uint64_t capped_sum(uint64_t first, uint64_t second)
{
    uint64_t sum;
    return __builtin_add_overflow(first, second, &sum) || sum > INT64_MAX ? INT64_MAX : sum;
}

/* These take any bytes: see text_printable(). */
void set_text(json_t *object, const char *key, const char *bytes);
void append_text(json_t *list, const char *bytes);

json_t *texts_as_json(struct texts texts);

/* Indented, and with a line's end. */
const char *tree_text(const json_t *tree);

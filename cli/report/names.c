#include "report/names.h"

#include "sites/stack.h"

#include <string.h>

char *name_within(const char *bytes, size_t longest)
{
    static const char mark[] = "...";
    char *name = (char *)text_printable(bytes);
    if (strlen(name) <= longest)
        return name;
    size_t kept = longest - strlen(mark);
    while ((name[kept] & 0xc0) == 0x80) /* inside a character */
        kept--;
    memcpy(name + kept, mark, sizeof mark);
    return name;
}

char *name_of_memory(enum kind kind, int device)
{
    return device < 0 ? text("%s memory", kind_names[kind])
                      : text("%s memory on GPU %d", kind_names[kind], device);
}

static json_t *study(const json_t *frame)
{
    json_t *brief = json_copy((json_t *)frame);
    if (json_object_get(frame, "file"))
        json_object_set_new(brief, "file", json_string(basename(text_at(frame, "file"))));
    char *whole = (char *)stack_frame_text(brief), *name = name_shown(whole);
    json_t *facts = json_pack("[sb]", name, stack_is_plumbing(frame));
    free(name);
    free(whole);
    json_decref(brief);
    return facts;
}

/* Stacks repeat their frames, which are shared and last, so one's address stands for it. */
static const json_t *facts_of(const json_t *frame)
{
    static json_t *known;
    char key[32];
    snprintf(key, sizeof key, "%p", (const void *)frame);
    if (!known)
        known = json_object();
    if (!json_object_get(known, key))
        json_object_set_new(known, key, study(frame));
    return json_object_get(known, key);
}

const char *name_of_frame(const json_t *frame)
{
    return json_string_value(json_array_get(facts_of(frame), 0));
}

static bool is_plumbing(const json_t *frame)
{
    return json_is_true(json_array_get(facts_of(frame), 1));
}

typedef void step_taker(enum step_type type, const char *name, void *argument);

/* Of the plumbing, only the call into it shows: that tells a cudaMalloc from a cublasCreate. */
static void name_stack(const json_t *stack, step_taker *take, void *argument)
{
    size_t count = json_array_size(stack), innermost = 0;
    while (innermost < count && is_plumbing(json_array_get(stack, innermost)))
        innermost++;
    for (size_t i = count; i--;) {
        const json_t *frame = json_array_get(stack, i);
        if (innermost == count || !is_plumbing(frame))
            take(STEP_CODE, name_of_frame(frame), argument);
        else if (i + 1 == innermost)
            take(STEP_CALL, name_of_frame(frame), argument);
    }
}

static void name_size(uint64_t bytes, step_taker *take, void *argument)
{
    char *size = (char *)text_of_size(bytes), *name = text("blocks of %s", size);
    take(STEP_SIZE, name, argument);
    free(name);
    free(size);
}

void name_steps(const json_t *about, const struct holder *holder, step_taker *take, void *argument)
{
    char *memory = name_of_memory(holder->kind, holder->device);
    take(STEP_KIND, memory, argument);
    free(memory);

    json_t *scopes = scope_path_names(holder->scopes), *scope;
    EACH (scope, scopes)
        take(STEP_SCOPE, json_string_value(scope), argument);
    json_decref(scopes);

    if (holder->site) {
        json_t *stack = stack_of_site(about, holder->site);
        name_stack(stack, take, argument);
        json_decref(stack);
    } else {
        name_size(holder->block_bytes, take, argument);
    }
}

#include "replay/settings.h"

#include "common/flags.h"
#include "observe/filename.h"

#include <string.h>
#include <unistd.h>

static bool apply(const struct option_spec *spec, const char *value, struct options *options)
{
    return value && spec->type != OPTION_FILE && !option_parse(spec, value, options, environ);
}

/* The allocation that CUPOOL_FAIL_AT refused is not in the trace, so the next would fail too. */
static const char *recorded_value(const struct trace *trace, const struct option_spec *spec)
{
    const json_t *settings = json_object_get(trace->about, "settings");
    return spec->offset == offsetof(struct options, fail_at)
               ? NULL
               : json_string_value(json_object_get(settings, spec->name));
}

void settings_of_trace(struct options *options, const struct trace *trace)
{
    *options = (struct options){0};
    for (const struct option_spec *spec = option_specs; spec->name; spec++)
        if (!apply(spec, recorded_value(trace, spec), options))
            apply(spec, spec->default_text, options);
}

json_t *settings_in_force(struct options *options, const struct trace *trace, json_t *changes)
{
    json_t *in_force = json_object();
    settings_of_trace(options, trace);
    for (const struct option_spec *spec = option_specs; spec->name; spec++) {
        const char *values[] = {recorded_value(trace, spec), environment_value(environ, spec->name),
                                json_string_value(json_object_get(changes, spec->name))};
        for (size_t i = 0; i < sizeof values / sizeof *values; i++)
            if (apply(spec, values[i], options))
                set_text(in_force, spec->name, values[i]);
    }
    return in_force;
}

static bool is_same_amount(struct amount one, struct amount other)
{
    return one.bytes == other.bytes && one.share == other.share;
}

bool settings_pool_alike(const struct options *one, const struct options *other)
{
    return one->pool == other->pool && one->split == other->split &&
           one->compact == other->compact && one->fill == other->fill &&
           one->free_mode == other->free_mode && one->decay == other->decay &&
           one->guard == other->guard && one->fail_at == other->fail_at &&
           is_same_amount(one->limit, other->limit) && is_same_amount(one->spill, other->spill) &&
           is_same_amount(one->max_cached, other->max_cached) &&
           is_same_amount(one->max_cached_pinned, other->max_cached_pinned);
}

static const struct option_spec *spec_named(const char *name)
{
    name += strspn(name, " -");
    for (const struct option_spec *spec = option_specs; spec->name; spec++)
        if (spec->type != OPTION_FILE &&
            (!strcasecmp(name, spec->name) || !strcasecmp(name, flags_name_of(spec)) ||
             !strcasecmp(name, spec->name + strlen("CUPOOL_"))))
            return spec;
    return NULL;
}

json_t *settings_parse(const char *list)
{
    static struct options scratch;
    json_t *changes = json_object();
    char *rest = text("%s", list);
    for (char *value; (value = strsep(&rest, ","));) {
        const char *name = strsep(&value, "=");
        const struct option_spec *spec = spec_named(name);
        if (!spec || !value)
            die("--with \"%s\": \"%s\" %s; write it like limit=8G,split=0", list, name,
                spec ? "has no value" : "is no option of the pool");
        const char *fault = option_parse(spec, value, &scratch, environ);
        if (fault)
            die("--with \"%s\": \"%s\" %s (try %s)", list, value, fault, spec->examples);
        set_text(changes, spec->name, value);
    }
    return changes;
}

/* cupool info: the machine, and what the library would do on it. */
#include "commands.h"

#include "common/child.h"
#include "common/flags.h"
#include "common/library.h"
#include "common/replace.h"
#include "common/tree.h"
#include "observe/filename.h"
#include "profile/profile.h"

#include <cuda.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* The driver is opened and not linked, so that the command runs where there is none. */
#define CALL(name) ((__typeof__(&(name)))dlsym(libcuda, #name))

#define TRIAL_VARIABLE "LIBCUPOOL_TRIAL"

enum { FIRST_TO_POOL = 12000, FIRST_TO_FENCE = 12050 };

static bool wants_json;

static const struct flag flags[] = {
    {"json", NULL, "Print it as JSON.", .is_set = &wants_json},
    {0},
};

static const struct usage_page page = {
    "info [OPTION...]",
    "Shows the driver, the devices, the options in force and where each came from,\n"
    "and what a free will do on this machine.",
    "  cupool info\n  cupool info --json --free wait\n",
    "  0, also where there is no driver; 125 cupool failed\n",
    flags,
};

static const char *what_auto_does(int version, bool integrated, bool pageable)
{
    if (version < FIRST_TO_POOL)
        return "only records, because the driver is older than CUDA 12.0";
    if (version < FIRST_TO_FENCE)
        return "pools, and every free waits, because a driver before CUDA 12.5 cannot fence";
    if (integrated)
        return "pools, and every free waits, because the GPU is integrated";
    if (pageable)
        return "pools, and every free waits, because the GPU can reach pageable memory";
    return "pools, and a free fences; it waits only where the host could tell the difference";
}

static const char *what_no_pageable_does(void)
{
    if (library_options()->free_mode == FREE_NO_PAGEABLE)
        return "is set, so a free fences; no kernel may touch ordinary host memory";
    return "would let a free fence; set it if no kernel touches ordinary host memory";
}

/* As in the library, an attribute that the driver does not know counts as present. */
static bool has(void *libcuda, CUdevice device, CUdevice_attribute attribute)
{
    int value;
    return CALL(cuDeviceGetAttribute)(&value, attribute, device) || value;
}

static json_t *describe_device(void *libcuda, CUdevice ordinal, int version)
{
    char name[256] = "";
    size_t bytes = 0;
    if (CALL(cuDeviceGetName)(name, sizeof name - 1, ordinal) ||
        CALL(cuDeviceTotalMem_v2)(&bytes, ordinal))
        strcpy(name, "a device that does not answer");
    bool integrated = has(libcuda, ordinal, CU_DEVICE_ATTRIBUTE_INTEGRATED);
    bool pageable = has(libcuda, ordinal, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS);
    return json_pack(
        "{si ss sI sb sb ss ss*}", "ordinal", ordinal, "name", text_printable(name), "memory_bytes",
        (json_int_t)bytes, "integrated", integrated, "reaches_pageable_memory", pageable, "auto",
        what_auto_does(version, integrated, pageable), "no_pageable",
        pageable && !integrated && version >= FIRST_TO_FENCE ? what_no_pageable_does() : NULL);
}

static void describe_machine(json_t *info)
{
    json_t *devices = list_at(info, "devices"), *problems = list_at(info, "problems");
    void *libcuda = dlopen("libcuda.so.1", RTLD_LAZY);
    void *entry = libcuda ? dlsym(libcuda, "cuDriverGetVersion") : NULL;
    if (!entry) {
        append_text(problems, text("there is no CUDA driver: %s", dlerror()));
        return;
    }
    int version = 0, count = 0;
    Dl_info file;
    char path[PATH_MAX];
    bool has_path = dladdr(entry, &file) && realpath(file.dli_fname, path);
    CUresult result = CALL(cuDriverGetVersion)(&version);
    set_text(info, "driver", text_of_driver(has_path ? path : "", (uint64_t)version));
    if (result || (result = CALL(cuInit)(0)) || (result = CALL(cuDeviceGetCount)(&count)) || !count)
        append_text(problems, text("the driver finds no usable GPU (CUDA error %d)", (int)result));
    for (int ordinal = 0; ordinal < count; ordinal++)
        json_array_append_new(devices, describe_device(libcuda, ordinal, version));
}

static void describe_options(json_t *info)
{
    static struct options scratch;
    for (const struct option_spec *spec = option_specs; spec->name; spec++) {
        const char *value = environment_value(environ, spec->name);
        const char *fault = value ? option_parse(spec, value, &scratch, environ) : NULL;
        if (fault)
            append_text(list_at(info, "problems"), text("%s=\"%s\" %s (try %s), so it is ignored",
                                                        spec->name, value, fault, spec->examples));
        json_t *option = object_at(object_at(info, "options"), spec->name);
        const char *source = flags_have_set(spec) ? "flag" : "environment";
        set_text(option, "value", value && !fault ? value : spec->default_text);
        set_text(option, "source", value && !fault ? source : "default");
    }
    for (char **entry = environ; *entry; entry++) {
        const char *name = text("%.*s", (int)strcspn(*entry, "="), *entry);
        if (!strncasecmp(name, "CUPOOL_", strlen("CUPOOL_")) &&
            strcmp(name, "CUPOOL_LIBRARY") != 0 &&
            !json_object_get(object_at(info, "options"), name))
            append_text(list_at(info, "problems"), text("%s is not an option", name));
    }
}

static const char *what_overrides_auto(const struct options *options)
{
    if (options->disable)
        return "CUPOOL_DISABLE is set, so cupool does nothing";
    if (!options->pool)
        return "CUPOOL_POOL is off, so cupool only records";
    if (options->guard)
        return "CUPOOL_GUARD makes every free wait";
    if (options->free_mode == FREE_WAIT)
        return "CUPOOL_FREE=wait makes every free wait";
    if (options->free_mode == FREE_DEFER)
        return "CUPOOL_FREE=defer makes a free only delay its block's reuse";
    return options->fill != FILL_OFF ? "CUPOOL_FILL makes every free wait" : NULL;
}

static void take_blindness(const struct profile *profile, void *cause)
{
    *(const char **)cause = profile->blind_because;
}

/* Runs describe_machine() under the library, beside whatever else is preloaded here. */
static const char *try_the_library(void)
{
    char self[PATH_MAX];
    if (!realpath("/proc/self/exe", self))
        return NULL;
    static const char *const outputs[] = {"CUPOOL_STATS", "CUPOOL_TRACE", "CUPOOL_PUBLISH"};
    for (size_t i = 0; i < sizeof outputs / sizeof *outputs; i++)
        unsetenv(outputs[i]);
    setenv(TRIAL_VARIABLE, "1", true);
    library_preload();
    const char *folder = profiles_collect_in(NULL), *cause = NULL;
    child_run_or_stop((char *[]){self, "info", NULL},
                      (struct streams){"/dev/null", "/dev/null", .errors = "/dev/null"});
    struct texts errors = {0};
    profiles_each(folder, &errors, take_blindness, &cause);
    return cause;
}

static const char *or_else(const char *value, const char *otherwise)
{
    return *value ? value : otherwise;
}

static void print(json_t *info)
{
    const char *name;
    json_t *item;
    printf("cupool %s\nLibrary: %s\nDriver: %s\n", text_at(info, "version"),
           or_else(text_at(info, "library"), "none"), or_else(text_at(info, "driver"), "none"));
    EACH (item, json_object_get(info, "devices")) {
        printf("Device %" PRIu64 ": %s, %s\n  auto %s\n", number_at(item, "ordinal"),
               text_at(item, "name"), text_of_size(number_at(item, "memory_bytes")),
               text_at(item, "auto"));
        if (*text_at(item, "no_pageable"))
            printf("  CUPOOL_FREE=no-pageable %s\n", text_at(item, "no_pageable"));
    }
    if (*text_at(info, "override"))
        printf("But %s.\n", text_at(info, "override"));
    puts("\nOptions:");
    json_object_foreach (json_object_get(info, "options"), name, item)
        printf("  %-25s %-12s %s\n", name, or_else(text_at(item, "value"), "unset"),
               text_at(item, "source"));
    EACH (item, json_object_get(info, "problems"))
        printf("%s%s: %s\n", item_index ? "" : "\n", text_in(COLOUR_YELLOW, "problem", stdout),
               json_string_value(item));
}

int info_main(int count, char **words)
{
    char **rest = flags_parse(&page, count, words);
    if (*rest)
        die("info takes no argument such as \"%s\"", *rest);
    json_t *info = json_pack("{si ss sn sn sn}", "schema", 1, "version", CUPOOL_VERSION, "library",
                             "driver", "override");
    const char *fault, *library = library_find(&fault);
    const char *override = what_overrides_auto(library_options());
    if (library)
        set_text(info, "library", library);
    else
        append_text(list_at(info, "problems"), fault);
    describe_machine(info);
    describe_options(info);
    bool can_try = library && json_array_size(list_at(info, "devices")) && !getenv(TRIAL_VARIABLE);
    const char *blindness = can_try ? try_the_library() : NULL;
    if (blindness) {
        set_text(info, "blind_because", blindness);
        override = text("calls pass cupool unseen, so it pools nothing, because of %s", blindness);
    }
    if (override)
        set_text(info, "override", override);
    if (wants_json)
        stream_print_whole(tree_text(info));
    else
        print(info);
    return 0;
}

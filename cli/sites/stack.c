#include "sites/stack.h"

#include "sites/demangle.h"
#include "sites/symbols.h"

#include <inttypes.h>
#include <regex.h>
#include <string.h>

enum { FRAMES_SHOWN = 8, FRAMES_IN_LABEL = 2 };

#define CUDA_LIBRARIES                                                                             \
    "cublas|cudnn|cufft|cusolver|cusparse|curand|cutensor|cudss|cufile|cupti|nccl|nvshmem|nvjpeg|" \
    "nvinfer|nvcuvid|npp"

struct pattern {
    const char *text;
    bool is_compiled;
    regex_t compiled;
};

static bool matches(struct pattern *pattern, const char *subject)
{
    if (!pattern->is_compiled &&
        regcomp(&pattern->compiled, pattern->text, REG_EXTENDED | REG_NOSUB))
        die("out of memory");
    pattern->is_compiled = true;
    return !regexec(&pattern->compiled, subject, 0, NULL, 0);
}

/* A function that has a source line is the program's, whatever it is called. */
static bool is_prebuilt(const json_t *frame, struct pattern *name)
{
    return !json_object_get(frame, "file") && matches(name, text_at(frame, "function"));
}

static bool is_in_cuda_library(const json_t *frame)
{
    static struct pattern module = {.text = "/lib(" CUDA_LIBRARIES ")[^/]*\\.so[^/]*$"};
    static struct pattern function = {.text = "^(" CUDA_LIBRARIES ")[A-Z][A-Za-z0-9_]*$"};
    return matches(&module, text_at(frame, "module")) || is_prebuilt(frame, &function);
}

/* The runtime is linked into the program by default, and Thrust and std are compiled into it. */
bool stack_is_plumbing(const json_t *frame)
{
    static struct pattern module = {
        .text = "/(lib(cuda|cudart|c|stdc\\+\\+|pthread)([-.][^/]*)?\\.so|ld-[^/]*\\.so)[^/]*$"};
    static struct pattern function = {
        .text = "^(cuda[A-Z][A-Za-z0-9_]*$|libcudart_static_|__cudart|cudart::|_start$)"};
    static struct pattern symbol = {
        .text = "^_Z+L?(N[rVKRO]*)?(6thrust|3cub|4cuda|3c10|9__gnu_cxx|S[ta]|"
                "[0-9]+cuda(Malloc|HostAlloc)(Async|Host|Managed|Pitch|FromPoolAsync)?[IP])"};
    static struct pattern file = {
        .text = "/include/(thrust|cub|cuda|cccl|c\\+\\+)/|/cuda_runtime\\.h$"};
    return matches(&module, text_at(frame, "module")) || is_prebuilt(frame, &function) ||
           matches(&symbol, text_at(frame, "symbol")) || matches(&file, text_at(frame, "file")) ||
           is_in_cuda_library(frame);
}

static const char *text_in_list(const json_t *report, const char *key, size_t index)
{
    return json_string_value(json_array_get(json_object_get(report, key), index));
}

/* Without the id of the build that ran, the file has to be taken on trust. */
static bool is_another_build(const json_t *report, size_t module)
{
    const char *ran = text_in_list(report, "build_ids", module);
    const char *found =
        ran && *ran ? symbols_build_id(text_in_list(report, "modules", module)) : NULL;
    return found && strcasecmp(found, ran) != 0;
}

static const char *fault_of_module(const json_t *report, size_t module)
{
    const char *path = text_in_list(report, "modules", module);
    if (is_another_build(report, module))
        return text("%s is not the build that ran", path);
    return *path == '/' && !symbols_build_id(path) ? text("%s cannot be read here", path) : NULL;
}

/* A report also lists modules that no site has a frame in, such as libcupool.so. */
json_t *stack_warnings(const json_t *report)
{
    size_t modules = json_array_size(json_object_get(report, "modules"));
    bool *is_seen = allocate(modules * sizeof *is_seen);
    json_t *warnings = json_array(), *site;
    EACH (site, json_object_get(report, "sites"))
        for (size_t i = 0; i < json_array_size(site); i += 2) {
            size_t module = (size_t)json_integer_value(json_array_get(site, i));
            if (module >= modules || is_seen[module])
                continue;
            is_seen[module] = true;
            const char *fault = fault_of_module(report, module);
            if (fault)
                append_text(warnings, text("%s, so its call sites have no names", fault));
        }
    free(is_seen);
    return warnings;
}

json_t *stack_of_site(const json_t *report, uint64_t site)
{
    const json_t *numbers = json_array_get(json_object_get(report, "sites"), site);
    json_t *stack = json_array();
    for (size_t i = 0; i + 1 < json_array_size(numbers); i += 2) {
        size_t module = (size_t)json_integer_value(json_array_get(numbers, i));
        uint64_t offset = (uint64_t)json_integer_value(json_array_get(numbers, i + 1));
        const char *path = text_in_list(report, "modules", module);
        if (path && is_another_build(report, module))
            json_array_append(stack, symbols_bare_frame(path, offset));
        else if (path)
            json_array_extend(stack, symbols_frames(path, offset));
    }
    return stack;
}

json_t *stack_fold(const json_t *stack)
{
    json_t *folded = json_array(), *frame;
    EACH (frame, stack)
        if (json_array_size(folded) < FRAMES_SHOWN && !stack_is_plumbing(frame))
            json_array_append(folded, frame);
    if (!json_array_size(folded))
        EACH (frame, stack)
            if (json_array_size(folded) < FRAMES_SHOWN)
                json_array_append(folded, frame);
    return folded;
}

bool stack_is_of_cuda_library(const json_t *stack)
{
    static struct pattern for_caller = {
        .text = "^(npp[is]Malloc|ncclMemAlloc|nvshmem_(malloc|calloc|align))"};
    bool found = false;
    json_t *frame;
    EACH (frame, stack) {
        if (matches(&for_caller, text_at(frame, "function")))
            return false;
        found |= is_in_cuda_library(frame);
    }
    return found;
}

const char *stack_frame_text(const json_t *frame)
{
    const char *function = demangle_shorten(text_at(frame, "function"));
    if (json_object_get(frame, "file"))
        return text("%s%s%s:%" PRIu64, function, *function ? " at " : "", text_at(frame, "file"),
                    number_at(frame, "line"));
    return text("%s%s%s+0x%" PRIx64, function, *function ? " in " : "",
                basename(text_at(frame, "module")), number_at(frame, "offset"));
}

const char *stack_label(const json_t *folded)
{
    const char *label = "";
    for (size_t i = 0; i < FRAMES_IN_LABEL && i < json_array_size(folded); i++) {
        const json_t *frame = json_array_get(folded, i);
        const char *function = demangle_shorten(text_at(frame, "function"));
        label = text("%s%s%s", label, i ? " < " : "",
                     *function ? function : basename(text_at(frame, "module")));
    }
    return *label ? label : "unknown";
}

#include "sites/symbols.h"

#include "sites/demangle.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

struct symbol {
    uint64_t start, size;
    const char *name;
};

struct module {
    struct module *next;
    const char *path;
    Dwfl_Module *file; /* null if it cannot be read */
    const char *build_id;
    struct symbol *symbols; /* null until a name is wanted */
    size_t count;
    json_t *known;
};

/* A gate should not wait for a server, which libdw would ask about every library. */
static int find_local_debuginfo(Dwfl_Module *module, void **user, const char *name, Dwarf_Addr base,
                                const char *file, const char *link, GElf_Word checksum,
                                char **found)
{
    const char *servers = getenv("DEBUGINFOD_URLS");
    unsetenv("DEBUGINFOD_URLS");
    int descriptor =
        dwfl_standard_find_debuginfo(module, user, name, base, file, link, checksum, found);
    if (servers)
        setenv("DEBUGINFOD_URLS", servers, true);
    return descriptor;
}

/* Of the names for one function, the order must not depend on the sort. */
static int by_start(const void *first, const void *second)
{
    const struct symbol *one = first, *other = second;
    if (one->start != other->start)
        return one->start < other->start ? -1 : 1;
    return strcmp(one->name, other->name);
}

/* libdw's own search is linear, and a framework has half a million symbols. */
static void sort_symbols(struct module *module)
{
    int count = dwfl_module_getsymtab(module->file);
    module->symbols = allocate((size_t)(count > 0 ? count : 0) * sizeof *module->symbols);
    for (int i = 0; i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr start;
        const char *name =
            dwfl_module_getsym_info(module->file, i, &symbol, &start, NULL, NULL, NULL);
        if (name && symbol.st_size && GELF_ST_TYPE(symbol.st_info) == STT_FUNC)
            module->symbols[module->count++] = (struct symbol){start, symbol.st_size, name};
    }
    qsort(module->symbols, module->count, sizeof *module->symbols, by_start);
}

static const char *build_id_of(Dwfl_Module *file)
{
    const unsigned char *bytes;
    GElf_Addr address;
    int length = dwfl_module_build_id(file, &bytes, &address);
    char *digits = allocate(2 * (size_t)(length > 0 ? length : 0) + 1), *end = digits;
    for (int i = 0; i < length; i++)
        end += sprintf(end, "%02x", bytes[i]);
    return digits;
}

/* A path comes from another machine's trace, and opening a pipe would never return. */
static bool is_file(const char *path)
{
    struct stat status;
    return !stat(path, &status) && S_ISREG(status.st_mode);
}

static struct module *module_at(const char *path)
{
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = find_local_debuginfo,
                                             .section_address = dwfl_offline_section_address};
    static struct module *modules;
    for (struct module *module = modules; module; module = module->next)
        if (!strcmp(module->path, path))
            return module;
    struct module *module = allocate(sizeof *module);
    *module = (struct module){modules, text("%s", path), .known = json_object()};
    Dwfl *session = is_file(path) ? dwfl_begin(&callbacks) : NULL;
    module->file = session ? dwfl_report_elf(session, path, path, -1, 0, true) : NULL;
    if (module->file && !dwfl_report_end(session, NULL, NULL))
        module->build_id = build_id_of(module->file);
    else
        module->file = NULL;
    return modules = module;
}

static const char *symbol_at(const struct module *module, uint64_t address)
{
    size_t low = 0, high = module->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (module->symbols[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct symbol *before = low ? &module->symbols[low - 1] : NULL;
    return before && address - before->start < before->size ? before->name : NULL;
}

/* Clang writes no table of the units' addresses, and libdw before 0.191 needs one. */
static Dwarf_Die *unit_at(Dwfl_Module *file, uint64_t address, Dwarf_Addr *bias)
{
    Dwarf_Die *unit = dwfl_module_addrdie(file, address, bias);
    if (unit && dwarf_haspc(unit, address - *bias) > 0)
        return unit;
    for (unit = NULL; (unit = dwfl_module_nextcu(file, unit, bias));)
        if (dwarf_haspc(unit, address - *bias) > 0)
            break;
    return unit;
}

struct place {
    const char *file;
    int line;
};

static void add_frame(json_t *frames, const struct module *module, uint64_t offset,
                      const char *symbol, struct place place)
{
    json_t *frame = json_object();
    if (symbol) {
        const char *function = demangle(symbol);
        set_text(frame, "function", function);
        if (!strncmp(symbol, "_Z", 2))
            set_text(frame, "symbol", symbol);
    }
    if (place.file && place.line > 0) {
        set_text(frame, "file", place.file);
        set_number(frame, "line", (uint64_t)place.line);
    }
    set_text(frame, "module", module->path);
    set_number(frame, "offset", offset);
    json_array_append_new(frames, frame);
}

static const char *name_of(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    const char *name =
        dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
    return name ? name : dwarf_diename(function);
}

static struct place caller_of(Dwarf_Die *inlined, Dwarf_Die *unit)
{
    Dwarf_Attribute attribute;
    Dwarf_Word file, line;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) ||
        dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) ||
        dwarf_getsrcfiles(unit, &files, NULL))
        return (struct place){0};
    return (struct place){dwarf_filesrc(files, file, NULL, NULL), (int)line};
}

struct lookup {
    const struct module *module;
    json_t *frames;
    uint64_t offset;
    Dwarf_Addr address;
    Dwarf_Die *unit;
    struct place place;
};

/*
 * Adds the inlined functions around the address, the innermost first. dwarf_getscopes() would miss
 * a lambda's or a local class's code, which lies outside the function that it is declared in.
 */
static bool add_inlined(struct lookup *lookup, Dwarf_Die *parent)
{
    Dwarf_Die child;
    for (int end = dwarf_child(parent, &child); !end; end = dwarf_siblingof(&child, &child)) {
        bool holds = dwarf_haspc(&child, lookup->address) > 0;
        if (!add_inlined(lookup, &child) && !holds)
            continue;
        if (holds && dwarf_tag(&child) == DW_TAG_inlined_subroutine) {
            add_frame(lookup->frames, lookup->module, lookup->offset, name_of(&child),
                      lookup->place);
            lookup->place = caller_of(&child, lookup->unit);
        }
        return true;
    }
    return false;
}

static json_t *look_up(const struct module *module, uint64_t offset)
{
    Dwarf_Addr bias = 0;
    struct lookup lookup = {module, json_array(), offset, .unit = NULL};
    if (module->file && (lookup.unit = unit_at(module->file, offset, &bias))) {
        lookup.address = offset - bias;
        Dwarf_Line *line = dwarf_getsrc_die(lookup.unit, lookup.address);
        if (line && !dwarf_lineno(line, &lookup.place.line))
            lookup.place.file = dwarf_linesrc(line, NULL, NULL);
        add_inlined(&lookup, lookup.unit);
    }
    add_frame(lookup.frames, module, offset, symbol_at(module, offset), lookup.place);
    return lookup.frames;
}

json_t *symbols_frames(const char *module_path, uint64_t offset)
{
    struct module *module = module_at(module_path);
    if (module->file && !module->symbols)
        sort_symbols(module);
    char key[24];
    snprintf(key, sizeof key, "%" PRIx64, offset);
    if (!json_object_get(module->known, key))
        json_object_set_new(module->known, key, look_up(module, offset));
    return json_object_get(module->known, key);
}

json_t *symbols_bare_frame(const char *module_path, uint64_t offset)
{
    const struct module *module = module_at(module_path);
    char key[24];
    snprintf(key, sizeof key, "bare %" PRIx64, offset);
    json_t *frames = list_at(module->known, key);
    if (!json_array_size(frames))
        add_frame(frames, module, offset, NULL, (struct place){0});
    return json_array_get(frames, 0);
}

const char *symbols_build_id(const char *module_path)
{
    return module_at(module_path)->build_id;
}

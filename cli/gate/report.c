#include "gate/report.h"

#include "base/files.h"
#include "base/folders.h"
#include "base/library.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum { SCHEMA = 1 };

const char *reports_collect_in(const char *parent)
{
    const char *folder = folder_temporary(parent);
    setenv("CUPOOL_REPORTS", library_pattern_for(folder), true);
    return folder;
}

static json_t *load(const char *path, json_t *errors)
{
    json_error_t error;
    json_t *report = json_load_file(path, 0, &error);
    if (!report)
        append_text(errors, text("the report %s cannot be read: %s", path, error.text));
    else if (number_at(report, "schema") != SCHEMA ||
             !json_is_array(json_object_get(report, "command")))
        append_text(errors, text("%s is not a report of this version of cupool", path));
    else
        return report;
    return NULL;
}

void reports_each(const char *folder, json_t *errors, void (*visit)(json_t *report, void *argument),
                  void *argument)
{
    char **paths = folder_list(folder, ".json");
    if (!paths)
        append_text(errors, text("cannot read the folder %s: %s", folder, strerror(errno)));
    for (; paths && *paths; paths++) {
        json_t *report = load(*paths, errors);
        if (report)
            visit(report, argument);
        json_decref(report);
    }
    for (paths = folder_list(folder, ".part"); paths && *paths; paths++)
        append_text(errors, text("a process did not finish writing %s; is the disk full?", *paths));
}

bool report_is_finished(const json_t *report)
{
    return json_object_get(report, "statistics");
}

/* A path begins the word or follows a separator; or an option is joined to it, as in -I/src. */
static bool may_begin_path(const char *word, const char *at)
{
    static const char separators[] = "=:,; ";
    while (at > word && at[-1] != '/' && !strchr(separators, at[-1]))
        at--;
    return at == word || at[-1] != '/' || (at - word > 2 && !strncmp(at - 3, "://", 3));
}

static const char *without_folder(const char *word, const char *folder)
{
    size_t length = strlen(folder), done = 0;
    for (const char *found; length > 1 && (found = strstr(word + done, folder));) {
        const char *rest = found + length;
        done = (size_t)(found - word);
        if (!strchr("/:,; ", *rest) || !may_begin_path(word, found))
            done++;
        else
            word =
                text("%.*s%s%s", (int)done, word, *rest == '/' ? "" : ".", rest + (*rest == '/'));
    }
    return word;
}

/* A checkout lies somewhere else on each machine, and the shell may know it by a link. */
static const char *without_working_folder(const char *word)
{
    const char *by_shell = getenv("PWD");
    if (by_shell && *by_shell == '/' && path_is_same(by_shell, "."))
        word = without_folder(word, by_shell);
    char real[PATH_MAX];
    return getcwd(real, sizeof real) ? without_folder(word, real) : word;
}

json_t *report_identity(const json_t *report)
{
    json_t *identity = json_object(), *word;
    set_text(identity, "program", "?");
    json_t *arguments = list_at(identity, "arguments");
    EACH (word, json_object_get(report, "command")) {
        const char *bytes = json_is_string(word) ? json_string_value(word) : "";
        if (word_index)
            append_text(arguments, without_working_folder(bytes));
        else
            set_text(identity, "program", basename(bytes));
    }
    uint64_t rank = strtoul(text_at(report, "rank"), NULL, 10);
    if (rank || strtoul(text_at(report, "ranks"), NULL, 10) > 1)
        set_number(identity, "rank", rank);
    return identity;
}

const char *identity_command(const json_t *identity)
{
    json_t *words = json_pack("[s]", text_at(identity, "program"));
    json_array_extend(words, json_object_get(identity, "arguments"));
    return text_of_words(words);
}

const char *identity_name(const json_t *identity)
{
    if (!json_object_get(identity, "rank"))
        return identity_command(identity);
    return text("%s (rank %" PRIu64 ")", identity_command(identity), number_at(identity, "rank"));
}

const char *driver_text(const char *libcuda, uint64_t version)
{
    const char *cuda = text("CUDA %" PRIu64 ".%" PRIu64, version / 1000, version % 1000 / 10);
    const char *suffix = strstr(basename(libcuda), ".so.");
    const char *release = suffix ? suffix + strlen(".so.") : "";
    return strchr(release, '.') ? text("%s (%s)", release, cuda) : cuda;
}

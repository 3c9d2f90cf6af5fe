#include "common/text.h"

#include "observe/json.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum { WIDTH = 80 };

static void *or_exit(void *memory)
{
    if (memory)
        return memory;
    fputs("cupool: out of memory\n", stderr);
    exit(STATUS_ERROR);
}

void *allocate(size_t size)
{
    return or_exit(calloc(1, size ? size : 1));
}

void *reallocate(void *memory, size_t count, size_t size)
{
    return or_exit(reallocarray(memory, count ? count : 1, size));
}

char *text_from(const char *pattern, va_list arguments)
{
    char *made;
    return or_exit(vasprintf(&made, pattern, arguments) < 0 ? NULL : made);
}

char *text(const char *pattern, ...)
{
    return TEXT_OF_ARGUMENTS(pattern);
}

void complain(const char *pattern, ...)
{
    fprintf(stderr, "cupool: %s\n", text_printable(TEXT_OF_ARGUMENTS(pattern)));
}

void die(const char *pattern, ...)
{
    complain("%s", TEXT_OF_ARGUMENTS(pattern));
    exit(STATUS_ERROR);
}

FILE *draft_open(struct draft *draft)
{
    return draft->file = or_exit(open_memstream(&draft->bytes, &draft->size));
}

char *draft_close(struct draft *draft)
{
    return or_exit(ferror(draft->file) || fclose(draft->file) ? NULL : draft->bytes);
}

char *text_to_keep(char *drafted)
{
    char *copy = text("%s", drafted);
    free(drafted);
    return copy;
}

const char *text_of_size(uint64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (bytes < 1024)
        return text("%" PRIu64 " B", bytes);
    int unit = (63 - __builtin_clzll(bytes)) / 10;
    return text("%.2f %s", (double)bytes / (double)(1ULL << 10 * unit), units[unit - 1]);
}

const char *text_of_time(uint64_t ns)
{
    double time = (double)ns;
    if (time < 1e6)
        return text("%.1f us", time / 1e3);
    return time < 1e9 ? text("%.1f ms", time / 1e6) : text("%.2f s", time / 1e9);
}

const char *text_of_count(uint64_t count, const char *noun)
{
    const char *plural = noun[strlen(noun) - 1] == 's' ? "es" : "s";
    return text("%" PRIu64 " %s%s", count, noun, count == 1 ? "" : plural);
}

const char *text_of_driver(const char *libcuda, uint64_t version)
{
    const char *cuda = text("CUDA %" PRIu64 ".%" PRIu64, version / 1000, version % 1000 / 10);
    const char *suffix = strstr(basename(libcuda), ".so.");
    const char *release = suffix ? suffix + strlen(".so.") : "";
    return strchr(release, '.') ? text("%s (%s)", release, cuda) : cuda;
}

char *text_printable(const char *bytes)
{
    char *copy = text("%s", bytes);
    bool is_text = json_is_text(copy);
    for (unsigned char *at = (unsigned char *)copy; *at; at++)
        if (*at < ' ' || *at == 0x7f || (*at > 0x7f && !is_text))
            *at = '?';
    return copy;
}

char *text_within(const char *bytes, size_t longest)
{
    static const char mark[] = "...";
    char *name = text_printable(bytes);
    if (strlen(name) <= longest)
        return name;
    size_t kept = longest - strlen(mark);
    while ((name[kept] & 0xc0) == 0x80) /* inside a character */
        kept--;
    memcpy(name + kept, mark, sizeof mark);
    return name;
}

char *text_escaped(const char *plain, const char *specials, const char *escape)
{
    struct draft draft;
    FILE *to = draft_open(&draft);
    for (const char *special; (special = strpbrk(plain, specials)); plain = special + 1) {
        fwrite(plain, 1, (size_t)(special - plain), to);
        fprintf(to, escape, *special);
    }
    fputs(plain, to);
    return draft_close(&draft);
}

void text_print_wrapped(FILE *to, int column, int indent, const char *words)
{
    while (*words) {
        int length = (int)strcspn(words, " ");
        if (column && column + 1 + length > WIDTH) {
            fputc('\n', to);
            column = 0;
        }
        column += fprintf(to, "%*s%.*s", column < indent ? indent - column : 1, "", length, words);
        words += length + (words[length] == ' ');
    }
    fputc('\n', to);
}

const char *text_in(enum colour colour, const char *plain, FILE *to)
{
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
    if (!isatty(fileno(to)) || (refusal && *refusal) || (terminal && !strcmp(terminal, "dumb")))
        return plain;
    return text("\033[1;%dm%s\033[0m", colour, plain);
}

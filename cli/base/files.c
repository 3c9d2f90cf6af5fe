#include "base/files.h"

#include "observe/clock.h"
#include "observe/inode.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <inttypes.h>
#include <libgen.h>
#include <signal.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

enum { LARGEST_TEXT = 256 << 20 };

static struct temporary {
    struct temporary *next;
    const char *path;
    struct stat status;
} * temporaries;

static char *read_up_to(const char *path, size_t most, size_t *size)
{
    FILE *from = fopen(path, "re");
    if (!from)
        return NULL;
    struct draft draft;
    draft_open(&draft);
    char chunk[1 << 16];
    *size = 0;
    for (size_t got; *size <= most && (got = fread(chunk, 1, sizeof chunk, from)); *size += got)
        fwrite(chunk, 1, got, draft.file);
    int error = ferror(from) ? errno : *size > most ? EFBIG : 0;
    fclose(from);
    char *bytes = draft_close(&draft);
    if (!error)
        return bytes;
    free(bytes);
    errno = error;
    return NULL;
}

char *file_read(const char *path, size_t *size)
{
    return read_up_to(path, SIZE_MAX, size);
}

/* Windows PowerShell writes UTF-16. Without a mark, it shows in the first character's null. */
const char *file_encoding_of(const char *bytes, size_t size)
{
    if (size < 2)
        return NULL;
    if (!memcmp(bytes, "\xff\xfe", 2) || (bytes[0] && !bytes[1]))
        return "UTF-16LE";
    return !memcmp(bytes, "\xfe\xff", 2) || (!bytes[0] && bytes[1]) ? "UTF-16BE" : NULL;
}

static char *decode(const char *encoding, char *bytes, size_t *size)
{
    iconv_t decoder = iconv_open("UTF-8", encoding);
    if (decoder == (iconv_t)-1)
        return NULL;
    size_t room = 2 * *size;
    char *decoded = allocate(room + 1), *end = decoded;
    bool is_whole = iconv(decoder, &bytes, size, &end, &room) != (size_t)-1;
    iconv_close(decoder);
    *size = (size_t)(end - decoded);
    return is_whole ? decoded : NULL;
}

char *file_read_text(const char *path)
{
    static const char mark[] = "\xef\xbb\xbf";
    size_t size;
    char *bytes = read_up_to(path, LARGEST_TEXT, &size);
    if (!bytes)
        return NULL;
    const char *encoding = file_encoding_of(bytes, size);
    if (encoding)
        bytes = decode(encoding, bytes, &size);
    if (!bytes || strlen(bytes) != size) {
        errno = EILSEQ;
        return NULL;
    }
    while (!strncmp(bytes, mark, sizeof mark - 1))
        bytes += sizeof mark - 1;
    if (size && bytes[strlen(bytes) - !!*bytes] == '\x1a') /* DOS's end of file */
        bytes[strlen(bytes) - 1] = '\0';
    return bytes;
}

const char *file_fault(void)
{
    return errno == EILSEQ ? "it is not text in UTF-8 or UTF-16" : strerror(errno);
}

static bool is_behind(FILE *stream, const struct stat *file)
{
    return inode_is_behind(fileno(stream), file);
}

/* As mkstemp() would choose; that cannot work from an open folder. */
static const char *unused_name(const char *beginning)
{
    uint64_t chance = clock_now();
    if (getrandom(&chance, sizeof chance, GRND_NONBLOCK) < 0)
        chance ^= (uint64_t)getpid() << 40;
    return text("%s%016" PRIx64, beginning, chance);
}

static bool write_to(FILE *to, struct contents contents)
{
    contents.write(to, contents.source);
    return !fflush(to) && !ferror(to);
}

/* The -1 of a failed opening fails, and keeps its errno. */
static bool write_and_close(int file, struct contents contents, bool lasting)
{
    FILE *to = file < 0 ? NULL : fdopen(file, "w");
    if (!to)
        return false;
    bool written = write_to(to, contents) && (!lasting || !fsync(file));
    int error = errno;
    if (fclose(to) && written)
        return false;
    errno = error;
    return written;
}

/* `old` is null for a new file. */
static bool swap_in(int folder, const char *name, const struct stat *old, struct contents contents)
{
    const char *draft = unused_name(".cupool-");
    int file = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, old ? 0600 : 0666);
    if (file < 0)
        return false;
    if (old)
        fchmod(file, old->st_mode & 0777); /* some file systems have none */
    bool replaced = write_and_close(file, contents, true) && !renameat(folder, draft, folder, name);
    int error = errno;
    if (!replaced)
        unlinkat(folder, draft, 0);
    errno = error;
    return replaced;
}

static bool replace(const char *path, struct contents contents, bool keeps_links)
{
    sighandler_t before = signal(SIGXFSZ, SIG_IGN); /* so that the draft is removed */
    char target[NAME_MAX + 1];
    int parent = output_enter_folder(dirname(text("%s", path)), true);
    int of_target = parent < 0 ? -1 : output_open_folder(path, target);
    struct stat old;
    bool replaced, exists = of_target >= 0 && !stat(path, &old);
    if (parent < 0 || (of_target < 0 && (keeps_links || errno == ELOOP))) {
        replaced = false;
    } else if (exists && (is_behind(stdout, &old) || is_behind(stderr, &old))) {
        replaced = write_to(is_behind(stdout, &old) ? stdout : stderr, contents);
    } else if (exists && !S_ISREG(old.st_mode)) {
        replaced = write_and_close(output_open(path, O_CREAT | O_APPEND), contents, false);
    } else {
        replaced = swap_in(keeps_links ? of_target : parent,
                           keeps_links ? target : basename(text("%s", path)), exists ? &old : NULL,
                           contents);
    }
    int error = errno;
    if (parent >= 0)
        close(parent);
    if (of_target >= 0)
        close(of_target);
    signal(SIGXFSZ, before);
    errno = error;
    return replaced;
}

static void write_text(FILE *to, const void *contents)
{
    fputs(contents, to);
}

bool file_replace(const char *path, const char *contents)
{
    return file_replace_with(path, (struct contents){write_text, contents});
}

bool file_replace_with(const char *path, struct contents contents)
{
    return replace(path, contents, false);
}

bool file_replace_target(const char *path, const char *contents)
{
    return replace(path, (struct contents){write_text, contents}, true);
}

bool file_append(const char *path, const char *contents)
{
    return output_finish(output_open(path, O_CREAT | O_APPEND), contents);
}

void file_remove(const char *path)
{
    int folder = output_enter_folder(dirname(text("%s", path)), false);
    if (folder >= 0) {
        unlinkat(folder, basename(text("%s", path)), 0);
        close(folder);
    }
}

bool file_begins_with(const char *path, const char *beginning)
{
    struct stat file;
    if (stat(path, &file) || !S_ISREG(file.st_mode) || is_behind(stdout, &file) ||
        is_behind(stderr, &file))
        return false;
    FILE *from = fopen(path, "re");
    if (!from)
        return false;
    while (*beginning && fgetc(from) == (unsigned char)*beginning)
        beginning++;
    fclose(from);
    return !*beginning;
}

const char *path_absolute(const char *path)
{
    char here[PATH_MAX];
    return *path == '/' || !getcwd(here, sizeof here) ? path : text("%s/%s", here, path);
}

bool path_is_same(const char *first, const char *second)
{
    struct stat one, other;
    return !strcmp(first, second) ||
           (!stat(first, &one) && !stat(second, &other) && inode_is_same(&one, &other));
}

const char *folder_temporary(const char *parent)
{
    if (!parent)
        parent = getenv("TMPDIR");
    if (!parent || !*parent)
        parent = "/tmp";
    const char *name = unused_name("cupool-");
    struct temporary *made = allocate(sizeof *made);
    int folder = output_enter_folder(parent, true);
    if (folder < 0 || mkdirat(folder, name, 0700) || !inode_describe(folder, name, &made->status))
        die("cannot make a folder in %s: %s", parent, output_fault(errno));
    close(folder);
    if (!temporaries)
        atexit(folders_remove_temporary);
    made->path = text("%s/%s", path_absolute(parent), name);
    made->next = temporaries;
    temporaries = made;
    return made->path;
}

static int open_real_folder(int at, const char *name)
{
    return openat(at, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Takes over the descriptor, which may be -1. */
static void empty_folder(int folder)
{
    DIR *entries = folder < 0 ? NULL : fdopendir(folder);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        const char *name = entry->d_name;
        if (!strcmp(name, ".") || !strcmp(name, "..") || !unlinkat(folder, name, 0))
            continue;
        empty_folder(open_real_folder(folder, name));
        unlinkat(folder, name, AT_REMOVEDIR);
    }
    closedir(entries);
}

/* Where the parent is shared and not sticky, another user can give its name to something else. */
void folders_remove_temporary(void)
{
    for (; temporaries; temporaries = temporaries->next) {
        int folder = open_real_folder(AT_FDCWD, temporaries->path);
        if (inode_is_behind(folder, &temporaries->status)) {
            empty_folder(folder);
            rmdir(temporaries->path);
        } else if (folder >= 0) {
            close(folder);
        }
    }
}

char **folder_list(const char *folder, const char *ending)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, alphasort);
    if (count < 0)
        return NULL;
    char **paths = allocate(((size_t)count + 1) * sizeof *paths), **end = paths;
    for (int i = 0; i < count; i++) {
        const char *dot = strrchr(entries[i]->d_name, '.');
        if (dot && !strcmp(dot, ending))
            *end++ = text("%s/%s", folder, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return paths;
}

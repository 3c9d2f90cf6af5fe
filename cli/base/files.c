#include "base/files.h"

#include "observe/clock.h"
#include "observe/inode.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

enum { LARGEST_TEXT = 256 << 20 };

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

const char *path_unused_name(const char *beginning)
{
    uint64_t chance = clock_now();
    if (getrandom(&chance, sizeof chance, GRND_NONBLOCK) < 0)
        chance ^= (uint64_t)getpid() << 40;
    return text("%s%016" PRIx64, beginning, chance);
}

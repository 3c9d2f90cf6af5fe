/*
 * Files and folders. A function that fails leaves the cause in errno. Those that write keep to
 * observe/output.h, so output_fault() words it.
 */
#pragma once

#include "base/text.h"
#include "observe/output.h"

/* The bytes and a null after them, for free(); or null. */
char *file_read(const char *path, size_t *size);

/*
 * A file that a person may have saved, as UTF-8 with no byte order mark. Null if it cannot be
 * read; EILSEQ means that it is not text, and EFBIG that it is over 256 MiB.
 */
char *file_read_text(const char *path);
const char *file_fault(void);

/* For iconv, from the first bytes of a text; null for UTF-8. */
const char *file_encoding_of(const char *bytes, size_t size);

/*
 * A reader sees the old contents or the new. Permissions stay, and folders are made. A link to a
 * file is itself replaced. A device, a pipe or one of this process's own outputs is added to.
 */
bool file_replace(const char *path, const char *contents);

/* The same, but a link stays, and the file that it leads to is replaced. */
bool file_replace_target(const char *path, const char *contents);

/* The same as file_replace(), for what is too large to be made in memory first. */
struct contents {
    void (*write)(FILE *to, const void *source);
    const void *source;
};

bool file_replace_with(const char *path, struct contents contents);

bool file_append(const char *path, const char *contents);
void file_remove(const char *path);

/* False for what file_replace() would add to, which is not even read. */
bool file_begins_with(const char *path, const char *beginning);

const char *path_absolute(const char *path);
bool path_is_same(const char *first, const char *second);

/* A new private folder in `parent`, or with null in TMPDIR. It is removed at the exit. */
const char *folder_temporary(const char *parent);
void folders_remove_temporary(void);

/* The paths of the files whose names end like this, in order; or null. */
char **folder_list(const char *folder, const char *ending);

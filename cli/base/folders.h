/* Temporary folders, and what a folder holds. */
#pragma once

#include "base/text.h"

/* A new private folder in `parent`, or with null in TMPDIR. It is removed at the exit. */
const char *folder_temporary(const char *parent);
void folders_remove_temporary(void);

/* The paths of the files whose names end like this, in order; or null. */
char **folder_list(const char *folder, const char *ending);

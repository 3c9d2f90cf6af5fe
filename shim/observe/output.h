/* Where an output file may go. */
#pragma once

#include <limits.h>

/*
 * Opens the folder that is to hold the file, for openat() and its like, and gives the file's name
 * in there. Links are followed, the last one too, but none that another user may have planted in a
 * shared folder: that gives ELOOP. So open the name with O_NOFOLLOW or O_EXCL. Returns -1 with
 * errno set on failure.
 */
int output_open_folder(const char *path, char name[NAME_MAX + 1]);

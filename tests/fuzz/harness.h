/*
 * Runs the command's code again and again in one process. That code may exit, and leaves memory
 * and files for the exit to release, so the harness catches the one and releases the others.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Each target has this. A null follows the bytes, and the target may change them. */
void fuzz(char *bytes, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : broken(__FILE__, __LINE__, #condition))
_Noreturn void broken(const char *file, int line, const char *condition);

/* The path of a file with these contents, until the next call. */
const char *file_with(const void *bytes, size_t size);

/* The status with which the work ended the command, or -1 if it returned. */
int status_of(void (*work)(void *), void *argument);

/* What the last such work wrote. */
const char *last_output(void);
const char *last_errors(void);

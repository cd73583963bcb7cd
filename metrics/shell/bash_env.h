/*
 * The variables that have bash scripts traced unedited, for whoever sets them: a traced shell, or
 * pmweave record. It needs libc alone.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* When the traced job began, in ns of CLOCK_REALTIME. A script written later may hold values. */
#define SINCE_VARIABLE "WEAVE_SINCE"
/* The shell_text_hash(), in decimal, of a string for `bash -c` that is known to hold no values. */
#define LITERAL_VARIABLE "WEAVE_LITERAL"

/* The value of BASH_ENV that has bash read auto.bash at `path`, for the caller to free. NULL for
 * lack of memory. */
char *bash_env_for(const char *path);

/* Whether `value`, which may be NULL, names the auto.bash of this or another installation. */
bool bash_env_is_ours(const char *value);

/* The argument that follows the last option like -c in `arguments`, or NULL. */
const char *command_string_in(const char *const *arguments);

/* Whether the script at `path` is known to hold no values: it is not a pipe, and last changed
 * before `since`. One that cannot be found now was there when the shell read it, and passes. */
bool is_own_script(const char *path, int64_t since);

/* From the value of SINCE_VARIABLE, or the present time if that is NULL. */
int64_t job_start_time(const char *value);

/* FNV-1a, of at most `length` bytes of a string. */
uint32_t shell_text_hash(const char *text, uint64_t length);

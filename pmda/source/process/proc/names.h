/* What a running process is called, and which of its arguments may be recorded. */
#pragma once

#include "metrics/util/procfs.h"

/* Its executable or, for a script, its file; without the directory. "" if that cannot be told now.
 */
void process_name_read(int32_t pid, char *name, size_t size);

/* The first of its arguments that could be a script with a name too long for perf; or "". */
void process_script_read(int32_t pid, char *name, size_t size);

/* `start` is NAME=. Returns the value in the contents of /proc/PID/environ, or NULL. */
const char *environment_find(const struct buffer *environment, struct text start);

/* Whether the executable at `path` is a shell that can make spans of its own. */
bool is_traceable_shell(const char *path);

/* `name` and those arguments that name an existing file, since any other may be a secret. With
 * PCP_TRACE_EXPAND=1 it is all of them, masked. For the caller to free; NULL if none is kept. */
char *process_command_read(int32_t pid, uint32_t uid, const char *name);

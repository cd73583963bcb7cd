/*
 * What a traced shell passes to the programs that it runs. It is added at each exec, so the
 * script's own variables stay as they were.
 */
#pragma once

#include "shell/common/span.h"

#include <sys/types.h>

/* Names the script whose span the caller has started already: PID:REAPER:NAME. */
#define SCRIPT_VARIABLE "WEAVE_SCRIPT"
/* The user's own BASH_ENV, while that names auto.bash. */
#define CHAINED_VARIABLE "WEAVE_BASH_ENV"

/* What the program is told of the trace. */
struct exec_context {
    struct traceparent context;
    const char *inherited; /* the TRACEPARENT that this shell took up, or NULL */
    bool traces_commands;
    const char *literal; /* an argument for -c that holds no values, or NULL */
    const char *script;  /* the name of the span, if it is the script that is about to run */
    pid_t reaper;        /* who will end that span, or 0 */
};

/* The path of a file that is installed beside this library, valid until the next call. */
const char *installed_file(const char *name);

/* Once, before the first fork. `since` is when the job began. */
void environment_prepare(int64_t since);

#define TRACEPARENT_START "TRACEPARENT="

enum {
    ENVIRONMENT_USUAL_MAX = 128
};

/* For the stack (see hot.h). What does not fit is allocated, and left for the exec to free. */
struct exec_environment {
    char **entries; /* up to a NULL */
    size_t count, used;
    char *usual[ENVIRONMENT_USUAL_MAX];
    char traceparent[sizeof TRACEPARENT_START + EMIT_TRACEPARENT_SIZE];
    char text[192];
};

/* Makes `original` with the additions; false for lack of memory. */
bool environment_build(struct exec_environment *environment, char *const original[],
                       const struct exec_context *exec);

/* Whether the caller has started this script's span, and if so who will end it. */
bool environment_names_script(const char *script, pid_t *reaper);

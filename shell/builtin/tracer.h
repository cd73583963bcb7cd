/*
 * This shell's part in a trace, and what its script asks for. Without a ring directory nothing is
 * recorded. commands.h and processes.h turn what the hooks see into spans.
 *
 * bash has one thread. Only children_reaped() may interrupt any of these, from a signal handler.
 */
#pragma once

#include "shell/common/call.h"

#include <sys/types.h>

struct tracer {
    bool is_open; /* there is a ring directory */
    bool is_on;
    char *inherited;            /* the TRACEPARENT that was taken up */
    struct traceparent outside; /* what it names */

    uint64_t own_span;        /* which stands for this whole process, and ends with it */
    bool is_subshell;         /* forked by a traced shell, and not since replaced by an exec */
    pid_t reaper;             /* the parent that will end the span, or 0 */
    bool traps_have_values;   /* one was set by text that may hold values */
    bool aliases_have_values; /* likewise */
};

extern struct tracer tracer;

void tracer_on(void);
void tracer_off(void);
void tracer_begin(const struct trace_call *call);
void tracer_end(const struct trace_call *call);
void tracer_mark(const struct trace_call *call);
void tracer_value(const struct trace_call *call);
/* False if there is no span to be the child of. */
bool tracer_context(struct traceparent *context);

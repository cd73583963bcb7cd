/* The arguments of pcp_trace, read alike for every shell. */
#pragma once

#include "shell/common/span.h"

enum verb {
    VERB_NOTHING, /* init, or a call that has been complained about */
    VERB_ON,
    VERB_OFF,
    VERB_BEGIN,
    VERB_END,
    VERB_MARK,
    VERB_VALUE,
    VERB_CONTEXT,
    VERB_SSH,
    VERB_SUDO,
};

enum {
    WRONG_CALL = 2
};

/* It points into the arguments. */
struct trace_call {
    enum verb verb;
    const char *name;
    char *const *fields; /* KEY=VALUE, up to a NULL */
    bool is_cut;         /* there were more, which did not get here */
    int status;          /* of `end`, or NO_STATUS */
    double value;
};

/* Where a call was made. */
struct call_site {
    struct traceparent context;
    const char *file; /* or NULL */
    int line;
    int32_t pid;  /* 0 for this process */
    int64_t time; /* 0 for now */
};

/*
 * Reads the arguments, up to a NULL, and returns the status for pcp_trace. A mistake gets one line
 * on standard error. Only one in the script's own text gives WRONG_CALL: a bad value, which may
 * turn up on any night, must not end a script that has `set -e`.
 */
int call_parse(char *const *arguments, struct trace_call *call);

/* Prints "pcp_trace: " and the message as one line, with no control characters. */
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Takes up PCP_TRACE_MASK, which may be NULL, and complains once if it is bad. */
void use_mask_patterns(const char *patterns);

void call_begin(const struct trace_call *call, const struct call_site *site, uint64_t id);
void call_end(const struct trace_call *call, const struct call_site *site, uint64_t id);
void call_mark(const struct trace_call *call, const struct call_site *site);

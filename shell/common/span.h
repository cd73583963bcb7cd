/* A shell's spans and their fields, on the way to the ring. */
#pragma once

#include "pmda/libweave/emit.h"
#include "metrics/shell/syntax.h"

enum span_kind {
    KIND_COMMAND,
    KIND_FUNCTION,
    KIND_SOURCE,
    KIND_SCRIPT,
    KIND_SUBSHELL,
    KIND_SUBSTITUTION,
    KIND_PIPELINE,
    KIND_SPAN
};

enum {
    SPAN_COMMAND_SIZE = 2048,
    SPAN_FILE_SIZE = 512,
};

/* All that is known of a span at its start. */
struct shell_span {
    uint64_t id;
    struct traceparent context; /* its span is the parent, or 0 */
    int64_t start;
    enum span_kind kind;
    int32_t pid; /* 0 for this process */
    int line;    /* 0 for none */
    bool background;
    bool parent_may_end; /* see emit.h */
    bool cut;
    bool makes_secret;      /* its substitutions are part of a secret */
    bool name_may_be_value; /* unless the shell finds a command of that name */
    char name[COMMAND_NAME_SIZE];
    char file[SPAN_FILE_SIZE];
    char command[SPAN_COMMAND_SIZE];
};

/* How a span ended. */
struct span_outcome {
    int64_t time; /* 0 for now */
    int status;   /* or NO_STATUS */
    int signal;   /* that killed it, or 0 */
    int64_t cpu;  /* ns used by its process and those that it reaped; 0 if unknown */
    bool inferred;
    bool unfinished;
    bool background;       /* which was not known at its start */
    enum span_kind kind;   /* what it turned out to be; KIND_COMMAND changes nothing */
    const char *command;   /* in place of what was known at its start */
    const char *waited;    /* these three may be NULL */
    const char *arguments; /* expanded, and already masked */
};

enum {
    NO_STATUS = -1
};

/* Fills in a new span, named after its kind, or after its file if it is a script. `file` may be
 * NULL. */
void span_init(struct shell_span *span, enum span_kind kind, const char *file, int line);

/* Gives it its masked text and a name to match. `withheld` keeps nothing but the name. */
void span_set_command(struct shell_span *span, const char *text, bool withheld);

/* For a command whose output may turn out to be a secret: see mask_written_words(). */
void span_mask_written_words(struct shell_span *span);

void span_set_name(struct shell_span *span, const char *name);

/* For a span with name_may_be_value, if there is no such command. */
void span_hide_name(struct shell_span *span);

/* These may run in a signal handler. span_start() is false if the span was dropped. */
bool span_start(const struct shell_span *span);
void span_end(uint64_t id, const struct span_outcome *outcome);
void span_whole(const struct shell_span *span, const struct span_outcome *outcome);

/* From the status that wait(2) gives. */
struct span_outcome outcome_of_process(int wait_status);

/* Joins the trace that a TRACEPARENT names, or makes a new one if it is NULL or malformed. */
struct traceparent context_from(const char *traceparent);

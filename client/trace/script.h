/* What the fields of a script's or a program's span say. Other spans have none of it. */
#pragma once

#include "client/trace/store.h"

#define SAMPLED_END_ERROR (100 * MILLISECOND)

/* The texts are borrowed from the store, and may be empty. */
struct script_span {
    struct text file, command;
    struct text waited;  /* the ids of the background jobs that it waited for, between spaces */
    struct text program; /* what really ran, if a command's name does not say */
    int32_t line;        /* or 0 */
    int64_t cpu;         /* ns that its process and their descendants used, or -1 */
    int64_t own_cpu;     /* the same without descendants, or -1 */
    int64_t runnable;    /* ns that they waited for a CPU, or 0 */
    int32_t signal;      /* that killed it, or 0 */
    bool is_background;
    bool is_watched;   /* by the source `process` */
    bool is_sampled;   /* so that its end may be late by up to SAMPLED_END_ERROR */
    bool is_forked;    /* it ran no program of its own */
    bool is_container; /* a function, a script, a sourced file, or between begin and end */
    bool is_pipeline;  /* which carries the pid of its first stage */
    bool is_grouping;  /* a pipeline, a subshell or a substitution */
};

struct script_span script_span_of(const struct store *store, record_ref ref);
/* The same as its `is_container`, for an event that is in no store. */
bool event_is_container(const struct event *event);
/* The program that really ran, or else the span's name. */
struct text span_real_name(const struct store *store, record_ref ref);

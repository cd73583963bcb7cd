/* What the fields of a script's span say. The spans of other sources have none of it. */
#pragma once

#include "client/trace/store.h"

/* The texts are borrowed from the store, and may be empty. */
struct script_span {
    struct text file, command;
    struct text waited; /* the ids of the background jobs that it waited for, between spaces */
    int32_t line;       /* or 0 */
    int64_t cpu;        /* ns that its process and their descendants used, or -1 */
    bool is_background;
    bool is_container; /* a function, a script, a sourced file, or between begin and end */
    bool is_grouping;  /* a pipeline, a subshell or a substitution */
};

struct script_span script_span_of(const struct store *store, record_ref ref);

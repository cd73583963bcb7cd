/* pmweave query: prepares a statement, reads what it needs of the sources, and prints its rows. */
#pragma once

#include "client/query/results.h"
#include "client/runs/find.h"

struct query_options {
    const char *sql;
    enum result_format format;
    size_t memory;
    struct feed_options sources;     /* without `metrics`, the statement says which it needs */
    const struct chosen_run *chosen; /* its `run` may be NULL */
};

/* Returns the exit status. For the main thread. */
int query_answer(const struct query_options *options);

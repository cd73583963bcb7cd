/* The table runs. No I/O. */
#pragma once

#include "client/query/table.h"
#include "client/runs/find.h"

/* A row is a place in found->list.runs. */
struct run_table {
    struct query_table table;
    const struct found_runs *found;
    struct time_cache time_cache;
};

void run_table_init(struct run_table *runs);
/* Adds `only`; or if that is NULL, the runs whose roots pass `filter`. It borrows `found`. */
void run_table_fill(struct run_table *runs, const struct found_runs *found,
                    const struct run_summary *only, const char *filter);

/* Runs as `pmweave runs` prints them. */
#pragma once

#include "client/runs/find.h"
#include "metrics/util/format.h"

/* How wide the columns of some runs are. */
struct run_columns {
    int id, host;
    bool has_blocks; /* the terminal can show the block characters of a trend */
    bool is_narrow;  /* the trend and the host are left out */
};

struct run_columns run_columns_of(const struct found_runs *found);

/* Each adds one line. */
void run_add_heading(struct buffer *out, const struct run_columns *columns);
void run_add_row(struct buffer *out, const struct run_columns *columns,
                 const struct found_runs *found, const struct run_summary *run);
void run_add_json(struct buffer *out, struct time_cache *times, const struct found_runs *found,
                  const struct run_summary *run);

/* What the dashboard is asked to show. */
#pragma once

#include "client/feed/feed.h"
#include "client/runs/find.h"

struct dashboard_options {
    struct feed_options sources;     /* with no metrics, the usual ones are charted */
    const struct chosen_run *chosen; /* the one run of those sources to start with, or NULL */
    const char *view_file;           /* or NULL */
    struct string_list commands;     /* as typed after a colon; run when the view is first shown */
    size_t memory_limit;
    int columns, rows;         /* if not 0: print one frame of that size, and use no terminal */
    const char *first_message; /* shown until the first key; or NULL */
};

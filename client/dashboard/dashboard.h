/* Runs the dashboard, for `pmweave` itself and for subcommands that end in it. Main thread only. */
#pragma once

#include "client/feed/feed.h"

struct dashboard_options {
    struct feed_options sources; /* with no metrics, the usual ones are charted */
    const char *view_file;       /* or NULL */
    struct string_list commands; /* as typed after a colon; run when the view is first shown */
    size_t memory_limit;         /* 0 for the default */
    int columns, rows;           /* if not 0: print one frame of that size, and use no terminal */
    const char *first_message;   /* shown until the first key; or NULL */
};

/*
 * Returns an exit status, having printed the cause of a failure. It also returns, with the
 * terminal and the signal handlers as they were, on SIGINT, SIGTERM or SIGHUP, or a lost terminal.
 */
int dashboard_run(const struct dashboard_options *options);

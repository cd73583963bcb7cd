/* Reads sources and prints where their time went. For the main thread. */
#pragma once

#include "client/feed/feed.h"

enum report_format {
    REPORT_TEXT,
    REPORT_JSON,
    REPORT_FOLDED
};

struct report_options {
    struct feed_options sources;
    struct string_list earlier; /* archives of a run to compare with, or none */
    enum report_format format;
    size_t top; /* entries of each list; 0 for the format's default */
};

/* Returns an exit status, having printed the cause of a failure. */
int report_run(const struct report_options *options);

/* Reads sources and prints where their time went. For the main thread. */
#pragma once

#include "client/runs/find.h"

enum report_format {
    REPORT_TEXT,
    REPORT_JSON,
    REPORT_FOLDED
};

enum {
    EXIT_SLOWER = 3
};

/* How much longer than usual a run may take: the sum of both parts. */
struct slowdown_limit {
    bool is_set;
    double share;
    int64_t length;
};

struct report_options {
    struct feed_options sources;
    const struct chosen_run *chosen;  /* the run that they are narrowed to, or NULL */
    const struct feed_options *given; /* what they were before that; NULL without `earlier` */
    struct string_list earlier;       /* archives of the runs to compare with, or none */
    struct slowdown_limit limit;      /* against those */
    enum report_format format;
    size_t top; /* entries of each list; 0 for the format's default */
};

/* Returns an exit status, having printed the cause of a failure. */
int report_run(const struct report_options *options);

/* Prints on stderr the conclusion for an archive of that many events, unless they are too many to
 * be quick about. Whatever goes wrong in that, the caller goes on. */
void report_conclude(const char *archive, uint64_t events);

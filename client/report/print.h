/* A run as text, as JSON and as folded stacks. */
#pragma once

#include "client/report/changes.h"

/* What is printed, and how much of it. */
struct report_view {
    const struct profiled_run *run;
    const struct comparison *comparison; /* or NULL */
    int64_t length;                      /* of the run */
    int64_t usual;                       /* the median length of the runs of its name, or 0 */
    bool is_whole;                       /* these two are of all the spans, and not of one run */
    size_t top;                          /* entries of each list; 0 for the format's default */
    size_t width;                        /* of the terminal; 0 to cut nothing */
};

void report_as_text(struct buffer *out, const struct report_view *view);
void report_as_json(struct buffer *out, const struct report_view *view);

/* A line for each stack: its names, outermost first, and its self time in microseconds. */
void report_as_folded(struct buffer *out, const struct profiled_run *run);

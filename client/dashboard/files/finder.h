/* Reads files for the next match or failure, in ever longer stretches from where it begins. */
#pragma once

#include "client/dashboard/files/pass.h"
#include "client/dashboard/state/view.h"

/* All zeros is idle. */
struct finder {
    uint64_t serial; /* of the view's seek */
    struct view_state *view;
    struct store *past, *nearest; /* the last event of each; either may be NULL */
    bool has_passed, went_round;
    int64_t origin, length;    /* of the search, and of the next stretch */
    int64_t nearest_start;     /* on the axis */
    struct time_range stretch; /* likewise; of the starts that are looked at now */
};

/* For SEEK_READING. `is_indexed`: a short stretch is read sooner than a long one. */
enum work finder_advance(struct finder *finder, struct pass *pass, struct view_state *view,
                         bool is_indexed);
void finder_clear(struct finder *finder);

/* Whether the view would show the event, and its pattern matches it. */
bool view_matches_event(struct view_state *view, size_t host, const struct event *event);

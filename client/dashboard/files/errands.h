/*
 * What a view needs of files that are not held whole: the next match, the selection's relatives,
 * the count of matches, and the events to analyse. The most urgent is read while the others pause.
 */
#pragma once

#include "client/dashboard/files/finder.h"
#include "client/dashboard/files/relatives.h"

/* All zeros is closed. */
struct errands {
    struct feed_options sources;
    ARRAY_OF(char *) texts; /* which those point to */
    struct pass near, census, survey;
    const struct pass *awaited; /* after WORK_WAITING */
    struct finder finder;
    struct relatives relatives;
    struct view_state *view;
    struct buffer key;
};

/* Copies what it needs of the sources, and forgets all that was begun. */
void errands_open(struct errands *errands, const struct feed_options *sources, const char *filter);
void errands_close(struct errands *errands);

/* One short step. `is_indexed` is as for finder_advance(). */
enum work errands_advance(struct errands *errands, struct view_state *view, bool is_indexed);
/* Whether a pass could not open the files since the last call. */
bool errands_take_failure(struct errands *errands, struct error *error);

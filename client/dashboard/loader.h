/*
 * Moves a feed's items into a model. Of files that are too large to hold, or to read in a moment,
 * it reads the window that the screen needs: as it is if that is quick, and else folded.
 */
#pragma once

#include "client/dashboard/files/refolder.h"
#include "client/dashboard/model/columns.h"

enum reading {
    READING_NOTHING,
    READING_OVERVIEW, /* of all the files; the first time with their events, whole or folded */
    READING_WINDOW,
    READING_AHEAD, /* every event, since there is room, while a window is shown */
};

struct loader {
    struct feed *feed;
    struct model *model;
    void (*notify)(void *context, const struct notice *notice);
    void *context;
    bool has_ended;
    bool reads_ahead; /* may be set */

    /* Private. */
    enum reading reading;
    bool needs_overview, is_untouched;
    bool lacks_samples; /* the window that is shown has only those of the overview */
    bool is_indexed;
    bool is_too_large;       /* to hold whole */
    bool is_filtered;        /* by the feed, which its estimates ignore */
    struct time_range asked; /* what is being read, without its margin */
    struct coverage crowded; /* the last that did not fit */
    struct time_range estimated;
    int64_t estimate;
    struct table told;
    struct fold_rules rules;
    struct refolder *refolder; /* or NULL */
};

/* Makes the model. The feed stays the caller's, and has just been opened. */
void loader_start(struct loader *loader, struct feed *feed, size_t memory_limit, bool is_filtered);
void loader_end(struct loader *loader);

/* Takes up to `limit` items without waiting, and returns their number. */
size_t loader_pump(struct loader *loader, size_t limit);

/* Reads what the model lacks for that axis. Call it whenever the axis or the rules have changed,
 * before the next loader_pump(). `is_moving`: a window that is being read is not given up. */
void loader_show(struct loader *loader, const struct axis *axis, struct fold_rules rules,
                 bool is_moving);

bool loader_set_filter(struct loader *loader, const char *filter, struct error *error);
bool loader_set_metrics(struct loader *loader, struct string_list metrics, struct error *error);

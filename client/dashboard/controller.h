/* Joins a view to a feed: loads events, lays them out, and passes on the view's requests. */
#pragma once

#include "client/dashboard/loader.h"
#include "client/dashboard/state/view.h"
#include "metrics/config/config.h"

struct controller {
    const struct dashboard_options *options; /* for dashboard.c */
    bool is_screenshot;
    struct config *saved;
    struct view_state *view;
    struct loader loader;
    struct grid grid;
    bool is_settled; /* the feed had no more to give */
    bool is_busy;    /* there is more work to do at once */
    bool is_frozen;  /* while set, nothing is taken from the feed */
    bool has_failed; /* a screenshot lacks something that was asked for */
    int64_t tidy_due;
};

/* For the loader; the context is the controller. */
void controller_take_notice(void *context, const struct notice *notice);
/* The view's metrics with each sum replaced by its parts. The caller frees `items`. */
struct string_list controller_metrics(const struct view_state *view);

/* Passes on to the feed what the view wants, and reads the window that the cursor is in. */
void controller_apply_requests(struct controller *controller);
/* Does a few ms of whatever there is to do, and returns whether there was anything. */
bool controller_work(struct controller *controller);

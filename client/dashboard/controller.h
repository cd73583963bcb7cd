/* Joins a view to a feed: loads events, lays them out, and passes on the view's requests. */
#pragma once

#include "client/dashboard/files/errands.h"
#include "client/dashboard/loader.h"
#include "client/dashboard/options.h"
#include "client/dashboard/state/view.h"
#include "metrics/config/config.h"

struct controller {
    const struct dashboard_options *options;
    bool is_screenshot;
    struct config *saved;
    struct view_state *view;
    struct loader loader;
    struct errands errands;
    char *run_filter; /* which keeps the feed to one run; or NULL */
    struct grid grid;
    bool is_settled; /* the feed had no more to give */
    bool is_busy;    /* there is more work to do at once */
    bool is_waiting; /* an errand has more to do once its feed has */
    bool is_frozen;  /* while set, nothing is taken from the feed */
    bool has_failed; /* a screenshot lacks something that was asked for */
    int64_t tidy_due;
    uint64_t undecided_events; /* that the user was told of */
};

/*
 * Opens the sources in place of any that are open, and gives the view their model. With `run`,
 * which is one of `found`, they are narrowed to it. On failure nothing changes.
 */
bool controller_open(struct controller *controller, const struct found_runs *found,
                     const struct run_summary *run, enum feed_failure *failure,
                     struct error *error);
void controller_close(struct controller *controller);
/* Between live samples. */
int64_t controller_interval(const struct controller *controller);

/* Passes on to the feed what the view wants, and reads the window that it shows. */
void controller_apply_requests(struct controller *controller);
/* The latter alone. */
void controller_load_shown(struct controller *controller);
/* Does a few ms of whatever there is to do, and returns whether there was anything. */
bool controller_work(struct controller *controller);
/* For poll(): it becomes readable when there is more to do. */
int controller_descriptor(const struct controller *controller);
/* Of files: whether all that the screen shows is final. */
bool controller_is_done(const struct controller *controller);

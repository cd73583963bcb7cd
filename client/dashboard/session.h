/* A view joined to a feed: the work that goes on behind the screen, with or without a terminal. */
#pragma once

#include "client/dashboard/dashboard.h"
#include "client/dashboard/loader.h"
#include "client/dashboard/state/view.h"
#include "metrics/config/config.h"

struct session {
    const struct dashboard_options *options;
    struct config *saved;
    struct view *view;
    struct loader loader;
    struct grid grid;
    bool is_settled; /* the feed had no more to give */
    bool is_busy;    /* there is more work to do at once */
    bool is_frozen;  /* nothing more is taken from the feed */
    bool has_failed; /* a screenshot lacks something that was asked for */
    int64_t tidy_due;
};

/* Monotonic. */
int64_t session_clock(void);

/* For the loader; the context is the session. */
void session_take_notice(void *context, const struct notice *notice);
/* The view's metrics with each sum replaced by its parts. The caller frees `items`. */
struct string_list session_metrics(const struct view *view);

/* Passes on to the feed what the view wants, and reads the window that the cursor is in. */
void session_grant_wishes(struct session *session);
/* Does a few ms of whatever there is to do, and returns whether there was anything. */
bool session_work(struct session *session);

/* A reading of the files on a feed of its own, so that it can pause while the screen's goes on. */
#pragma once

#include "client/dashboard/model/model.h"

enum work {
    WORK_NONE,    /* there was nothing to do */
    WORK_DONE,    /* a step of it */
    WORK_WAITING, /* for the pass's feed */
};

/* The feed is opened when it is first needed. */
struct pass {
    const struct feed_options *sources; /* borrowed */
    struct feed *feed;
    bool has_ended;
    struct error failure; /* if it has a message, the files could not be opened */
};

/* Returns whether it wants more. */
typedef bool event_reader(void *context, size_t host, const struct event *event);

/* Each event that meets the corrected range, and the model's window, will come once. */
void pass_begin(struct pass *pass, const struct model *model, struct time_range range);
/* Takes about a millisecond. */
enum work pass_step(struct pass *pass, event_reader *reader, void *context);
double pass_progress(const struct pass *pass);
void pass_close(struct pass *pass);

/* How much on either side of `time` is read in about a hundredth of a second. */
int64_t pass_quick_length(const struct model *model, int64_t time);

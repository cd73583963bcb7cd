/*
 * The span of the recorded command. The archive gets its end from the agent, unless recording has
 * stopped or the agent has failed by then. This is what the recorder needs to end it itself.
 */
#pragma once

#include "client/feed/types/observer.h"
#include "client/record/job.h"

struct root_span {
    const struct recorded_command
        *_Atomic ended;     /* the main thread sets it; the rest is the host's */
    struct event_head head; /* as last seen; or as expected, with no id if none is */
    struct buffer name, fields;
    bool was_seen, was_running;  /* the latter, in the archive */
    bool is_written, is_dropped; /* the end that the agent gave */
};

/* For a command that is held. */
void root_span_expect(struct root_span *root, const struct watched_job *job, pid_t pid);
void root_span_free(struct root_span *root);

/* Looks for it in a batch that is to be written. Returns whether its end is there without the
 * status, which root_span_take_exit() can give. */
bool root_span_note(struct root_span *root, const pmValueBlock *batch);
/* Likewise in one that will not be. Returns whether its end is there. */
bool root_span_rescue(struct root_span *root, const pmValueBlock *batch);

/* Once `ended` is set: takes what wait4() gave, for want of the agent's word. `lead` is how far the
 * host's time is ahead of the wall clock. */
void root_span_take_exit(struct root_span *root, int64_t lead);

/* Returns whether the archive lacks its end, and `filter`, which may be NULL, would pass that.
 * `event` borrows from `root`. */
bool root_span_is_owed(const struct root_span *root, const char *filter, const char *host,
                       struct event *event);

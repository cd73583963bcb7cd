/*
 * The critical path: the chain of work that decided when a run ended. Use it through causes.h.
 *
 * The walk goes back in time from the end of the run. Within a span it steps into the child that
 * ended last, from a wait to the other party, and from a span's start into its parent.
 */
#pragma once

#include "client/analysis/activity.h"
#include "client/analysis/edges.h"

struct path_step {
    int64_t from, to;
    uint32_t span;
    bool is_between; /* it lies outside the span, which tells only the thread */
    enum edge_kind edge;
    struct activity_slice slice;
    uint32_t woken;      /* the state that followed a wait, if it names the waker; or NO_SPAN */
    uint64_t thread;     /* its thread_key() */
    struct text held_up; /* a lock that the run was waiting for meanwhile */
};

struct path_walk;

/* See causes_options for `member`. Gives the run's `whole` range, and the part of it in the tree's
 * scope, which the steps cover. */
struct path_walk *path_walk_new(struct activity_reader *reader, uint32_t member,
                                struct time_range *whole, struct time_range *range);
void path_walk_free(struct path_walk *walk);

/* The next step back in time. False at the start of the run. */
bool path_walk_next(struct path_walk *walk, struct path_step *step);

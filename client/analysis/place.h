/* Where the walk of the critical path stands, and the places that it can go to from there. */
#pragma once

#include "client/analysis/activity.h"
#include "client/trace/thread_map.h"

/* A parent that goes on this soon after a child's end was waiting for that child. */
#define JUST_ENDED (50 * MILLISECOND)

/* Its span is NO_SPAN if there is no such place. */
struct place {
    uint32_t span;
    int32_t tid;        /* 0 in the span's own thread; or else the walk follows this thread */
    bool is_between;    /* the thread has no span here, and `span` is any other of its own */
    bool is_from_above; /* so a child that is running is the one that was waited for */
    uint32_t avoided;   /* but not this child, from which the walk came */
    int64_t birth;      /* of that thread, as far as the walk goes */
};

#define NOWHERE ((struct place){.span = NO_SPAN})

enum {
    WORKERS_MAX = 256 /* threads, copies or stages that one search considers */
};

/* Set `reader` and `threads.tree`, and the rest to zero. */
struct place_finder {
    struct activity_reader *reader;
    struct thread_map threads;
    bool follows_threads; /* from one marker to the one before, and not to their common parent */

    /* Private. */
    struct table earliest;
    uint32_t ended[64]; /* by span: how many of its children had ended when that was last asked */
};

void place_finder_clear(struct place_finder *finder);

static inline struct place place_in(uint32_t span)
{
    return (struct place){span, .is_from_above = true, .avoided = NO_SPAN};
}

struct place place_between(const struct tree *tree, uint32_t span, int64_t birth);
/* A thread other than the first, where its process has a span but it has none of its own. */
struct place place_beside(struct place_finder *finder, uint32_t process, int32_t tid, int64_t time);

/* As activity_before() takes it. */
uint64_t place_thread(const struct tree *tree, const struct place *place);

/* When the walk has to leave it. */
int64_t place_start(struct place_finder *finder, const struct place *place, int64_t time);
/* Where it goes then. */
struct place place_above(struct place_finder *finder, const struct place *place, int64_t time);

/* The child to enter next, going back from `time`; NO_SPAN if none ends after `limit`. */
uint32_t place_child(struct place_finder *finder, const struct place *place, int64_t time,
                     int64_t limit);

/* Where the thread of `span` was just before `time`. */
struct place place_of_thread(struct place_finder *finder, uint32_t span, int64_t time);

/* The kernel's state that follows the wait which the place is in, if it names a waker; or NO_SPAN.
 */
uint32_t place_woken(struct place_finder *finder, const struct place *place, int64_t time);
/* Where that waker was, if it belongs to the run of `waiter`. Without programs to tell that, any
 * thread does, and one that was there before the trace began is a bystander. */
struct place place_of_waker(struct place_finder *finder, uint32_t woken, uint32_t waiter,
                            int64_t time, bool *is_bystander);

/* For a stage of a pipeline that was idle and has no waits: the stage that did the work. */
struct place place_of_busy_stage(struct place_finder *finder, uint32_t span, int64_t time);

/* For whom a thread waited, where its wait names nobody: another thread, or a forked worker. */
#pragma once

#include "client/analysis/place.h"

/* Whether it is most likely another thread that ended the wait. */
static inline bool wait_is_for_thread(const struct tree_wait *wait)
{
    return wait->kind == WAITS_FUTEX || wait->kind == WAITS_UNKNOWN || wait->was_woken;
}

/* Whether it may be many short sleeps, between which the thread looked whether to go on. */
static inline bool wait_is_polling(const struct tree_wait *wait)
{
    return wait->kind == WAITS_SLEEP && !wait->has_expired && !wait->was_woken &&
           (wait->cpu > 0 || wait->range.end - wait->range.start < SAMPLED_END_ERROR);
}

/* A stretch in which one thread was never idle. */
struct awaited_work {
    struct place place;
    struct time_range range; /* on the tree's times; it starts before the time that was asked for */
};

/* The work whose end let the place's `wait` end, if one thread of the process stands out. */
struct awaited_work place_of_awaited(struct place_finder *finder, const struct place *place,
                                     const struct tree_wait *wait, int64_t time);

/* Another thread of the process that was at work just before `time`. Raises `from` to when that may
 * have been different. Sets `cpus` to what the threads kept busy then, or to 1 if none is known. */
struct place place_of_worker(struct place_finder *finder, const struct place *place, int64_t time,
                             int64_t *from, float *cpus);
/* The same among a pool of processes: the copies that the span's process, or its parent, forked. */
struct place place_of_copy(struct place_finder *finder, uint32_t span, int64_t time, int64_t *from);

/* Whether `child` was run by a thread that cannot have ended `wait`, a futex of its parent's first
 * thread, since it was then blocked itself. */
bool place_is_bystanders(struct place_finder *finder, uint32_t child, const struct tree_wait *wait);

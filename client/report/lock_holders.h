/* Who held a program's lock while others waited for it, and what they did meanwhile. No I/O. */
#pragma once

#include "client/analysis/locks.h"

struct named_time {
    const char *name; /* printable */
    int64_t time;
};

/* All the holds of one lock that were taken at one site. */
struct lock_holder {
    char *site;  /* printable, and empty if it is not known */
    int32_t tid; /* of the longest hold, or 0 */
    bool has_other_threads;
    bool has_stuck_waiter; /* whose wait may have no known length */
    uint64_t holds;        /* 0 if only its waiters tell of it */
    int64_t held, longest;
    int64_t delaying;                      /* summed over the threads that waited */
    ARRAY_OF(struct named_time) meanwhile; /* the holding threads' spans, the longest first */
    struct table places;                   /* private: by name, in `meanwhile` */
};

static inline bool lock_holder_delayed(const struct lock_holder *holder)
{
    return holder->delaying > 0 || holder->has_stuck_waiter;
}

/* Of one lock. All zeros is empty. */
struct lock_holders {
    ARRAY_OF(struct lock_holder *) ranked; /* once finished, the most delaying first */

    /* Private. */
    struct table by_site;
    ARRAY_OF(struct held_stretch) holds, waits;
};

/* What each thread holds, over all locks. All zeros is empty. */
struct holding_threads {
    struct table by_id;
};

/* Give every span to one of these two, in order of time: those of locks to the first. */
void lock_holders_add(struct lock_holders *holders, struct holding_threads *threads, size_t host,
                      const struct event *span, struct lock_role role);
void holding_threads_add(struct holding_threads *threads, size_t host, const struct event *span);

void lock_holders_finish(struct lock_holders *holders);
void lock_holders_free(struct lock_holders *holders);
void holding_threads_free(struct holding_threads *threads);

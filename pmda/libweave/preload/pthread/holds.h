/*
 * Finds out which holds of a lock kept another thread waiting, and records those at their release.
 * Any thread or signal handler may call these. They keep errno, and write nothing to a lock.
 */
#pragma once

#include "pmda/libweave/preload/pthread/sites.h"
#include "pmda/libweave/preload/wrap.h"

#include <pthread.h>

enum lock_kind {
    LOCK_MUTEX,
    LOCK_READ,
    LOCK_WRITE
};

/* After a thread has got the lock. */
void hold_begin(const void *lock, enum lock_kind kind, const void *site);

struct ended_hold {
    int64_t start, end; /* `end` is 0 if the hold gets no record */
    const void *site;
};

/* The first goes before the release, and the second after it, so as not to lengthen the hold. */
struct ended_hold hold_end(const void *lock, enum lock_kind kind);
void hold_record(const void *lock, enum lock_kind kind, const struct ended_hold *hold,
                 const struct lock_call *call);

/* Around a wait for a lock that is taken. `holder` is a thread's id, or 0. */
weave_span_t wait_begin(const void *lock, enum lock_kind kind, pid_t holder,
                        const struct lock_call *call);
void wait_end(const void *lock, weave_span_t span, int result);

/*
 * The C library takes a condition's mutex back by itself, so that wait is worked out afterwards: it
 * began at the signal or the time limit, if the mutex was held for long after that.
 */
struct condition_sleep {
    const pthread_cond_t *condition;
    const pthread_mutex_t *mutex;
    int64_t start;
};

void sleep_begin(struct condition_sleep *sleep);
/* Takes a struct condition_sleep, so as to serve as a handler of cancellation. */
void sleep_end(void *sleep);
void sleep_signal(const pthread_cond_t *condition);
/* After sleep_end(). `limit` is the time on `clock` that ended the sleep, or NULL for a signal. */
void sleep_record(const struct condition_sleep *sleep, clockid_t clock,
                  const struct timespec *limit, const struct lock_call *call);

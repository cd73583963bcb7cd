/* The functions of mutexes, read-write locks and conditions. This reads glibc's parts of them. */
#undef _TIME_BITS

#include "pmda/libweave/preload/pthread/holds.h"

enum {
    SEEMS_FREE = -1,
    KIND_ROBUST = 16,        /* in a mutex's __kind */
    CONDITION_MONOTONIC = 2, /* in a condition's __wrefs */
};

/* glibc's trylock leaves an unrecoverable mutex locked, and the next caller would hang. So a
 * robust mutex is only looked at. */
static int try_mutex(pthread_mutex_t *lock)
{
    if (!(__atomic_load_n(&lock->__data.__kind, __ATOMIC_RELAXED) & KIND_ROBUST))
        return NEXT(pthread_mutex_trylock)(lock);
    return __atomic_load_n(&lock->__data.__lock, __ATOMIC_RELAXED) ? EBUSY : SEEMS_FREE;
}

static int note_result(int result, const void *lock, enum lock_kind kind, const void *site)
{
    if ((result == 0 || result == EOWNERDEAD) && !is_sanitized())
        hold_begin(lock, kind, site);
    return result;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses) */

#define TAKE(kind, attempt, holder, function, parameters, arguments) \
    WRAPPER int function parameters \
    { \
        __auto_type next = NEXT(function); \
        int result = is_sanitized() ? SEEMS_FREE : attempt(lock); \
        if (result == SEEMS_FREE) { \
            result = next arguments; \
        } else if (result == EBUSY) { \
            pid_t tid = __atomic_load_n(&lock->__data.holder, __ATOMIC_RELAXED); \
            weave_span_t span = wait_begin(lock, kind, tid, &THIS_CALL); \
            result = next arguments; \
            wait_end(lock, span, result); \
        } \
        return note_result(result, lock, kind, __builtin_return_address(0)); \
    }

#define TAKE_IN_ALL_WAYS(kind, type, attempt, holder, prefix, suffix) \
    TAKE(kind, attempt, holder, prefix##suffix, (type * lock), (lock)) \
    TAKE(kind, attempt, holder, prefix##timed##suffix, \
         (type * lock, const struct timespec *limit), (lock, limit)) \
    TAKE(kind, attempt, holder, prefix##clock##suffix, \
         (type * lock, clockid_t clock, const struct timespec *limit), (lock, clock, limit)) \
    WRAPPER int prefix##try##suffix(type *lock) \
    { \
        return note_result(NEXT(prefix##try##suffix)(lock), lock, kind, \
                           __builtin_return_address(0)); \
    }

#define RELEASE(function, type, kind_held) \
    WRAPPER int function(type *lock) \
    { \
        if (is_sanitized()) \
            return NEXT(function)(lock); \
        enum lock_kind kind = (kind_held); \
        struct ended_hold hold = hold_end(lock, kind); \
        int result = NEXT(function)(lock); \
        if (hold.end && result == 0 && may_mark()) \
            hold_record(lock, kind, &hold, &THIS_CALL); \
        return result; \
    }

#define SLEEP(function, parameters, arguments, clock, limit) \
    WRAPPER int function parameters \
    { \
        __auto_type next = NEXT(function); \
        if (is_sanitized()) \
            return next arguments; \
        struct condition_sleep sleep = {condition, lock, 0}; \
        clockid_t own_clock = (clock); /* the condition may be gone afterwards */ \
        int result; \
        before_sleep(&sleep, &THIS_CALL); \
        pthread_cleanup_push(sleep_end, &sleep); \
        result = next arguments; \
        pthread_cleanup_pop(true); \
        if (result != EPERM && result != ENOTRECOVERABLE) { \
            sleep_record(&sleep, own_clock, result == ETIMEDOUT ? (limit) : NULL, &THIS_CALL); \
            hold_begin(lock, LOCK_MUTEX, __builtin_return_address(0)); \
        } \
        return result; \
    }

#define SIGNAL(function) \
    WRAPPER int function(pthread_cond_t *condition) \
    { \
        if (!is_sanitized()) \
            sleep_signal(condition); \
        return NEXT(function)(condition); \
    }

static void before_sleep(struct condition_sleep *sleep, const struct lock_call *call)
{
    struct ended_hold hold = hold_end(sleep->mutex, LOCK_MUTEX);

    if (hold.end && may_mark())
        hold_record(sleep->mutex, LOCK_MUTEX, &hold, call);
    sleep_begin(sleep);
}

static clockid_t clock_of(const pthread_cond_t *condition)
{
    return __atomic_load_n(&condition->__data.__wrefs, __ATOMIC_RELAXED) & CONDITION_MONOTONIC
               ? CLOCK_MONOTONIC
               : CLOCK_REALTIME;
}

/* clang-format off */
TAKE_IN_ALL_WAYS(LOCK_MUTEX, pthread_mutex_t, try_mutex, __owner, pthread_mutex_, lock)
TAKE_IN_ALL_WAYS(LOCK_READ, pthread_rwlock_t, NEXT(pthread_rwlock_tryrdlock), __cur_writer,
                 pthread_rwlock_, rdlock)
TAKE_IN_ALL_WAYS(LOCK_WRITE, pthread_rwlock_t, NEXT(pthread_rwlock_trywrlock), __cur_writer,
                 pthread_rwlock_, wrlock)
RELEASE(pthread_mutex_unlock, pthread_mutex_t, LOCK_MUTEX)
RELEASE(pthread_rwlock_unlock, pthread_rwlock_t, lock->__data.__cur_writer ? LOCK_WRITE : LOCK_READ)

#define CONDITION pthread_cond_t *condition, pthread_mutex_t *lock
SLEEP(pthread_cond_wait, (CONDITION), (condition, lock), CLOCK_REALTIME, NULL)
SLEEP(pthread_cond_timedwait, (CONDITION, const struct timespec *limit), (condition, lock, limit),
      clock_of(condition), limit)
SLEEP(pthread_cond_clockwait, (CONDITION, clockid_t clock, const struct timespec *limit),
      (condition, lock, clock, limit), clock, limit)
SIGNAL(pthread_cond_signal)
SIGNAL(pthread_cond_broadcast)
/* clang-format on */

/* A program that is bound to glibc's old conditions gets the new ones above, so it needs these. */

WRAPPER int pthread_cond_init(pthread_cond_t *condition, const pthread_condattr_t *attributes)
{
    return NEXT(pthread_cond_init)(condition, attributes);
}

WRAPPER int pthread_cond_destroy(pthread_cond_t *condition)
{
    return NEXT(pthread_cond_destroy)(condition);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses) */

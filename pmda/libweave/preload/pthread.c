/* A span for each wait for a lock. A lock that is free is taken without a record. */
#undef _TIME_BITS

#include "pmda/libweave/preload/wrap.h"

#include <pthread.h>

#define TRACE_WAIT(name, try, function, lock, arguments) \
    __auto_type next = NEXT(function); \
    int result = is_sanitized() ? SEEMS_FREE : try(lock); \
    if (result == SEEMS_FREE) \
        return next arguments; \
    if (result != EBUSY) \
        return result; \
    weave_span_t span = BEGIN(name, WEAVE_UINT("lock", (uintptr_t)(lock))); \
    result = next arguments; \
    weave_end(span, result); \
    return result

enum {
    SEEMS_FREE = -1,
    KIND_ROBUST = 16
};

/* glibc's trylock leaves an unrecoverable mutex locked, and the next caller would hang. So a
 * robust mutex is only looked at. */
static int try_mutex(pthread_mutex_t *lock)
{
    if (!(__atomic_load_n(&lock->__data.__kind, __ATOMIC_RELAXED) & KIND_ROBUST))
        return NEXT(pthread_mutex_trylock)(lock);
    return __atomic_load_n(&lock->__data.__lock, __ATOMIC_RELAXED) ? EBUSY : SEEMS_FREE;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

WRAPPER int pthread_mutex_lock(pthread_mutex_t *lock)
{
    TRACE_WAIT("pthread.mutex", try_mutex, pthread_mutex_lock, lock, (lock));
}

WRAPPER int pthread_mutex_timedlock(pthread_mutex_t *lock, const struct timespec *limit)
{
    TRACE_WAIT("pthread.mutex", try_mutex, pthread_mutex_timedlock, lock, (lock, limit));
}

WRAPPER int pthread_rwlock_rdlock(pthread_rwlock_t *lock)
{
    TRACE_WAIT("pthread.read_lock", NEXT(pthread_rwlock_tryrdlock), pthread_rwlock_rdlock, lock,
               (lock));
}

WRAPPER int pthread_rwlock_timedrdlock(pthread_rwlock_t *lock, const struct timespec *limit)
{
    TRACE_WAIT("pthread.read_lock", NEXT(pthread_rwlock_tryrdlock), pthread_rwlock_timedrdlock,
               lock, (lock, limit));
}

WRAPPER int pthread_rwlock_wrlock(pthread_rwlock_t *lock)
{
    TRACE_WAIT("pthread.write_lock", NEXT(pthread_rwlock_trywrlock), pthread_rwlock_wrlock, lock,
               (lock));
}

WRAPPER int pthread_rwlock_timedwrlock(pthread_rwlock_t *lock, const struct timespec *limit)
{
    TRACE_WAIT("pthread.write_lock", NEXT(pthread_rwlock_trywrlock), pthread_rwlock_timedwrlock,
               lock, (lock, limit));
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

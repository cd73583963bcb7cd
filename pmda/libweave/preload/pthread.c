/* A span for each wait for a lock. A lock that is free is taken without a record. */
#undef _TIME_BITS

#include "pmda/libweave/preload/wrap.h"

#include <pthread.h>

#define TRACE_WAIT(name, try, function, lock, arguments) \
    __auto_type next = NEXT(function); \
    int result = try(lock); \
    if (result != EBUSY) \
        return result; \
    weave_span_t span = weave_begin(name, WEAVE_UINT("lock", (uintptr_t)(lock))); \
    result = next arguments; \
    weave_end(span, result); \
    return result

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

WRAPPER int pthread_mutex_lock(pthread_mutex_t *lock)
{
    TRACE_WAIT("pthread.mutex", pthread_mutex_trylock, pthread_mutex_lock, lock, (lock));
}

WRAPPER int pthread_mutex_timedlock(pthread_mutex_t *lock, const struct timespec *limit)
{
    TRACE_WAIT("pthread.mutex", pthread_mutex_trylock, pthread_mutex_timedlock, lock,
               (lock, limit));
}

WRAPPER int pthread_rwlock_rdlock(pthread_rwlock_t *lock)
{
    TRACE_WAIT("pthread.read_lock", pthread_rwlock_tryrdlock, pthread_rwlock_rdlock, lock, (lock));
}

WRAPPER int pthread_rwlock_timedrdlock(pthread_rwlock_t *lock, const struct timespec *limit)
{
    TRACE_WAIT("pthread.read_lock", pthread_rwlock_tryrdlock, pthread_rwlock_timedrdlock, lock,
               (lock, limit));
}

WRAPPER int pthread_rwlock_wrlock(pthread_rwlock_t *lock)
{
    TRACE_WAIT("pthread.write_lock", pthread_rwlock_trywrlock, pthread_rwlock_wrlock, lock, (lock));
}

WRAPPER int pthread_rwlock_timedwrlock(pthread_rwlock_t *lock, const struct timespec *limit)
{
    TRACE_WAIT("pthread.write_lock", pthread_rwlock_trywrlock, pthread_rwlock_timedwrlock, lock,
               (lock, limit));
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

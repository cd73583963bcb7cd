/* A lock that is granted in the order of asking, so that a flooded source cannot starve a fetch. */
#pragma once

#include <pthread.h>
#include <stdint.h>

struct lock {
    pthread_mutex_t mutex;
    pthread_cond_t turn_changed;
    uint64_t next_ticket, turn;
};

#define LOCK_INITIALIZER \
    { \
        PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0, 0 \
    }

static inline void lock_take(struct lock *lock)
{
    pthread_mutex_lock(&lock->mutex);
    for (uint64_t ticket = lock->next_ticket++; lock->turn != ticket;)
        pthread_cond_wait(&lock->turn_changed, &lock->mutex);
    pthread_mutex_unlock(&lock->mutex);
}

static inline void lock_release(struct lock *lock)
{
    pthread_mutex_lock(&lock->mutex);
    lock->turn++;
    pthread_mutex_unlock(&lock->mutex);
    pthread_cond_broadcast(&lock->turn_changed);
}

/*
 * What the threads of a traced process share: who it is, its clock, and its ring.
 * Any thread or signal handler may call these; errno is not kept.
 */
#pragma once

#include "pmda/libweave/pool.h"

#include <signal.h>

/* The kernel zeroes this in a child, however it was forked. */
struct process_life {
    uint32_t generation; /* changes whenever writers have to start afresh */
    uint32_t lock;
    bool has_written;
};

/* Changed only under process_lock(). */
struct process {
    struct process_life *life;
    struct pool *pool; /* or NULL */
    bool has_directory;
    bool uses_tsc;
    int32_t pid;
    uint32_t token, parent_token;
    uint64_t pid_namespace;
    int64_t time_shift;
    /* Called under the lock when there is a new generation. */
    void (*on_change)(void);
    struct directory directory;
};

extern struct process process __attribute__((visibility("hidden")));

/* 0 in a program that has not begun, and in a new child. */
static inline uint32_t process_generation(void)
{
    return SHARED_LOAD(SHARED_LOAD(process.life)->generation);
}

/* Blocks signals, and brings `process` up to date with any fork. It waits only for another of
 * this process's threads, which is setting something up and will not block. */
void process_lock(sigset_t *signals);
void process_unlock(const sigset_t *signals);

/* Under the lock. Looks for the directory (NULL: the environment's) and opens the ring there. */
void process_open(const char *path);
/* Under the lock. Does so unless that has been tried, and now and then tries again for the ring. */
void process_open_once(void);
/* Under the lock, before a thread's first record: the first of all settles whose ring it is. A
 * retry also looks whether the ring's file is still there. */
void process_prepare_to_write(bool is_retry);

/* Under the lock, and valid until process_unlock(): the rules as last read, and as they are now. */
const char *process_rules(void);
const char *process_read_rules(void);

/* For a writer without room: true, at most ten times a second, when it is time to look again. */
bool process_may_retry(void);

uint64_t process_random(void);
uint64_t random_next(uint64_t *state);

/* Notes how the clocks stand, so that a child can tell that it is in another time namespace. */
void process_note_clocks(int64_t raw, int64_t wall);

void process_count_loss(enum ring_account account, enum ring_loss_cause cause, uint64_t count,
                        uint32_t stripe);

/*
 * What the threads of a traced process share: who it is, its clock, and its ring.
 * Any thread or signal handler may call these; errno is not kept.
 */
#pragma once

#include "pmda/libweave/aside.h"
#include "pmda/libweave/pool.h"

/* The kernel zeroes this in a child, however it was forked. */
struct process_life {
    uint32_t generation; /* changes whenever writers have to start afresh */
    uint32_t lock;
};

/* Changed only under process_lock(). */
struct process {
    struct process_life *life;
    struct pool *pool; /* or NULL */
    bool has_directory;
    bool uses_tsc;
    bool watches_user; /* it may give up the ring's user, or still maps a former user's ring */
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

/* Begins an aside, and brings `process` up to date with any fork. It waits only for another of
 * this process's threads, which is setting something up and will not block. */
void process_lock(struct aside *aside);
void process_unlock(const struct aside *aside);

/* Under the lock. Looks for the directory (NULL: the environment's) and opens the ring there. */
void process_open(const char *path);
/* Under the lock. Does so unless that has been tried, and now and then tries again for the ring. */
void process_open_once(void);
/* Under the lock. Moves to a new ring if the file has gone, which only a retry or the agent's word
 * makes it look for. */
void process_replace_lost_ring(bool is_retry);

/* Whether either of the next two has work to do. It costs a system call. */
bool process_user_is_unsettled(void);
/* Under the lock. Moves to its present user's ring if it can no longer act as the ring's owner. */
void process_follow_user(void);
/* Under the lock. Unmaps the rings of former users, unless a thread still has a slot there. */
void process_forget_former_users(void);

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

/*
 * What the threads of a traced process share: who it is, its clock, and its ring.
 * Any thread or signal handler may call these; errno is not kept.
 */
#pragma once

#include "pmda/libweave/critical.h"
#include "pmda/libweave/mapping.h"

/* The kernel zeroes this in a child, however it was forked. */
struct process_life {
    uint32_t generation; /* changes whenever writers have to start afresh */
    uint32_t lock;
};

/* Changed only under process_lock(). */
struct this_process {
    struct process_life *life;
    struct ring_mapping *ring;   /* or NULL */
    struct ring_mapping *losses; /* where they are counted, or NULL */
    bool has_directory;
    bool uses_tsc;
    bool is_forking; /* the fork handler is running, and no write was interrupted */
    int32_t pid;
    uint32_t token, parent_token; /* random names of it, and of the process that forked it */
    uint64_t pid_namespace;
    int64_t time_shift;
    /* Set in a program with markers, which makes its ring private. It is called under the lock
     * when there is a new generation. */
    void (*on_change)(void);
    struct ring_directory directory;
};

extern struct this_process process __attribute__((visibility("hidden")));

/* 0 in a program that has not begun, and in a new child. */
static inline uint32_t process_generation(void)
{
    return SHARED_LOAD(SHARED_LOAD(process.life)->generation);
}

/* Begins a critical section, and brings `process` up to date with any fork. It waits only for
 * another of this process's threads, which is setting something up and will not block. */
void process_lock(struct critical *section);
void process_unlock(const struct critical *section);

/* See emit_expect_plain_forks(). */
void process_expect_plain_forks(void);

/* Under the lock. Looks for the directory (NULL: the environment's) and opens a ring there. */
void process_open(const char *path);

/* Under the lock. Opens a ring if there is none, and moves to another if the user has changed or
 * the agent says so. With `is_due` it also looks at the file and gives back idle memory. */
void process_refresh(bool is_due);

/* True at most ten times a second. */
bool process_is_due(void);

/* Under the lock. A further ring, for when all slots are taken; or NULL. */
struct ring_mapping *process_add_ring(void);

/* Under the lock. Unmaps the rings that the process has left, once they have no writers. */
void process_close_left_rings(void);

/* Under the lock, and valid until process_unlock(): the rules as they were when the ring was
 * opened, or at the last process_read_rules(). */
const char *process_rules(void);
void process_read_rules(void);

uint64_t process_random(void);
uint64_t random_next(uint64_t *state);

int32_t process_thread_id(void);

/* Notes how the clocks stand, so that a child can tell that it is in another time namespace. */
void process_note_clocks(int64_t raw, int64_t wall);

void process_count_loss(enum ring_account account, enum ring_loss_cause cause, uint64_t count,
                        uint32_t stripe);

/* Ring files as the agent holds them. For the ring source's thread. */
#pragma once

#include "metrics/util/hash_table.h"
#include "pmda/intake/sink.h"
#include "pmda/ring/format.h"

#include <signal.h>
#include <sys/queue.h>

enum {
    RING_FILE_NAME_MAX = 80,
    GAUGE_MEMORY = 256
};

/* What the name of a file in the ring directory says. */
struct ring_name {
    char text[RING_FILE_NAME_MAX];
    uint32_t uid;
    enum ring_role role;
    bool is_version_1, is_of_this_boot;
};

enum ring_health {
    RING_UNREADY, /* its maker has not finished, or found no space */
    RING_SOUND,
    RING_TRUNCATED, /* what is left can be read */
    RING_RUINED
};

struct ring_file {
    struct hash_link by_inode;
    TAILQ_ENTRY(ring_file) of_user;
    LIST_ENTRY(ring_file) mapped;
    struct ring_name name;
    int fd;
    enum ring_health health;
    bool is_unlinked;
    bool is_active;    /* records were read since its last probe */
    bool is_abandoned; /* no process has it mapped, and the agent's lock keeps new ones out */
    volatile sig_atomic_t has_faulted;
    int64_t found, last_active, next_probe, next_look; /* raw times */
    uint64_t last_scan; /* of the directory, after which it was known to be there */

    struct ring_header *header; /* NULL while it is not mapped */
    size_t mapped_size;
    uint64_t id;
    uint32_t capacity, allocated;
    /* The parts of the header whose place depends on the version. */
    struct ring_slot *slots;
    uint32_t slot_count;
    uint64_t *claims;
    struct ring_loss (*losses)[RING_LOSS_CAUSES][RING_ACCOUNTS];

    uint32_t chunks_used;  /* at the latest pass */
    uint64_t quiet_digest; /* from just before a pass that found nothing to do; else 0 */
    uint64_t checkpoint;   /* its sequence at the source's checkpoint */
    struct chunk_state {
        uint64_t claim;
        uint32_t written;
    } * seen;                       /* at the latest pass, for each chunk that is mapped */
    struct marker_listing *listing; /* see markers.h */
};

/* A user's rings are read together, since a span may start in one and end in another. */
struct ring_user {
    struct ring_user *next;
    uint32_t uid;
    TAILQ_HEAD(, ring_file) rings;
    size_t ring_count, shared_count;
    size_t listed;       /* markers */
    size_t turn;         /* which of its writers is read first */
    size_t backlog;      /* chunks that the latest pass left unread */
    bool is_busy;        /* it has a new ring, or the latest full pass found records */
    bool is_behind;      /* some of them are from before the checkpoint */
    bool has_more_rules; /* some markers have yet to be switched */
    int64_t posted_size, posted_used, posted_writers; /* weave.ring.*; the size is -1 for none */
    struct {
        uint64_t name;
        int64_t time;
    } gauges[GAUGE_MEMORY]; /* when each was last set, since writers are not read in order */
};

/* The body may free `ring`. NOLINTBEGIN(bugprone-macro-parentheses): that is declared here */
#define FOR_EACH_RING(ring, user) \
    for (struct ring_file *ring = TAILQ_FIRST(&(user)->rings), *after_; \
         ring && (after_ = TAILQ_NEXT(ring, of_user), true); ring = after_)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Takes over `fd`. */
struct ring_file *ring_file_new(const struct ring_name *name, int fd);
void ring_file_free(struct ring_file *ring);

/* Maps the file once it is ready, follows its growth, and sets `health`. It makes no system call
 * for a ring that has not grown, unless `looks_at_file`. */
void ring_file_check(struct ring_file *ring, struct sink *sink, bool looks_at_file);

/* Changes whenever a writer comes, goes, takes a chunk or adds to one. It is never 0. */
uint64_t ring_file_digest(const struct ring_file *ring);

/*
 * Commits the open batch and then raises `counter`, which lies in the ring, to `value`. If the
 * agent is killed in between, the next one finishes the job. `chunk` is the one that `counter`
 * lies in, or UINT32_MAX for the header.
 */
void ring_file_commit(struct ring_file *ring, struct sink *sink, uint32_t chunk, uint64_t *counter,
                      uint64_t value);

void ring_file_free_chunk(struct ring_file *ring, uint32_t index);

/* Adds to the open batch a loss of an unknown number of the user's records. */
void add_uncounted_loss(struct sink *sink, uint32_t uid, enum loss_cause cause);
/* The same, in a batch of its own. */
void report_uncounted_loss(struct sink *sink, uint32_t uid, enum loss_cause cause);

uint64_t ring_name_bookmark_key(const struct ring_name *name);
void forget_ring_bookmark(struct sink *sink, uint64_t key);
/* False, leaving `value` alone, unless there is a bookmark of that size. */
bool ring_name_get_bookmark(const struct ring_name *name, struct sink *sink, void *value,
                            size_t size);

static inline bool ring_file_has_writer(const struct ring_file *ring, uint32_t slot)
{
    return !ring->is_abandoned && ring->name.is_of_this_boot &&
           ring_slot_is_held(&ring->slots[slot]);
}

static inline uint32_t ring_file_slots_used(const struct ring_file *ring)
{
    return ring->allocated ? min_size(SHARED_LOAD(ring->header->slots_used), ring->slot_count) : 0;
}

static inline enum stamp ring_file_stamp(const struct ring_file *ring)
{
    return ring->name.is_of_this_boot ? STAMP_RAW : STAMP_WALL;
}

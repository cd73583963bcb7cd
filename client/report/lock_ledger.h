/*
 * Accounts for the holds of locks and the waits for them, by resource, and finds holds of two hosts
 * that the Distributed Lock Manager should never grant together. It does no I/O.
 */
#pragma once

#include "client/report/lock_holders.h"
#include "client/trace/losses.h"

enum lock_mode {
    MODE_NL,
    MODE_CR,
    MODE_CW,
    MODE_PR,
    MODE_PW,
    MODE_EX,
    MODE_UNKNOWN
};

const char *lock_mode_name(enum lock_mode mode);

enum certainty {
    CONFLICT_CERTAIN,      /* no error within the clocks' bounds would part the two */
    CONFLICT_WITHIN_BOUND, /* such an error would */
    CONFLICT_UNBOUNDED,    /* a clock has no bound */
};

enum {
    CONFLICTS_KEPT = 10000 /* for each certainty */
};

#define NO_BOUND INT64_C(-1)

/* A hold or a wait of the DLM's. */
struct lock_use {
    int64_t start, end;
    int64_t bound;
    int64_t lock_id;
    uint32_t host;
    uint8_t mode; /* enum lock_mode */
    bool is_wait, is_contended;
};

struct lock_times {
    uint64_t count;
    int64_t total, longest;
};

struct lock_resource {
    char *name; /* printable */
    bool is_dlm;
    int64_t lockspace; /* of the DLM's */
    size_t host;       /* these two, of any other */
    int32_t pid;
    struct lock_times holds, waits;
    uint64_t contended, refused; /* among the waits */
    ARRAY_OF(struct lock_use) uses;
    struct lock_holders holders; /* of a program's */
};

struct lock_conflict {
    const struct lock_resource *resource;
    const struct lock_use *first, *second; /* by their starts */
    int64_t start, duration;
    int64_t bound; /* of both clocks together */
    enum certainty certainty;
};

struct bound_change {
    int64_t time, bound;
};

/* All zeros is empty. */
struct lock_ledger {
    struct loss_total lost;

    /* From lock_ledger_finish() on. */
    ARRAY_OF(struct lock_resource *) resources; /* the most waited for first */
    ARRAY_OF(struct lock_conflict) conflicts;   /* the certain first, and then by time */
    uint64_t conflict_counts[CONFLICT_UNBOUNDED + 1];

    /* Private. */
    struct table table;
    ARRAY_OF(ARRAY_OF(struct bound_change)) bounds; /* by host */
    struct holding_threads threads;
    struct buffer key;
};

/* Takes every event, in order of time: those that are no locks tell how good the clock was. */
void lock_ledger_add(struct lock_ledger *ledger, size_t host, const struct event *event);
void lock_ledger_finish(struct lock_ledger *ledger);
void lock_ledger_free(struct lock_ledger *ledger);

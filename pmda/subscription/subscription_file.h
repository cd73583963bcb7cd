/* What the agent stores of its subscriptions. A change to any of it needs a new version. */
#pragma once

#include "metrics/batch/batch.h"
#include "metrics/filter/filter.h"
#include "pmda/access/identity.h"
#include "pmda/history/state_file.h"

enum {
    SUBSCRIPTIONS_MAX = 512,
    REQUEST_LENGTH_MAX = 4095
};

enum stream_kind {
    STREAM_EVENTS,
    STREAM_FILTERED,
    STREAM_PACKED,
    STREAM_CHART
};

/* Such a stream is one subscription, which every client is offered. */
static inline bool stream_is_single(enum stream_kind kind)
{
    return kind == STREAM_EVENTS || kind == STREAM_CHART;
}

enum subscription_phase {
    PHASE_NAMED,      /* asked for, and not yet fetched */
    PHASE_COLLECTING, /* whether or not its client is connected */
    PHASE_DORMANT,    /* it keeps only its place, in case its client comes back */
};

/* Whose it is and what it asks for. */
struct subscription_terms {
    struct identity who;
    int32_t pmcd, context;
    int32_t kind, instance;
    uint32_t phase, durable;
    int64_t left_at; /* wall-clock seconds */
    char name[REQUEST_LENGTH_MAX + 1];
    char narrowing[FILTER_LENGTH_MAX + 8]; /* from pmStore() */
};

/* A durable position is one program's, so that a look with pminfo takes nothing from pmlogger. */
static inline bool terms_are_durable_for(const struct subscription_terms *terms,
                                         const struct identity *who)
{
    return terms->durable && terms->who.uid == who->uid &&
           memcmp(terms->who.program, who->program, sizeof who->program) == 0;
}

struct subscription_progress {
    uint64_t sequence;
    uint64_t settled;    /* every record with a lower index is sent, reported lost, or unwanted */
    uint64_t scan_index; /* every record with a lower index is settled or queued */
    uint64_t scan_at;    /* the offset of that record in the history, or a lower one */
    uint64_t queued;     /* records in the queue that are not settled */
    struct event_head counted_loss, uncounted_loss; /* yet to be reported, if of type EVENT_LOSS */
    struct loss_tally losses;                       /* those that were reported */
};

/* What outlives the agent. */
struct stored_subscription {
    uint64_t stream; /* 0 for a free place */
    uint64_t saves;  /* the progress is saved[saves % 2] */
    struct subscription_progress saved[2];
    struct subscription_terms terms;
};

struct subscriptions_file {
    struct state_header header;
    uint64_t epoch; /* of the history that the positions are in */
    struct stored_subscription places[SUBSCRIPTIONS_MAX];
};

/* Opens a subscriptions_file: the stored one, converted if need be, or else an empty one. */
void subscription_file_open(struct state_file *file, const char *directory);

/*
 * The part of the agent that sources and fetches share, under one lock: the history, the running
 * spans, the counters and the subscriptions. It knows neither pmcd nor any source, so a test can
 * drive it with sinks of its own.
 */
#pragma once

#include "pmda/history/lock.h"
#include "pmda/intake/core_settings.h"
#include "pmda/intake/span_end.h"
#include "pmda/subscription/subscription.h"

struct core {
    struct lock lock;
    struct clock *clock;
    struct core_settings *settings;
    struct history history;
    struct bundle_builder bundles;
    bool makes_bundles; /* in this batch */
    struct running running;
    struct hits *hits;
    struct subscriptions *subscriptions;
    struct sink *sinks;         /* a list */
    uint64_t starts_written_at; /* the offset since which every running span is in the history */
};

struct sink {
    struct core *core;
    struct sink *next;
    uint32_t tag;
    _Atomic int64_t drained;       /* raw time before which the source has nothing more to give */
    _Atomic int64_t waiting_since; /* raw time of its first wait since then, or 0 */
    atomic_bool is_waiting;        /* it was refused room in its latest drain */
    atomic_bool may_pause;         /* not while the source is being opened or stopped */
    uint32_t audience;             /* of the log that was given room last in this drain, or 0 */
    size_t work;                   /* calls in this batch */
    struct buffer name, fields, merged;
};

/* Takes up the state that the directory holds. The arguments must outlive the core. */
struct core *core_open(const char *state_directory, size_t memory, struct clock *clock,
                       const char *host);
void core_close(struct core *core);

/* The sink for the source of that name; the core owns it. Call it before threads start. */
struct sink *core_add_sink(struct core *core, const char *name);

/* The memory setting that the state was last sized for. */
size_t core_stored_memory(const struct core *core);

/* Shows the client's instances of a domain of counters. `query` lacks only who asks. It takes the
 * lock unless the domain is public. */
void core_visit_counters(struct core *core, const struct identity *who, struct counter_query query);

/* With the lock held. */

/* Takes over `settings`. Call it before the first batch, and at each reload. */
void core_configure(struct core *core, struct core_settings *settings);

/* Appends a point, a loss, or a span that has no RECORD_START. */
void core_append(struct core *core, const struct event *event);

/* Commits what is appended, with the spans that have started. See history_commit(). */
bool core_commit(struct core *core, uint32_t source, const struct bookmark *bookmark);

/* Writes the span's final record, and frees it. `fields` are all of its fields. */
void core_end_span(struct core *core, struct running_span *span, const struct span_end *end,
                   struct text fields);

static inline struct placed_time core_place(const struct core *core, int64_t time, enum stamp stamp)
{
    return stamp == STAMP_RAW ? clock_place_raw(core->clock, time)
                              : clock_place_wall(core->clock, time);
}

/* The length of what started at `start` on the clock `stamp`, and was placed as `head` says. */
int64_t core_length(const struct core *core, const struct event_head *head, int64_t start,
                    enum stamp stamp, int64_t end, enum stamp end_stamp);

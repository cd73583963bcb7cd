/* Writes what one host has of a firing. For the main thread. */
#pragma once

#include "client/record/host_archive.h"
#include "client/trigger/watcher.h"

/* It lasts for a set, in which a late match may have the host begin another archive. */
struct host_saver {
    struct watched_host *host;
    struct host_archive *archive; /* or NULL */
    int64_t from;                 /* what came before this is not in the set */
    uint64_t events;              /* taken so far */
    bool has_stream;              /* from its first batch on, a reader finds any gap by itself */
    struct event_count dropped;   /* since the last batch, for want of memory */
    struct time_range dropped_range;
};

/* Counters begin `lead` before the events, since a rate needs the sample before it. */
void saver_begin_set(struct host_saver *saver, struct watched_host *host, int64_t start,
                     int64_t lead);
/* On failure the allowance is stopped. */
void saver_open(struct host_saver *saver, const char *directory, const struct feed_host *identity,
                bool always_packs, struct allowance *allowance);
/* Writes what is held up to `end`. */
void saver_write(struct host_saver *saver, int64_t end);
/* `range` is in the recorder's time, and `count` may be COUNT_UNKNOWN. */
void saver_report(struct host_saver *saver, struct time_range range, enum loss_cause cause,
                  int64_t count, const char *reason);
/* Writes the rest of the window, and reports what is missing of it. */
void saver_close(struct host_saver *saver, struct time_range window,
                 struct recorded_totals *totals);

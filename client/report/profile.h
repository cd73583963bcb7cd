/* Where a run's time went. It does no I/O, and belongs to one thread. */
#pragma once

#include "client/analysis/job.h"
#include "client/report/usage.h"
#include "metrics/pairing/breakdown.h"

enum ranking_kind {
    BY_LINE,
    BY_COMMAND,
    BY_FUNCTION,
    BY_FAILURE, /* a line or a name, and its status */
    BY_PATH,    /* a line or a name, and its host: only time on the critical path */
    RANKING_COUNT
};

/* On the host's own axis. */
struct stretch {
    uint32_t host;
    int64_t from, to;
    double own_cpu; /* below 0 if it is not known */
};

/* Spans inside another of the same entry, such as the stages of a pipeline on its line, are part
 * of that one: they add no total time, and self time that they share counts once. */
struct entry {
    const struct job_span *example; /* the outermost span with the most self time */
    int64_t example_self;
    uint64_t count, failures;
    int64_t total, self, longest, critical;
    int64_t first;      /* the earliest time */
    struct usage usage; /* during the self time; in BY_PATH, during the critical time */
    bool has_states;
    int64_t states[THREAD_STATE_COUNT]; /* parts of `total` */

    /* Private: of the outermost span that is being counted. */
    const struct job_span *outermost;
    ARRAY_OF(struct stretch) stretches;
};

struct ranking {
    ARRAY_OF(struct entry *) entries; /* the most telling first; BY_PATH in order of time */
    struct table table;
};

/* All zeros is empty. */
struct profile {
    struct job job;
    struct time_range range;
    int64_t lost, uncounted_losses;
    int64_t path_length;
    struct ranking rankings[RANKING_COUNT];
    ARRAY_OF(char *) hosts;
    bool has_counters; /* that cover any entry */

    /* Private. */
    struct usage_log usage;
    ARRAY_OF(struct breakdown *) breakdowns; /* by host; NULL with no kernel events */
};

/* Hosts are numbered in the order in which they are added, before any of their items. */
void profile_add_host(struct profile *profile, const char *name);
void profile_add(struct profile *profile, const struct feed_item *item);
/* Fills in the rankings, once. */
void profile_finish(struct profile *profile);
void profile_free(struct profile *profile);

/* The span's file without its directories, which differ between hosts and runs. */
const char *span_file_name(const struct profile *profile, const struct job_span *span);

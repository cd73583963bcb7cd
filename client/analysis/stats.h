/*
 * A survey of the events that meet a range of time: counts and lengths by name, and how many
 * match a search. It is made in short steps, so that keys are answered meanwhile.
 */
#pragma once

#include "client/dashboard/model/query.h"

enum {
    /* Lengths are counted in 16 steps for each doubling, so a percentile is within about 3%. */
    LENGTH_STEP_BITS = 4,
    LENGTH_BUCKETS = 64 << LENGTH_STEP_BITS,
    EXACT_LENGTHS_MAX = 512,
};

struct name_stats {
    struct text name;
    uint64_t count, spans, failures;
    double total, self; /* within the range; self is less the time in which a child ran */
    int64_t shortest, longest;
    record_ref example;        /* the longest span, or else the first point */
    ARRAY_OF(int64_t) lengths; /* while they are few */
    uint32_t *buckets;         /* once they are many */
};

struct stats {
    struct timebase timebase;
    struct sieve sieve;
    struct time_range range;
    int64_t now;      /* where running spans end */
    record_ref next;  /* to be counted */
    record_ref ahead; /* to be added to its parent's cover */
    bool skips_self;  /* set it at the start, to save most of the time */
    bool is_done;
    struct table names;   /* of struct name_stats */
    struct table parents; /* the time that each span's children have covered so far */
    ARRAY_OF(struct name_stats *) ranking; /* once done: the greatest total first */
};

/* The sieve must last until it is done. */
struct stats *stats_new(struct timebase timebase, struct sieve sieve, struct time_range range,
                        int64_t now);
void stats_free(struct stats *stats);
/* Reads about a chunk. Returns whether there is more to do. */
bool stats_advance(struct stats *stats);

/* NULL if no event has that name. */
const struct name_stats *stats_of_name(const struct stats *stats, struct text name);
/* By nearest rank, for a fraction from 0 to 1. */
int64_t stats_percentile(const struct name_stats *stats, double fraction);
/* Counts the spans in `count` bins of equal ratio, from the shortest to the longest. */
void stats_histogram(const struct name_stats *stats, uint64_t *bins, int count);

/* Counts the events that match a search, and those of them up to a given one. It also finds what
 * a query that gave up would have. */
struct census {
    record_ref next;
    struct entry until;
    uint64_t matches, rank;
    struct query query;
    struct entry nearest, outermost; /* the latter is where to go round to; each may have no ref */
};

/* Reads about a chunk. Returns whether there is more to do. */
bool census_advance(struct census *census, const struct layout *layout, const struct sieve *sieve,
                    struct pattern *pattern);

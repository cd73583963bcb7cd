/*
 * Finds the messages among events: an event with the field `send` on one host, and one with an
 * equal `receive` on another. No I/O; one thread at a time.
 */
#pragma once

#include "metrics/clock/track.h"

/* A moment as one host saw it. */
struct sighting {
    int64_t wall, time; /* before and after correction */
    int64_t bound;      /* of `time`, or -1 if it has none */
};

struct message {
    struct sighting sent, received;
    bool is_outbound; /* from the first host of its pair to the second */
};

/* All that passed between two hosts; first < second. */
struct host_pair {
    size_t first, second;
    struct message *messages;
    size_t count;
    size_t ambiguous;    /* keys that were left out: retransmissions, or an unknown direction */
    int64_t granularity; /* how much a message may seem too fast because stamps are coarse */
};

struct matches {
    struct host_pair *pairs;
    size_t count;
};

struct matcher;

/* The names must outlive it. Two traces with one name may both have seen a message leave. */
struct matcher *matcher_new(const char *const *host_names, size_t host_count);
void matcher_add(struct matcher *matcher, size_t host, const struct event *event);
/* Frees the matcher. */
struct matches matcher_finish(struct matcher *matcher);

void matches_free(struct matches *matches);

/* Fits the other host's clock to that of `local`, which is one of the pair; NULL if there is no
 * message. With `to_corrected` the other's corrected time stands for its wall clock, and only the
 * messages at which that has a bound count: `*worst_bound` is the widest. */
struct clock_track *host_pair_track(const struct host_pair *pair, size_t local, bool to_corrected,
                                    int64_t *worst_bound);

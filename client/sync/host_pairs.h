/* The messages between each two hosts, as evidence about their clocks. No I/O; for one thread. */
#pragma once

#include "client/analysis/messages.h"
#include "metrics/clock/track.h"

struct pair_message {
    struct message_time sent, received;
    bool is_outbound; /* from the first host of its pair to the second */
};

/* All that passed between two hosts; first < second. */
struct host_pair {
    size_t first, second;
    ARRAY_OF(struct pair_message) messages;
    size_t ambiguous;    /* keys that were left out: retransmissions, or an unknown direction */
    int64_t granularity; /* how much a message may seem too fast because stamps are coarse */
};

struct host_pairs {
    struct host_pair *items;
    size_t count;
};

/* Adds the ends that an event has, if it has finished and its times can be trusted. */
void host_pairs_add_event(struct message_ends *ends, size_t host, const struct event *event);
/* The pairs that have any messages, be they ambiguous. It frees `ends`. */
struct host_pairs host_pairs_find(struct message_ends *ends, const char *const *host_names,
                                  size_t host_count);
void host_pairs_free(struct host_pairs *pairs);

/* Fits the other host's clock to that of `local`, which is one of the pair; NULL if there is no
 * message. With `to_corrected` the other's corrected time stands for its wall clock, and only the
 * messages at which that has a bound count: `*worst_bound` is the widest. */
struct clock_track *host_pair_track(const struct host_pair *pair, size_t local, bool to_corrected,
                                    int64_t *worst_bound);

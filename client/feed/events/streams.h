/*
 * Turns one host's batches into events: it finds gaps and repeats from their sequence numbers,
 * and remembers running spans, so that each is given as often as it should be. For one thread.
 */
#pragma once

#include "client/feed/events/running.h"
#include "client/feed/hub/output.h"

struct streams;

struct streams *streams_new(struct host_output *output);
void streams_free(struct streams *streams);

/* From here on, an event that has come through another slot is left out. The batches that were
 * read before count only if they are then given to streams_recall(). */
void streams_expect_overlap(struct streams *streams);
void streams_recall(struct streams *streams, uint64_t slot, const pmValueBlock *batch);

/*
 * Reads the next batch of a slot, which stands for the metric and instance that it came from.
 * `now` is the time of the fetch. False, with `error`, if the batch is damaged.
 */
bool streams_read(struct streams *streams, uint64_t slot, const pmValueBlock *batch,
                  struct stamp now, struct error *error);

/* The batches that follow are of this recording; or of none, with 0. */
void streams_set_recording(struct streams *streams, uint32_t number);
/* It has ended cleanly, so what happens from now until the next batch is not missing. */
void streams_end_recording(struct streams *streams, uint32_t number);

/* For batch_summary.has_root. */
void streams_set_root_parent(struct streams *streams, uint64_t parent);
const struct batch_summary *streams_summary(const struct streams *streams);

/* Reports that an unknown number of records is missing between the last batch and `now`. */
void streams_lose(struct streams *streams, enum loss_cause cause, struct stamp now);

/* The same for records that are missing at `when`. */
void streams_lose_at(struct streams *streams, enum loss_cause cause, struct stamp when);

/* Gives the spans that are still running, unless they have been given. */
void streams_end(struct streams *streams);

/* Is shown each batch whole, with the agent's times, whatever is wanted of it. */
struct batch_tap {
    void *context;
    void (*begin)(void *context, uint64_t slot, const struct batch_header *header);
    void (*take)(void *context, const struct event *event);
    void (*end)(void *context, bool is_intact); /* also of one that could not be begun */
};

/* NULL for none. */
void streams_set_tap(struct streams *streams, const struct batch_tap *tap);

/*
 * For passing over batches without reading them.
 */

struct stream_place {
    uint64_t sequence;
    struct loss_tally losses;
    uint64_t resume_index;
};

/* Batches that follow each other without a gap; or batches of no stream, if that is 0. */
struct batch_sequence {
    uint64_t slot, stream, epoch;
    struct stream_place first; /* as the first batch's header has it */
    struct stream_place next;  /* after the last batch */
    uint64_t second_sequence;  /* after the first */
    uint64_t recording;
};

/* If so, they have to be read. */
bool streams_would_repeat(struct streams *streams, const struct batch_sequence *batches);
/* `first` and `last` are the times of their fetches. */
void streams_pass(struct streams *streams, const struct batch_sequence *batches, struct stamp first,
                  struct stamp last);
void streams_start_span(struct streams *streams, const struct event *span, uint64_t epoch);
void streams_end_span(struct streams *streams, uint64_t id, uint32_t uid);
const struct running_spans *streams_running(const struct streams *streams);

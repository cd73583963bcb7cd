/*
 * Turns one host's batches into events: it finds gaps and repeats from their sequence numbers,
 * and remembers running spans, so that each is given as often as it should be. For one thread.
 */
#pragma once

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

/*
 * For reading part of an archive again. Begin with streams_rewind(), which repeats the losses that
 * were found. streams_reread() takes batches that streams_read() has seen, in any stretches.
 * It fails only for damage that reading another window can have missed.
 */
void streams_rewind(struct streams *streams);
bool streams_reread(struct streams *streams, uint64_t slot, const pmValueBlock *batch,
                    struct error *error);

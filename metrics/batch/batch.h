/*
 * A batch: the events of one fetch, as a PCP event array (weave.events, weave.filtered) or as a
 * packed block (weave.packed). weave-formats(5) describes both. Every batch can be read alone.
 * A writer or a reader belongs to one thread, and is reused from batch to batch.
 */
#pragma once

#include "metrics/event/event.h"

#include <pcp/pmapi.h>

enum batch_format {
    BATCH_RECORDS,
    BATCH_PACKED
};

/* A place in an agent's history, from which a client can resume: see request.h. */
struct position {
    uint64_t epoch; /* names the history; it outlives a restart of the agent */
    uint64_t index;
};

/* The reports of loss that a stream has sent. Each is one record, so the size of a gap in the
 * sequence does not alone tell how many events it stands for. */
struct loss_tally {
    uint64_t surplus;   /* their counts, less one for each */
    uint64_t uncounted; /* those without a count */
};

static inline void loss_tally_add(struct loss_tally *tally, const struct event_head *loss)
{
    tally->uncounted += loss->count == COUNT_UNKNOWN;
    tally->surplus += loss->count > 1 ? loss->count - 1 : 0;
}

struct batch_header {
    uint64_t stream;          /* names one subscription; its batches follow each other */
    uint64_t sequence;        /* records sent on the stream before, not counting running spans */
    struct loss_tally losses; /* among those records */
    struct position resume;   /* where the next batch starts */
    int64_t time;             /* for writing: stamps the leading record if no event follows */
    bool more;                /* the batch is full, and more is waiting */
};

struct batch_writer;

/* `domain` is the agent's, for the PMIDs of the parameters. */
struct batch_writer *batch_writer_new(enum batch_format format, int domain);
void batch_writer_free(struct batch_writer *writer);

/* `was_running`: an earlier batch of the stream had this span as running. */
void batch_write(struct batch_writer *writer, const struct event *event, bool was_running);
/* The bytes written so far, before any compression. */
size_t batch_size(const struct batch_writer *writer);
/* Returns the value, for the caller to free(), and starts the next batch. `header` may be NULL
 * if nothing was written: the value then has no records at all. */
pmValueBlock *batch_finish(struct batch_writer *writer, const struct batch_header *header);

struct batch_reader;

struct batch_reader *batch_reader_new(void);
void batch_reader_free(struct batch_reader *reader);

/* Starts on a value of either format, which must outlive the reading. Its own length must be
 * true; nothing else in it is trusted. A fetch with nothing to send has no records: then
 * header->stream is 0. */
bool batch_open(struct batch_reader *reader, const pmValueBlock *value, struct batch_header *header,
                struct error *error);

/* 1: `event` is filled in, and valid until the next call. 0: the end. -1: damage. */
int batch_read(struct batch_reader *reader, struct event *event, struct error *error);

/* The same in two steps, for passing over events quickly. The head lacks its source and trace
 * until the second, whose failure spoils that event alone. */
int batch_read_head(struct batch_reader *reader, struct event *event, struct error *error);
bool batch_read_rest(struct batch_reader *reader, struct event *event, struct error *error);

/*
 * A batch: the events of one fetch, as a PCP event array (weave.events, weave.filtered) or as a
 * packed block (weave.packed). weave-formats(5) describes both. Every batch can be read alone.
 * A writer or a reader belongs to one thread, and is reused from batch to batch.
 */
#pragma once

#include "metrics/batch/header.h"
#include "metrics/batch/bundle.h"

struct batch_writer;

/* `domain` is the agent's, for the PMIDs of the parameters. */
struct batch_writer *batch_writer_new(enum batch_format format, int domain);
void batch_writer_free(struct batch_writer *writer);

/* `was_running`: an earlier batch of the stream had this span as running. */
void batch_write(struct batch_writer *writer, const struct event *event, bool was_running);
/* Only into a packed block. */
void batch_write_bundle(struct batch_writer *writer, const struct event_bundle *bundle);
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

/* After batch_open(): the batch's events come without their fields, in half the time. */
void batch_skip_fields(struct batch_reader *reader);

/* 1: `event` is filled in, and valid until the next call. 0: the end. -1: damage. */
int batch_read(struct batch_reader *reader, struct event *event, struct error *error);

/* Whether a bundle is next, which can then be passed over without reading its events. */
bool batch_peek_bundle(const struct batch_reader *reader, struct event_bundle *bundle);
void batch_skip_bundle(struct batch_reader *reader);

/* batch_read() in two steps, for passing over events quickly. The head lacks its source and trace
 * until the second, whose failure spoils that event alone. */
int batch_read_head(struct batch_reader *reader, struct event *event, struct error *error);
bool batch_read_rest(struct batch_reader *reader, struct event *event, struct error *error);

/* The parts of which an index is made. Reading checks all bounds, and fails on what is malformed.
 */
#pragma once

#include "client/feed/fold/folder.h"
#include "metrics/batch/batch.h"
#include "metrics/util/array.h"

/* An ARRAY_OF things without pointers, as they are in memory. */
#define ENCODE_ARRAY(to, array) \
    encode_bytes( \
        to, (struct text){(const char *)(array).items, (array).count * sizeof *(array).items})
/* Into an empty array. */
#define DECODE_ARRAY(from, array) \
    (((array).items = decode_items(from, sizeof *(array).items, &(array).count)) != NULL && \
     ((array).capacity = (array).count, true))

void encode_bytes(struct buffer *to, struct text bytes);
bool decode_bytes(struct text *from, struct text *bytes);
void *decode_items(struct text *from, size_t size, size_t *count);

/* Events, as packed blocks. All zeros has none. */
struct event_packer {
    struct batch_writer *writer;
    struct buffer blocks;
};

void packer_add(struct event_packer *packer, const struct event *event);
/* Adds them all to `to`, and leaves the packer empty. */
void packer_finish(struct event_packer *packer, struct buffer *to);
/* Stops when `take` returns false. */
bool decode_events(struct text *from, bool (*take)(void *context, const struct event *event),
                   void *context);

void encode_folds(struct buffer *to, const struct folder *folder);
bool decode_folds(struct text from, void (*take)(void *context, const struct fold *fold),
                  void *context);

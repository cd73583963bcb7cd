/* A chunk: items that one host's thread hands to the consumer, packed one after the other. */
#pragma once

#include "client/feed/types/item.h"

/* The payload follows, then any text that it has. An item may be copied anywhere. */
struct packed_item {
    uint32_t size; /* of the whole item; a multiple of 8 */
    uint32_t host;
    int64_t time;
    enum feed_item_type type;
    uint64_t payload[];
};

struct item_chunk {
    struct item_chunk *next;
    size_t host;
    unsigned generation;     /* of the request that it was read for */
    bool answers_request;    /* it holds FEED_METRICS alone, and `status` does not count */
    bool is_last;            /* the host has ended */
    struct feed_host status; /* after the items */
    int64_t status_time;
    bool knows_now;
    int64_t now_offset; /* of a live host: its present on the axis, less the local clock */
    struct buffer items;
};

struct item_chunk *chunk_new(size_t host);
void chunk_free(struct item_chunk *chunk);

void chunk_add_event(struct item_chunk *chunk, const struct event *event);
void chunk_add_fold(struct item_chunk *chunk, const struct fold *fold);
void chunk_add_sample(struct item_chunk *chunk, const struct sample *sample);
void chunk_add_probe(struct item_chunk *chunk, const struct feed_probe *probe);
void chunk_add_notice(struct item_chunk *chunk, const struct notice *notice);
void chunk_add_metrics(struct item_chunk *chunk, const struct metric_help *metrics, size_t count);

/* `item` points into `packed`, which this changes. */
void item_unpack(struct packed_item *packed, struct feed_item *item);

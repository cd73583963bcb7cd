/* The spans that have started and not ended, by key and by age. Private to metrics/pairing/. */
#pragma once

#include "metrics/event/event.h"
#include "metrics/util/hash_table.h"

struct open_span {
    struct hash_link link;
    struct open_span *older, *newer; /* of all; spares are linked by `newer` */
    struct open_span *next_ended;
    bool ended;
    struct buffer key, name, fields;

    /* The caller's. */
    const struct pairing_rule *rule;
    uint64_t started_by, touched_by; /* points, by their serial */
    bool shown;
    struct event event;
};

/* All zeros has none. */
struct open_spans {
    struct open_span *oldest, *newest;
    struct open_span *first_unoffered; /* the caller moves it on */

    struct hash_table by_hash;
    struct open_span *ended, *spares;
};

void open_spans_free(struct open_spans *spans);

/* `hash` is the key's text_hash(). The name and fields are empty; the caller's part is not set. */
struct open_span *open_spans_add(struct open_spans *spans, struct text key, uint64_t hash);

/* The newest whose key has that hash, or NULL. */
static inline struct open_span *open_spans_with_hash(const struct open_spans *spans, uint64_t hash)
{
    return hash_table_find(&spans->by_hash, hash, NULL);
}

/* The next older one with the same hash, or NULL. */
static inline struct open_span *open_spans_next(const struct open_spans *spans,
                                                const struct open_span *span)
{
    return hash_table_find(&spans->by_hash, span->link.hash, span);
}

static inline bool open_span_has_key(const struct open_span *span, struct text key)
{
    return text_equal(buffer_text(&span->key), key);
}

/* It can still be found until the next sweep. */
void open_spans_end(struct open_spans *spans, struct open_span *span);
void open_spans_sweep(struct open_spans *spans);

/* The spans that have started and not ended, by key and by age. Private to metrics/pairing/. */
#pragma once

#include "metrics/event/event.h"
#include "metrics/pairing/map.h"

struct open_span {
    struct open_span *older, *newer; /* of all; spares are linked by `newer` */
    struct open_span *same_hash;     /* newest first */
    struct open_span *next_ended;
    uint64_t hash;
    bool ended;
    struct buffer key, name, fields;

    /* The caller's. */
    const struct rule *rule;
    uint64_t started_by, touched_by; /* points, by their serial */
    bool shown;
    struct event event;
};

/* All zeros has none. */
struct open_spans {
    struct open_span *oldest, *newest;
    struct open_span *first_unoffered; /* the caller moves it on */
    size_t count;

    struct map by_hash;
    struct open_span *ended, *spares;
};

void open_spans_free(struct open_spans *spans);

/* `hash` is the key's text_hash(). The name and fields are empty; the caller's part is not set. */
struct open_span *open_spans_add(struct open_spans *spans, struct text key, uint64_t hash);

/* The newest whose key has that hash, or NULL. */
static inline struct open_span *open_spans_with_hash(const struct open_spans *spans, uint64_t hash)
{
    return map_get(&spans->by_hash, hash);
}

static inline bool open_span_has_key(const struct open_span *span, struct text key)
{
    return text_equal(buffer_text(&span->key), key);
}

/* It can still be found until the next sweep. */
void open_spans_end(struct open_spans *spans, struct open_span *span);
void open_spans_sweep(struct open_spans *spans);

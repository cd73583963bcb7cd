#include "metrics/pairing/open_spans.h"

#include <stdlib.h>

static void free_list(struct open_span *span)
{
    for (struct open_span *newer; span; span = newer) {
        newer = span->newer;
        buffer_free(&span->key);
        buffer_free(&span->name);
        buffer_free(&span->fields);
        free(span);
    }
}

void open_spans_free(struct open_spans *spans)
{
    free_list(spans->oldest);
    free_list(spans->spares);
    hash_table_free(&spans->by_hash);
}

struct open_span *open_spans_add(struct open_spans *spans, struct text key, uint64_t hash)
{
    struct open_span *span = spans->spares;

    if (span)
        spans->spares = span->newer;
    else
        span = must_calloc(1, sizeof *span);
    span->older = spans->newest;
    span->newer = NULL;
    *(span->older ? &span->older->newer : &spans->oldest) = span;
    spans->newest = span;
    if (!spans->first_unoffered)
        spans->first_unoffered = span;
    hash_table_insert(&spans->by_hash, &span->link, hash);

    span->ended = false;
    span->key.length = span->name.length = span->fields.length = 0;
    buffer_add_text(&span->key, key);
    return span;
}

void open_spans_end(struct open_spans *spans, struct open_span *span)
{
    span->ended = true;
    span->next_ended = spans->ended;
    spans->ended = span;
}

static void unlink_span(struct open_spans *spans, struct open_span *span)
{
    hash_table_remove(&spans->by_hash, &span->link);
    *(span->older ? &span->older->newer : &spans->oldest) = span->newer;
    *(span->newer ? &span->newer->older : &spans->newest) = span->older;
    if (spans->first_unoffered == span)
        spans->first_unoffered = span->newer;
}

void open_spans_sweep(struct open_spans *spans)
{
    for (struct open_span *span; (span = spans->ended);) {
        spans->ended = span->next_ended;
        unlink_span(spans, span);
        span->newer = spans->spares;
        spans->spares = span;
    }
}

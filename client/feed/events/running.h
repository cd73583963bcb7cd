/* Spans that have been seen running, by id and owner. */
#pragma once

#include "metrics/event/event.h"

struct held_event {
    struct event event;
    uint64_t epoch; /* of the history that it came from */
    char text[];
};

/* All zeros is empty. */
struct running_spans {
    void *tree;
    uint32_t by_hash[256]; /* how many there are; this spares most spans the search */
};

/* A copy with its text, for the caller to free. */
struct held_event *event_hold(const struct event *event, uint64_t epoch);

/* False if it is there already. */
bool running_hold(struct running_spans *spans, const struct event *event, uint64_t epoch);
/* Removes the span, and returns it for the caller to free; or NULL. */
struct held_event *running_take(struct running_spans *spans, uint64_t id, uint32_t uid);
void running_clear(struct running_spans *spans);

/* In order of id. */
void running_visit(const struct running_spans *spans,
                   void (*visit)(void *context, const struct held_event *span), void *context);

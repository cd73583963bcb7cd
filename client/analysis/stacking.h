/*
 * How spans that overlap are stacked, so that none hides another. One that lies inside another goes
 * below it, as in a call stack, and two that cross cannot be in one stack.
 */
#pragma once

#include "metrics/util/array.h"
#include "metrics/util/time_range.h"

/* How a new span stands to one that is placed. */
enum span_fit {
    FIT_FREE,
    FIT_INSIDE, /* or equal */
    FIT_AROUND,
    FIT_CROSSING,
};

static inline enum span_fit span_fit(struct time_range span, struct time_range placed)
{
    if (span.start >= placed.end || placed.start >= span.end)
        return FIT_FREE;
    if (placed.start <= span.start && span.end <= placed.end)
        return FIT_INSIDE;
    return span.start <= placed.start && placed.end <= span.end ? FIT_AROUND : FIT_CROSSING;
}

/* A call stack that is filled as a stream, so it holds only the spans that have not ended. */
struct span_stack {
    ARRAY_OF(struct time_range) open; /* the outermost first */
    int64_t latest_start;
    uint64_t label; /* the caller's; 0 in a new stack */
};

/* Those of one thread. All zeros has none. */
struct span_stacks {
    struct span_stack *items;
    size_t count;
};

/* Returns the number of the first stack that the span fits in. Spans should come in order of their
 * start: one that is late goes only where nothing has started since. */
size_t span_stacks_place(struct span_stacks *stacks, struct time_range span);
/* The next one is made if it is asked for. It is valid until another is made. */
struct span_stack *span_stacks_at(struct span_stacks *stacks, size_t number);
void span_stacks_free(struct span_stacks *stacks);

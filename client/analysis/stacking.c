#include "client/analysis/stacking.h"

static bool try_stack(struct span_stack *stack, struct time_range span)
{
    if (span.start < stack->latest_start)
        return false;
    stack->latest_start = span.start;
    while (stack->open.count > 0 && ARRAY_LAST(stack->open).end <= span.start)
        stack->open.count--;

    /* Of two that start together, the inner one may have come first. */
    size_t at = stack->open.count;
    while (at > 0 && span_fit(span, stack->open.items[at - 1]) == FIT_AROUND)
        at--;
    if (at > 0 && span_fit(span, stack->open.items[at - 1]) == FIT_CROSSING)
        return false;

    struct time_range *place = ARRAY_PUSH(stack->open);
    for (; place > stack->open.items + at; place--)
        place[0] = place[-1];
    *place = span;
    return true;
}

struct span_stack *span_stacks_at(struct span_stacks *stacks, size_t number)
{
    if (number == stacks->count) {
        stacks->items = must_realloc(stacks->items, ++stacks->count, sizeof *stacks->items);
        stacks->items[number] = (struct span_stack){.latest_start = TIME_MIN};
    }
    return &stacks->items[number];
}

size_t span_stacks_place(struct span_stacks *stacks, struct time_range span)
{
    size_t number = 0;

    while (!try_stack(span_stacks_at(stacks, number), span))
        number++;
    return number;
}

void span_stacks_free(struct span_stacks *stacks)
{
    for (size_t i = 0; i < stacks->count; i++)
        free(stacks->items[i].open.items);
    free(stacks->items);
    *stacks = (struct span_stacks){0};
}

#include "client/analysis/self_time.h"

void childless_time_visit(const struct tree *tree, uint32_t span, stretch_visitor *visit,
                          void *context)
{
    const struct tree_span *spans = tree->spans.items;
    struct span_list children = tree_children(tree, span);
    int64_t start = spans[span].start, until = spans[span].end;
    uint32_t awaited = tree_awaited(tree, span, until);

    if (awaited != NO_SPAN)
        start = max_i64(start, spans[awaited].end);
    for (uint32_t i = children.count; i-- > 0 && until > start;) {
        const struct tree_span *child = &spans[children.items[i]];
        if (child->is_background)
            continue;
        if (child->end < until)
            visit(context, span, max_i64(child->end, start), until);
        until = min_i64(until, child->start);
    }
    if (until > start)
        visit(context, span, start, until);
}

struct self_visit {
    const struct tree *tree;
    stretch_visitor *visit;
    void *context;
};

/* A wait does not say when its short turns were, so they are put at its end. */
static void leave_out_waits(void *context, uint32_t span, int64_t from, int64_t to)
{
    const struct self_visit *self = context;
    const struct tree *tree = self->tree;
    int64_t shift = tree_shift(tree, span);
    struct wait_list waits =
        tree_waits(tree, span, (struct time_range){from - shift, wrapping_sub(to, shift)});

    for (const struct tree_wait *wait = waits.end; wait != waits.first;) {
        if ((--wait)->other == NO_SPAN)
            continue;
        const struct tree_span *other = &tree->spans.items[wait->other];
        int64_t start =
            max_i64(max_i64(wrapping_add(wait->range.start, shift), other->start), from);
        int64_t end = min_i64(min_i64(wrapping_add(wait->range.end, shift), other->end), to);
        if (end <= start)
            continue;
        end -= min_i64(end - start, (int64_t)((double)(end - start) * (1 - wait->share)));
        if (end < to)
            self->visit(self->context, span, end, to);
        to = start;
    }
    if (from < to)
        self->visit(self->context, span, from, to);
}

void self_time_visit(const struct tree *tree, uint32_t span, stretch_visitor *visit, void *context)
{
    if (tree->waits.count)
        childless_time_visit(tree, span, leave_out_waits,
                             &(struct self_visit){tree, visit, context});
    else
        childless_time_visit(tree, span, visit, context);
}

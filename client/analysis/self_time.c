#include "client/analysis/self_time.h"

void self_time_visit(const struct tree *tree, uint32_t span, stretch_visitor *visit, void *context)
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

static void add_time(void *total, uint32_t span, int64_t from, int64_t to)
{
    (void)span;
    *(int64_t *)total = wrapping_add(*(int64_t *)total, to - from);
}

int64_t self_time_of(const struct tree *tree, uint32_t span)
{
    int64_t total = 0;

    self_time_visit(tree, span, add_time, &total);
    return total;
}

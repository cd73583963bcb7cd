/*
 * The walk goes back in time from the end of the run. Within a span it steps into the child that
 * ended last, and from a `wait` into the job that kept it waiting. From a span's start it goes on
 * in the parent, so a background job leads back to the command that started it.
 */
#include "client/analysis/critical_path.h"

#include "client/base/bisect.h"
#include "client/trace/script.h"

struct path_walk {
    const struct tree *tree;
    const struct tree_span *spans;
    stretch_visitor *visit;
    void *context;
    int64_t time;
    bool *entered;
};

/* A sampled program is seen to end late, and so after the start of what it made way for. Counts the
 * first child that has not `ended` if it is such a one, and is nearer in time than the last that
 * has. */
static size_t count_late_end(const struct path_walk *walk, struct span_list children, size_t ended)
{
    int64_t gap = ended ? walk->time - walk->spans[children.items[ended - 1]].end : TIME_MAX;

    for (size_t i = ended; i < children.count; i++) {
        const struct tree_span *child = &walk->spans[children.items[i]];
        if (child->end - walk->time > min_i64(gap, SAMPLED_END_ERROR) ||
            !script_span_of(walk->tree->store, child->ref).is_sampled)
            break;
        if (!walk->entered[children.items[i]] && child->start < walk->time)
            return i + 1;
    }
    return ended;
}

static uint32_t next_to_enter(const struct path_walk *walk, uint32_t at, bool is_from_above)
{
    const struct tree_span *span = &walk->spans[at];
    struct span_list children = tree_children(walk->tree, at);
    uint32_t awaited = tree_awaited(walk->tree, at, walk->time);

    if (awaited != NO_SPAN && !walk->entered[awaited] && walk->spans[awaited].end > span->start)
        return awaited;
    /* By the error of a clock or of an inferred end, a child may seem to outlast its parent. */
    size_t ended =
        walk->time >= span->end || is_from_above
            ? children.count
            : COUNT_LEADING(children.count, i, walk->spans[children.items[i]].end <= walk->time);
    if (walk->tree->has_programs)
        ended = count_late_end(walk, children, ended);
    for (size_t i = ended; i-- > 0;) {
        const struct tree_span *child = &walk->spans[children.items[i]];
        if (child->end <= span->start)
            break;
        if (!child->is_background && !walk->entered[children.items[i]] && child->start < walk->time)
            return children.items[i];
    }
    return NO_SPAN;
}

static void walk_from(struct path_walk *walk, uint32_t at)
{
    walk->time = min_i64(walk->time, walk->spans[at].end);
    for (uint32_t next = NO_SPAN; at != NO_SPAN;) {
        next = next_to_enter(walk, at, next != NO_SPAN);
        int64_t from = next == NO_SPAN ? walk->spans[at].start : walk->spans[next].end;
        walk->entered[at] = true;
        if (from < walk->time) {
            walk->visit(walk->context, at, from, walk->time);
            walk->time = from;
        }
        at = next == NO_SPAN ? walk->spans[at].parent : next;
    }
}

static const struct tree_span *chosen_root(const struct tree *tree, uint32_t span)
{
    struct span_list roots = tree_children(tree, NO_SPAN);
    const struct tree_span *spans = tree->spans.items;
    const struct tree_span *chosen = &spans[span == NO_SPAN ? roots.items[0] : span];

    while (chosen->parent != NO_SPAN)
        chosen = &spans[chosen->parent];
    for (uint32_t i = 1; span == NO_SPAN && i < roots.count; i++)
        if (spans[roots.items[i]].end - spans[roots.items[i]].start > chosen->end - chosen->start)
            chosen = &spans[roots.items[i]];
    return chosen;
}

void critical_path_visit(const struct tree *tree, uint32_t span, stretch_visitor *visit,
                         void *context)
{
    if (tree->spans.count == 0)
        return;
    struct path_walk walk = {tree,     tree->spans.items,
                             visit,    context,
                             TIME_MAX, must_calloc(tree->spans.count, sizeof(bool))};
    struct span_list roots = tree_children(tree, NO_SPAN);
    const struct tree_span *chosen = chosen_root(tree, span);
    struct text trace = store_trace(tree->store, chosen->ref);

    /* A script that only uses begin and end has many roots, one after the other. */
    for (uint32_t i = roots.count; i-- > 0;) {
        const struct tree_span *root = &walk.spans[roots.items[i]];
        bool is_apart = root->end <= chosen->start || root->start >= chosen->end;
        if (root == chosen || (is_apart && root->end <= walk.time && trace.length &&
                               text_equal(trace, store_trace(tree->store, root->ref))))
            walk_from(&walk, roots.items[i]);
    }
    free(walk.entered);
}

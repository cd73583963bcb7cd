#include "client/trace/tree.h"

#include "client/base/bisect.h"
#include "client/trace/script.h"

enum {
    BRANCH_LENGTH_MAX = 256
};

struct time_range tree_scope_range(const struct tree_scope *scope, const struct store *store)
{
    struct time_range range = NO_RANGE;

    for (size_t host = 0; host < store->host_names.count; host++)
        range = range_union(range, scope->hosts[host].range);
    return range;
}

uint32_t tree_awaited(const struct tree *tree, uint32_t span, int64_t limit)
{
    const struct tree_span *spans = tree->spans.items;
    const struct awaited_job *waits = tree->jobs.items;
    uint32_t last = NO_SPAN;

    if (!spans[span].has_waited)
        return NO_SPAN;
    for (size_t at = COUNT_LEADING(tree->jobs.count, i, waits[i].span < span);
         at < tree->jobs.count && waits[at].span == span; at++) {
        const struct tree_span *job = &spans[waits[at].awaited];
        if (job->start < limit && (last == NO_SPAN || job->end > spans[last].end))
            last = waits[at].awaited;
    }
    return last;
}

struct wait_list tree_waits_of(const struct tree *tree, uint64_t waiter, struct time_range range)
{
    const struct tree_wait *waits = tree->waits.items;
    size_t first = COUNT_LEADING(tree->waits.count, i,
                                 waits[i].waiter < waiter || (waits[i].waiter == waiter &&
                                                              waits[i].range.end <= range.start));
    size_t count = COUNT_LEADING(tree->waits.count - first, i,
                                 waits[first + i].waiter == waiter &&
                                     waits[first + i].range.start < range.end);

    return count ? (struct wait_list){waits + first, waits + first + count} : (struct wait_list){0};
}

struct wait_list tree_waits(const struct tree *tree, uint32_t span, struct time_range range)
{
    if (!tree->waits.count)
        return (struct wait_list){0};

    bool is_proxy = tree_waits_of(tree, span, ALL_TIME).first;
    return tree_waits_of(tree, is_proxy ? span : thread_key(tree_origin(tree, span)), range);
}

uint32_t tree_process_at(const struct tree *tree, uint64_t process, int64_t time)
{
    const struct indexed_span *found = span_index_before(&tree->processes, process, time + 1);

    return found ? found->span : NO_SPAN;
}

bool tree_is_container(const struct tree *tree, uint32_t span)
{
    struct script_span script = script_span_of(tree->store, tree->spans.items[span].ref);
    struct span_list children = tree_children(tree, span);

    if (!script.is_container || !script.is_watched)
        return script.is_container;
    for (uint32_t i = 0; i < children.count; i++)
        if (script_span_of(tree->store, tree->spans.items[children.items[i]].ref).line > 0)
            return true;
    return false;
}

uint32_t tree_branch_to(const struct tree *tree, uint32_t ancestor, uint32_t span)
{
    for (int up = 0; up < BRANCH_LENGTH_MAX && span != NO_SPAN; up++) {
        if (tree->spans.items[span].parent == ancestor)
            return span;
        span = tree->spans.items[span].parent;
    }
    return NO_SPAN;
}

#include "client/dashboard/model/path_marks.h"

#include "client/base/bisect.h"
#include "client/analysis/causes.h"

void path_marks_clear(struct path_marks *path)
{
    tree_clear(&path->tree);
    free(path->marks.items);
    *path = (struct path_marks){0};
}

static bool is_work(const struct store *store, record_ref ref)
{
    return ref && store_record(store, ref)->type == EVENT_SPAN &&
           !store_traits(store, ref)->is_system;
}

static void begin_tree(struct path_marks *path, const struct model *model, record_ref member)
{
    struct tree_scope scope = model_scope(model, (struct time_range){TIME_EARLIEST, TIME_LATEST});

    path_marks_clear(path);
    scope.skips_system = true;
    if (is_work(model->store, member)) {
        scope.trace_of = member;
        path->member = store_record(model->store, member)->id;
    }
    tree_begin(&path->tree, model->store, scope);
}

bool path_marks_begin(struct path_marks *path, const struct model *model, record_ref ref,
                      struct error *error)
{
    for (record_ref any = model->store->first; any != model->store->end; any++) {
        if (is_work(model->store, any)) {
            begin_tree(path, model, ref);
            return true;
        }
    }
    return error_set(error, "There are no spans to find a critical path in.");
}

static void add_mark(void *context, const struct path_stretch *stretch, enum cause_why why)
{
    struct path_marks *path = context;
    const struct tree *tree = &path->tree;
    int64_t shift = tree_shift(tree, stretch->span), from = stretch->from, to = stretch->to;

    (void)why;
    if (stretch->is_between)
        return;
    *ARRAY_PUSH(path->marks) =
        (struct path_mark){tree_id(tree, stretch->span), {from - shift, wrapping_sub(to, shift)}};
    path->length += to - from;
}

static int by_span(const void *first, const void *second)
{
    const struct path_mark *a = first, *b = second;

    return ORDER(a->span, b->span) ?: ORDER(a->range.start, b->range.start);
}

bool path_marks_advance(struct path_marks *path, const struct model *model)
{
    struct tree *tree = &path->tree;
    uint32_t member = NO_SPAN;

    if (!tree->store)
        return false;
    if (tree_is_stale(tree))
        begin_tree(path, model, store_find(model->store, path->member, NO_RECORD, ALL_TIME));
    if (tree_advance(tree))
        return true;
    for (uint32_t span = 0; path->member && span < tree->spans.count; span++)
        if (tree_id(tree, span) == path->member)
            member = span;

    struct causes causes;
    causes_begin(&causes, tree, (struct causes_options){member, true, add_mark, path});
    while (causes_advance(&causes))
        continue;
    causes_clear(&causes);
    ARRAY_SORT(path->marks, by_span);
    tree_clear(tree);
    path->is_on = true;
    return true;
}

bool path_marks_meet(const struct path_marks *path, uint64_t span, struct time_range range)
{
    const struct path_mark *marks = path->marks.items;
    size_t low = COUNT_LEADING(path->marks.count, i,
                               marks[i].span < span ||
                                   (marks[i].span == span && marks[i].range.end <= range.start));

    return low < path->marks.count && marks[low].span == span &&
           marks[low].range.start <= range.end;
}

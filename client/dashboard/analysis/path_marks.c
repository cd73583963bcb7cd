#include "client/dashboard/analysis/path_marks.h"

#include "client/base/bisect.h"
#include "client/report/sentence.h"
#include "client/trace/run_roots.h"

static void end_search(struct path_marks *path)
{
    causes_clear(&path->search);
    tree_clear(&path->tree);
    free(path->next_marks.items);
    path->next_marks = (path_mark_list){0};
}

static void forget_result(struct path_marks *path)
{
    for (size_t i = 0; i < path->causes.count; i++) {
        free(path->causes.items[i].place);
        free(path->causes.items[i].sentence);
    }
    path->causes.count = 0;
    free(path->marks.items);
    free(path->run_name);
    path->run_name = NULL;
}

void path_marks_clear(struct path_marks *path)
{
    end_search(path);
    forget_result(path);
    free(path->causes.items);
    *path = (struct path_marks){.member = path->member};
}

void path_marks_choose(struct path_marks *path, const struct store *store, record_ref ref)
{
    bool is_work =
        ref && store_record(store, ref)->type == EVENT_SPAN && !store_traits(store, ref)->is_system;
    uint64_t member = is_work ? store_record(store, ref)->id : 0;

    if (member != path->member)
        path_marks_clear(path);
    path->member = member;
}

static void begin_tree(struct path_marks *path, const struct model *model)
{
    struct tree_scope scope = model_scope(model, (struct time_range){TIME_EARLIEST, TIME_LATEST});

    for (size_t i = 0; i < model->host_count; i++)
        scope.hosts[i].range = model->window;
    end_search(path);
    tree_begin(&path->tree, path->store, scope);
    path->seen = path->store->end;
}

static void add_mark(void *context, const struct path_stretch *stretch, enum cause_why why)
{
    struct path_marks *path = context;
    int64_t shift = tree_shift(&path->tree, stretch->span);

    (void)why;
    if (!stretch->is_between)
        *ARRAY_PUSH(path->next_marks) =
            (struct path_mark){tree_id(&path->tree, stretch->span),
                               {stretch->from - shift, wrapping_sub(stretch->to, shift)}};
}

static void begin_walk(struct path_marks *path)
{
    uint32_t member = NO_SPAN;

    for (uint32_t span = 0; path->member && span < path->tree.spans.count; span++)
        if (tree_id(&path->tree, span) == path->member)
            member = span;
    if (path->tree.spans.count)
        path->root = run_roots_choose(&path->tree, member, false).chosen;
    causes_begin(&path->search, &path->tree, (struct causes_options){member, true, add_mark, path});
}

static struct path_cause copy_cause(const struct path_marks *path, const struct cause *cause)
{
    const struct tree_span *span = &path->tree.spans.items[cause->span];
    struct path_cause copy = {cause->critical, cause->evidence, .span = span->ref};
    struct buffer place = {0}, sentence = {0};

    for (size_t i = 0; i < cause->stretches.count; i++) {
        const struct path_stretch *stretch = &path->search.path.items[cause->stretches.items[i]];
        if (stretch->span == cause->span &&
            stretch->to - stretch->from > copy.within.end - copy.within.start)
            copy.within =
                (struct time_range){stretch->from - span->start, stretch->to - span->start};
    }
    cause_add_place(&place, path->tree.store, cause);
    cause_add_sentence(&sentence, cause);
    buffer_string(&place);
    buffer_string(&sentence);
    copy.place = place.data;
    copy.sentence = sentence.data;
    return copy;
}

static int by_span(const void *first, const void *second)
{
    const struct path_mark *a = first, *b = second;

    return ORDER(a->span, b->span) ?: ORDER(a->range.start, b->range.start);
}

static void keep_result(struct path_marks *path)
{
    const struct causes *found = &path->search;
    const struct store *store = path->tree.store;

    forget_result(path);
    path->marks = path->next_marks;
    path->next_marks = (path_mark_list){0};
    ARRAY_SORT(path->marks, by_span);
    for (size_t i = 0; i < found->ranked.count; i++)
        *ARRAY_PUSH(path->causes) = copy_cause(path, &found->ranked.items[i]);
    path->length = found->range.end - found->range.start;
    path->run_length = found->whole.end - found->whole.start;
    path->is_running = false;
    if (path->tree.spans.count) {
        record_ref root = path->tree.spans.items[path->root].ref;
        path->run_name = text_dup(store_name(store, root));
        path->is_running = store_record(store, root)->is_open;
    }
    path->is_found = true;
    end_search(path);
}

/* A run that is stuck gives no events, but it grows. */
static bool is_out_of_date(const struct path_marks *path, const struct model *model, int64_t clock)
{
    if (!model->is_live)
        return path->seen != path->store->end;
    return clock >= path->due && (path->seen != path->store->end || path->is_running);
}

bool path_marks_advance(struct path_marks *path, const struct model *model,
                        const struct store *store, int64_t clock)
{
    if (path->store != store)
        path_marks_clear(path);
    path->store = store;
    if (!path->tree.store && path->is_found && !is_out_of_date(path, model, clock))
        return false;
    if (!path->tree.store || tree_is_stale(&path->tree))
        begin_tree(path, model);
    if (!path->search.search) {
        if (!tree_advance(&path->tree))
            begin_walk(path);
    } else if (!causes_advance(&path->search)) {
        keep_result(path);
        path->due = clock + SECOND + (int64_t)path->store->count * 10 * MICROSECOND;
    }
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

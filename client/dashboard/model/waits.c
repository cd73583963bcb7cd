#include "client/dashboard/model/waits.h"

#include "client/trace/script.h"
#include "client/trace/search.h"

enum {
    DESCENT_MAX = 8,
    CHILDREN_TRIED = 16,
};

/* A lane of waits is shared by processes that follow each other. */
static bool is_wait_of(const struct store *store, record_ref wait, record_ref span)
{
    return store_origin(store, wait)->thread == store_origin(store, span)->thread ||
           (store_origin(store, wait)->pid != store_origin(store, span)->pid &&
            store_parent_id(store, wait) == store_record(store, span)->id);
}

void waits_sample(const struct model *model, record_ref span, const struct axis *axis,
                  struct column_summary *columns)
{
    const struct store *store = model->store;
    const struct store_origin *origin = store_origin(store, span);
    const struct lane *lane = grouping_wait_lane(&model->layout->grouping, origin->thread);

    memset(columns, 0, axis->columns * sizeof *columns);
    if (!lane || !row_count(&lane->waits) || source_traits(origin->source)->is_system ||
        script_span_of(store, span).is_pipeline)
        return;
    row_sample(&lane->waits, &model->layout->timebase, axis, model_host_now(model, origin->host), 0,
               columns);
    for (int i = 0; i < axis->columns; i++)
        if (columns[i].count && !is_wait_of(store, columns[i].longest, span))
            columns[i] = (struct column_summary){0};
}

record_ref waits_longest(const struct model *model, record_ref span, struct time_range range)
{
    struct time_range whole = model_span_range(model, span);
    int64_t start = max_i64(range.start, whole.start), end = min_i64(range.end, whole.end);
    struct column_summary column;

    if (is_wait(model->store, span))
        return span;
    if (end <= start)
        return NO_RECORD;
    waits_sample(model, span, &(struct axis){start, end - start, 1}, &column);
    return column.count ? column.longest : NO_RECORD;
}

/* The child of the same process that is running at `time`, or NO_RECORD. */
static record_ref inner_span(const struct store *store, record_ref span, int64_t time)
{
    record_ref children[CHILDREN_TRIED];

    for (size_t i = store_children(store, span, children, CHILDREN_TRIED); i-- > 0;)
        if (store_origin(store, children[i])->pid == store_origin(store, span)->pid &&
            range_holds(record_extent(store_record(store, children[i])), time))
            return children[i];
    return NO_RECORD;
}

record_ref waits_holder(const struct store *store, record_ref wait)
{
    const struct store_record *record = store_record(store, wait);
    int64_t middle = record->time + record->duration / 2;
    const struct thread_info *holder =
        threads_process_during(&store->threads, store_origin(store, wait)->host,
                               wait_details_of(store, wait).holder_pid, record_extent(record));
    record_ref span = holder ? store_find(store, holder->root_id, wait, ALL_TIME) : NO_RECORD;

    /* Its outermost span may be a pipeline, or a program that it has replaced. */
    for (int depth = 0; span && depth < DESCENT_MAX; depth++)
        span = inner_span(store, span, middle) ?: span;
    return span;
}

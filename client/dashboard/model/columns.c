#include "client/dashboard/model/columns.h"

#include <math.h>

enum {
    OVERLAPS_MAX = 256 /* beyond so many in each column, spans are drawn by the group */
};

struct sampling {
    const struct timebase *timebase;
    const struct axis *axis;
    struct time_range range;
    int64_t now, grain;
    /* How many more columns may be filled one span at a time. Only spans that overlap use it up. */
    int64_t timeout;
    struct column_summary *columns;
    /* The column that was used last, which spares most divisions. */
    struct column_summary *column;
    int64_t column_start, column_end;
};

static void go_to(struct sampling *sampling, int64_t time)
{
    if (time >= sampling->column_start && time < sampling->column_end)
        return;
    int index = axis_column(sampling->axis, time);
    sampling->column = &sampling->columns[index];
    sampling->column_start = axis_time(sampling->axis, index);
    sampling->column_end = sampling->column_start + sampling->axis->step;
}

static void column_add(struct column_summary *column, const struct row_summary *summary,
                       int64_t busy, int64_t length)
{
    column->busy = wrapping_add(column->busy, busy);
    if (!column->count || length > column->length) {
        column->length = length;
        column->longest = summary->longest;
    }
    column->count += summary->count;
    column->failures += summary->failures;
}

static int64_t share_before(struct time_range all, int64_t amount, int64_t time)
{
    __int128 length = all.end - all.start + 1;

    return (int64_t)(((__int128)amount * (clamp_i64(time, all.start, all.end + 1) - all.start) +
                      length / 2) /
                     length);
}

int64_t fold_share(struct time_range all, int64_t amount, struct time_range part)
{
    return share_before(all, amount, min_i64(part.end, all.end) + 1) -
           share_before(all, amount, part.start);
}

/* Adds a summary that meets the axis. Returns false if it has to be taken apart instead. */
static bool sample_whole(struct sampling *sampling, const struct row_summary *summary)
{
    int64_t start = max_i64(summary->extent.start, sampling->range.start);
    int64_t end = summary->extent.end;

    go_to(sampling, start);
    if (start == summary->extent.start && end < sampling->column_end) {
        column_add(sampling->column, summary, summary->busy, summary->length);
        return true;
    }
    if (summary->count > 1 && sampling->timeout > 0 &&
        (end == TIME_OPEN || end - summary->extent.start > sampling->grain))
        return false;

    if (end == TIME_OPEN)
        end = max_i64(sampling->now, summary->extent.start + 1);
    double share = summary->count > 1
                       ? fmin(1, fabs((double)summary->busy) / (end - summary->extent.start))
                       : 1;
    end = min_i64(end, sampling->range.end + 1);
    for (; start < end; start = sampling->column_end) {
        go_to(sampling, start);
        sampling->timeout--;
        int64_t length = min_i64(end, sampling->column_end) - start;
        column_add(sampling->column, summary, (int64_t)(share * length),
                   min_i64(length, summary->count > 1 ? summary->length : length));
    }
    return true;
}

/* Its events are taken to lie evenly, with one at each end. */
static void sample_fold(struct sampling *sampling, const struct row_summary *fold)
{
    struct time_range all = fold->extent;
    int64_t last = min_i64(all.end - (fold->length > 0), sampling->range.end);

    for (int64_t start = max_i64(all.start, sampling->range.start); start <= last;
         start = sampling->column_end) {
        go_to(sampling, start);

        struct time_range column = {start, sampling->column_end - 1};
        struct row_summary part = *fold;
        part.count = max_i64(1, fold_share(all, fold->count, column));
        part.failures = fold->failures ? part.count : 0;
        column_add(sampling->column, &part, fold_share(all, fold->busy, column), fold->length);
    }
}

static inline __attribute__((always_inline)) void
sample_leaf(struct sampling *sampling, struct timebase timebase, const struct row_leaf *leaf)
{
    for (uint32_t i = 0; i < leaf->count; i++) {
        struct row_entry entry = row_entry_of(&timebase, leaf->refs[i]);
        struct row_summary summary = summary_of(&timebase, &entry);
        if (!ranges_meet(summary.extent, sampling->range))
            continue;
        if (summary.count > 1)
            sample_fold(sampling, &summary);
        else
            sample_whole(sampling, &summary);
    }
}

static void sample_tree(struct sampling *sampling, const struct subtree *tree, int height)
{
    const struct row_leaf *leaf = tree->node;
    const struct row_branch *branch = tree->node;

    if (!ranges_meet(tree->summary.extent, sampling->range) ||
        sample_whole(sampling, &tree->summary))
        return;
    if (height) {
        for (uint32_t i = 0; i < branch->count; i++)
            sample_tree(sampling, &branch->children[i], height - 1);
        return;
    }
    for (uint32_t i = 0; i < leaf->count; i++)
        __builtin_prefetch(store_record(sampling->timebase->store, leaf->refs[i]));
    /* Most of a frame's time goes here, so there is a copy without the tests for folds. */
    if (sampling->timebase->folds)
        sample_leaf(sampling, *sampling->timebase, leaf);
    else
        sample_leaf(sampling,
                    (struct timebase){sampling->timebase->store, sampling->timebase->raw, NULL},
                    leaf);
}

void row_sample(const struct row *row, const struct timebase *timebase, const struct axis *axis,
                int64_t now, int grain, struct column_summary *columns)
{
    struct sampling sampling = {
        .timebase = timebase,
        .axis = axis,
        .range = axis_range(axis),
        .now = now,
        .grain = grain * axis->step,
        .timeout = (int64_t)OVERLAPS_MAX * (axis->columns + LEAF_MAX),
        .columns = columns,
        .column = columns,
    };

    if (row_count(row))
        sample_tree(&sampling, &row->root, row->height);
}

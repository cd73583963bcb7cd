#include "client/dashboard/model/columns.h"

#include "client/dashboard/model/row_node.h"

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
    struct column *columns;
    /* The column that was used last, which spares most divisions. */
    struct column *column;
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

static void column_add(struct column *column, const struct digest *digest, int64_t busy,
                       int64_t length)
{
    column->busy = wrapping_add(column->busy, busy);
    if (!column->count || length > column->length) {
        column->length = length;
        column->longest = digest->longest;
    }
    column->count += digest->count;
    column->failures += digest->failures;
}

/* Adds a digest that meets the axis. Returns false if it has to be taken apart instead. */
static bool sample_whole(struct sampling *sampling, const struct digest *digest)
{
    int64_t start = max_i64(digest->extent.start, sampling->range.start);
    int64_t end = digest->extent.end;

    go_to(sampling, start);
    if (start == digest->extent.start && end < sampling->column_end) {
        column_add(sampling->column, digest, digest->busy, digest->length);
        return true;
    }
    if (digest->count > 1 && sampling->timeout > 0 &&
        (end == TIME_OPEN || end - digest->extent.start > sampling->grain))
        return false;

    if (end == TIME_OPEN)
        end = max_i64(sampling->now, digest->extent.start + 1);
    double share =
        digest->count > 1 ? fmin(1, fabs((double)digest->busy) / (end - digest->extent.start)) : 1;
    end = min_i64(end, sampling->range.end + 1);
    for (; start < end; start = sampling->column_end) {
        go_to(sampling, start);
        sampling->timeout--;
        int64_t length = min_i64(end, sampling->column_end) - start;
        column_add(sampling->column, digest, (int64_t)(share * length),
                   min_i64(length, digest->count > 1 ? digest->length : length));
    }
    return true;
}

static void sample_tree(struct sampling *sampling, const struct subtree *tree, int height)
{
    const struct leaf *leaf = tree->node;
    const struct branch *branch = tree->node;

    if (!ranges_meet(tree->digest.extent, sampling->range) || sample_whole(sampling, &tree->digest))
        return;
    if (height) {
        for (uint32_t i = 0; i < branch->count; i++)
            sample_tree(sampling, &branch->children[i], height - 1);
        return;
    }
    for (uint32_t i = 0; i < leaf->count; i++)
        __builtin_prefetch(store_record(sampling->timebase->store, leaf->refs[i]));
    for (uint32_t i = 0; i < leaf->count; i++) {
        struct entry entry = entry_of(sampling->timebase, leaf->refs[i]);
        struct digest digest = digest_of(&entry);
        if (ranges_meet(digest.extent, sampling->range))
            sample_whole(sampling, &digest);
    }
}

void row_sample(const struct row *row, const struct timebase *timebase, const struct axis *axis,
                int64_t now, int grain, struct column *columns)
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

/*
 * The time axis of a frame, and what of a row falls in each of its columns. They are equal, and
 * aligned to absolute time so that nothing shimmers.
 */
#pragma once

#include "client/dashboard/model/row.h"

struct axis {
    int64_t start; /* of the first column; a multiple of `step` */
    int64_t step;  /* ns a column */
    int columns;
};

static inline int64_t axis_time(const struct axis *axis, int column)
{
    return axis->start + column * axis->step;
}

static inline struct time_range axis_range(const struct axis *axis)
{
    return (struct time_range){axis->start, axis_time(axis, axis->columns) - 1};
}

/* -1 before the first column, and `columns` after the last. */
static inline int axis_column(const struct axis *axis, int64_t time)
{
    if (time < axis->start)
        return -1;
    return time >= axis_time(axis, axis->columns) ? axis->columns
                                                  : (int)((time - axis->start) / axis->step);
}

/* What falls in one column of an axis. */
struct column_summary {
    int64_t busy;
    int64_t length; /* of the longest, within the column */
    record_ref longest;
    uint32_t count, failures;
};

/*
 * Adds the row to `columns`, one for each of the axis. Running spans end at `now`. Groups of
 * records that are no wider than `grain` columns are spread evenly: 0 is exact, and more is faster.
 */
void row_sample(const struct row *row, const struct timebase *timebase, const struct axis *axis,
                int64_t now, int grain, struct column_summary *columns);

/* How much of an amount that is spread evenly over `all` lies in `part`. The parts add up. */
int64_t fold_share(struct time_range all, int64_t amount, struct time_range part);

#include "client/dashboard/model/lane.h"

#include "client/analysis/stacking.h"

struct row *lane_row(const struct lane *lane, int number)
{
    if (number == ROW_POINTS)
        return (struct row *)&lane->points;
    if (number == ROW_WAITS)
        return (struct row *)&lane->waits;
    if (number <= ROW_STATES)
        return (struct row *)&lane->states[ROW_STATES - number];
    return number >= 0 && number < (int)lane->rows.count ? &lane->rows.items[number] : NULL;
}

void lane_clear(struct lane *lane)
{
    for (int number = ROW_FIRST; number < lane_depth(lane); number++)
        row_clear(lane_row(lane, number));
    free(lane->rows.items);
    free(lane->name);
}

bool lane_is_bystander(const struct lane *lane)
{
    while (lane->parent)
        lane = lane->parent;
    return lane->kind == LANE_THREAD && !lane->is_traced;
}

struct row_summary lane_summary(const struct lane *lane)
{
    struct row_summary sum = {.extent = NO_RANGE};

    for (int number = ROW_FIRST; number < lane_depth(lane); number++) {
        const struct row *row = lane_row(lane, number);
        sum.extent = range_union(sum.extent, row_extent(row));
        sum.count += row_count(row);
        sum.failures += row->root.summary.failures;
        if (number == 0 || number == ROW_STATES - THREAD_RUNNING)
            sum.busy = max_i64(sum.busy, row->root.summary.busy);
    }
    return sum;
}

bool lane_starts_before(const struct lane *lane, int64_t time)
{
    for (int number = ROW_FIRST; number < lane_depth(lane); number++)
        if (row_extent(lane_row(lane, number)).start < time)
            return true;
    return false;
}

/* How a new span stands to the spans of one row. FIT_AROUND: around all that it overlaps. */
struct row_fit {
    const struct store *store;
    const struct row_entry *span;
    enum span_fit fit;
    record_ref holder; /* for FIT_INSIDE */
};

static inline bool is_parent(const struct store *store, record_ref parent, record_ref child)
{
    uint64_t id = store_parent_id(store, child);

    return id && id == store_record(store, parent)->id;
}

/* Returns whether the row's next span could still change the fit. */
static bool compare_with(struct row_fit *result, const struct row_entry *other)
{
    const struct row_entry *span = result->span;
    enum span_fit fit = span_fit((struct time_range){span->start, span->end},
                                 (struct time_range){other->start, other->end});

    if (fit == FIT_FREE)
        return true;
    if (span->start == other->start && span->end == other->end &&
        is_parent(result->store, span->ref, other->ref))
        fit = FIT_AROUND;
    if (fit == FIT_INSIDE)
        result->holder = other->ref;
    result->fit = fit;
    return fit == FIT_AROUND;
}

static bool compare_next(struct row_walk *walk, const struct row_entry *other)
{
    return compare_with(walk->context, other);
}

/* Only spans that begin by `until` are looked at. */
static struct row_fit fit_in(const struct row *row, const struct timebase *timebase,
                             const struct row_entry *span, int64_t until)
{
    struct row_fit result = {timebase->store, span, FIT_FREE, NO_RECORD};
    struct row_walk walk = {{span->start, until}, .visit = compare_next, .context = &result};

    if (!row_count(row))
        return result;
    if (span->start >= row->last.start)
        compare_with(&result, &row->last);
    else
        row_walk(row, timebase, &walk);
    return result;
}

/* The row below its parent, where that was itself pushed down by a span that it crosses. */
static size_t below_parent(const struct lane *lane, const struct timebase *timebase,
                           const struct row_entry *span, size_t from)
{
    for (size_t depth = from; depth < lane->rows.count; depth++) {
        struct row_fit result = fit_in(&lane->rows.items[depth], timebase, span, span->start);
        if (result.fit == FIT_INSIDE && is_parent(timebase->store, result.holder, span->ref))
            return depth + 1;
    }
    return 0;
}

void lane_put_span(struct lane *lane, const struct timebase *timebase, const struct row_entry *span,
                   size_t depth)
{
    depth = min_size(depth, LANE_DEPTH_MAX - 1);
    while (lane->rows.count <= depth)
        *ARRAY_PUSH(lane->rows) = (struct row){0};
    row_insert(&lane->rows.items[depth], timebase, span);
}

/* The first row from `depth` on that is free for the span, or, if it `may_push`, can be made so. */
static size_t find_room(const struct lane *lane, const struct timebase *timebase,
                        const struct row_entry *span, size_t depth, bool may_push,
                        enum span_fit *fit)
{
    record_ref holder = NO_RECORD;

    for (; depth < lane->rows.count && depth < LANE_DEPTH_MAX - 1; depth++) {
        struct row_fit result = fit_in(&lane->rows.items[depth], timebase, span, span->end);
        *fit = result.fit;
        if (*fit == FIT_FREE || (*fit == FIT_AROUND && may_push)) {
            bool is_settled = holder && is_parent(timebase->store, holder, span->ref);
            size_t lower = is_settled ? 0 : below_parent(lane, timebase, span, depth + 1);
            if (!lower)
                return depth;
            depth = lower - 1;
        }
        holder = result.holder;
    }
    *fit = FIT_FREE;
    return depth;
}

/* Makes room at `depth` for a span that came after the spans inside it. */
static void push_down(struct lane *lane, const struct timebase *timebase,
                      const struct row_entry *span, size_t depth)
{
    struct time_range extent = lane_summary(lane).extent;
    struct row_entries inner = {0};
    size_t ends[LANE_DEPTH_MAX], rows = min_size(lane->rows.count, LANE_DEPTH_MAX - 1);
    enum span_fit fit;

    /* The span of a whole program comes last, and moving each of the others would take long. */
    if (span->start <= extent.start && extent.end <= span->end &&
        lane->rows.count < LANE_DEPTH_MAX) {
        (void)ARRAY_PUSH(lane->rows);
        struct row *room = &lane->rows.items[depth];
        memmove(room + 1, room, (lane->rows.count - 1 - depth) * sizeof *room);
        *room = (struct row){0};
        return;
    }
    /* Nothing moves up and the last row stays, so a span is moved only so many times. */
    for (size_t row = depth; row < rows; row++) {
        row_take(&lane->rows.items[row], timebase, (struct time_range){span->start, span->end},
                 &inner);
        ends[row] = inner.count;
    }
    for (size_t row = depth, i = 0; row < rows; row++)
        for (size_t from = row + (row == depth); i < ends[row]; i++)
            lane_put_span(lane, timebase, &inner.items[i],
                          find_room(lane, timebase, &inner.items[i], from, false, &fit));
    free(inner.items);
}

void lane_add_span(struct lane *lane, const struct timebase *timebase, const struct row_entry *span)
{
    enum span_fit fit;
    size_t depth = find_room(lane, timebase, span, 0, true, &fit);

    if (fit == FIT_AROUND)
        push_down(lane, timebase, span, depth);
    lane_put_span(lane, timebase, span, depth);
}

void lane_remove_span(struct lane *lane, const struct timebase *timebase,
                      const struct row_entry *span)
{
    for (int number = ROW_FIRST; number < lane_depth(lane); number++)
        if (row_remove(lane_row(lane, number), timebase, span))
            return;
}

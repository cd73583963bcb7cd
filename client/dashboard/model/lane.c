#include "client/dashboard/model/lane.h"

struct row *lane_row(const struct lane *lane, int number)
{
    if (number == ROW_POINTS)
        return (struct row *)&lane->points;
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

struct digest lane_digest(const struct lane *lane)
{
    struct digest sum = {.extent = NO_RANGE};

    for (int number = ROW_FIRST; number < lane_depth(lane); number++) {
        const struct row *row = lane_row(lane, number);
        sum.extent = range_union(sum.extent, row_extent(row));
        sum.count += row_count(row);
        sum.failures += row->root.digest.failures;
        if (number == 0 || number == ROW_STATES - THREAD_RUNNING)
            sum.busy = max_i64(sum.busy, row->root.digest.busy);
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

/* How a new span stands to the spans of one row. */
enum fit {
    FIT_FREE,
    FIT_AROUND, /* it holds all that it overlaps */
    FIT_INSIDE,
    FIT_CROSSING,
};

struct fitting {
    const struct store *store;
    const struct entry *span;
    enum fit fit;
    record_ref holder; /* for FIT_INSIDE */
};

static bool is_parent(const struct store *store, record_ref parent, record_ref child)
{
    uint64_t id = store_parent_id(store, child);

    return id && id == store_record(store, parent)->id;
}

static bool overlaps(const struct entry *a, const struct entry *b)
{
    return a->start < b->end && b->start < a->end;
}

static bool holds(const struct entry *outer, const struct entry *inner)
{
    return outer->start <= inner->start && inner->end <= outer->end;
}

static bool judge(struct fitting *fitting, const struct entry *other)
{
    const struct entry *span = fitting->span;

    if (!overlaps(span, other))
        return true;
    if (holds(other, span) &&
        !(holds(span, other) && is_parent(fitting->store, span->ref, other->ref))) {
        fitting->fit = FIT_INSIDE;
        fitting->holder = other->ref;
    } else {
        fitting->fit = holds(span, other) ? FIT_AROUND : FIT_CROSSING;
    }
    return fitting->fit == FIT_AROUND;
}

static bool judge_next(struct row_walk *walk, const struct entry *other)
{
    return judge(walk->context, other);
}

/* Only spans that begin by `until` are looked at. */
static struct fitting fit_in(const struct row *row, const struct timebase *timebase,
                             const struct entry *span, int64_t until)
{
    struct fitting fitting = {timebase->store, span, FIT_FREE, NO_RECORD};
    struct row_walk walk = {{span->start, until}, .visit = judge_next, .context = &fitting};

    if (!row_count(row))
        return fitting;
    if (span->start >= row->last.start)
        judge(&fitting, &row->last);
    else
        row_walk(row, timebase, &walk);
    return fitting;
}

/* The row below its parent, where that was itself pushed down by a span that it crosses. */
static size_t below_parent(const struct lane *lane, const struct timebase *timebase,
                           const struct entry *span, size_t from)
{
    for (size_t depth = from; depth < lane->rows.count; depth++) {
        struct fitting fitting = fit_in(&lane->rows.items[depth], timebase, span, span->start);
        if (fitting.fit == FIT_INSIDE && is_parent(timebase->store, fitting.holder, span->ref))
            return depth + 1;
    }
    return 0;
}

static void put(struct lane *lane, const struct timebase *timebase, const struct entry *span,
                size_t depth)
{
    depth = min_size(depth, LANE_DEPTH_MAX - 1);
    while (lane->rows.count <= depth)
        *ARRAY_PUSH(lane->rows) = (struct row){0};
    row_insert(&lane->rows.items[depth], timebase, span);
}

/* The first row from `depth` on that is free for the span, or, if it `may_push`, can be made so. */
static size_t find_room(const struct lane *lane, const struct timebase *timebase,
                        const struct entry *span, size_t depth, bool may_push, enum fit *fit)
{
    record_ref holder = NO_RECORD;

    for (; depth < lane->rows.count && depth < LANE_DEPTH_MAX - 1; depth++) {
        struct fitting fitting = fit_in(&lane->rows.items[depth], timebase, span, span->end);
        *fit = fitting.fit;
        if (*fit == FIT_FREE || (*fit == FIT_AROUND && may_push)) {
            bool is_settled = holder && is_parent(timebase->store, holder, span->ref);
            size_t lower = is_settled ? 0 : below_parent(lane, timebase, span, depth + 1);
            if (!lower)
                return depth;
            depth = lower - 1;
        }
        holder = fitting.holder;
    }
    *fit = FIT_FREE;
    return depth;
}

/* Makes room at `depth` for a span that came after the spans inside it. */
static void push_down(struct lane *lane, const struct timebase *timebase, const struct entry *span,
                      size_t depth)
{
    struct time_range extent = lane_digest(lane).extent;
    struct entry_list inner = {0};
    size_t ends[LANE_DEPTH_MAX], rows = min_size(lane->rows.count, LANE_DEPTH_MAX - 1);
    enum fit fit;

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
            put(lane, timebase, &inner.items[i],
                find_room(lane, timebase, &inner.items[i], from, false, &fit));
    free(inner.items);
}

void lane_add_span(struct lane *lane, const struct timebase *timebase, const struct entry *span)
{
    enum fit fit;
    size_t depth = find_room(lane, timebase, span, 0, true, &fit);

    if (fit == FIT_AROUND)
        push_down(lane, timebase, span, depth);
    put(lane, timebase, span, depth);
}

void lane_remove_span(struct lane *lane, const struct timebase *timebase, const struct entry *span)
{
    for (int number = ROW_FIRST; number < lane_depth(lane); number++)
        if (row_remove(lane_row(lane, number), timebase, span))
            return;
}

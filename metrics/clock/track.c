#include "metrics/clock/track.h"

#include "metrics/util/array.h"
#include "metrics/clock/offset_bounds.h"
#include "metrics/clock/link.h"

#include <math.h>
#include <stdlib.h>

/* A join steeper than this is a step. */
#define JOIN_RATE_MAX 0.1

/* Messages that one line fits. */
struct track_segment {
    size_t start, end;
    bool is_two_way;
    struct fit_solution solution;
    struct clock_line line;
};

/* Segments that are joined: an epoch. */
struct message_run {
    size_t start, end; /* its messages */
    struct offset_bounds bounds;
    int64_t sure_from, sure_until; /* bounded in between */
};

/* A line that holds from its anchor until the next. */
struct track_piece {
    struct clock_line line;
    size_t run;
};

struct clock_track {
    struct track_summary summary;
    ARRAY_OF(struct track_piece) pieces;
    ARRAY_OF(struct message_run) runs;
};

struct track_builder {
    struct clock_track *track;
    const struct clock_message *messages;
    size_t count;
    struct clock_fit fit;
    struct track_segment longest;
};

void clock_fit_add_message(struct clock_fit *fit, const struct clock_message *message)
{
    if (message->is_outbound)
        clock_fit_add_outbound(fit, message->local, message->remote);
    else
        clock_fit_add_inbound(fit, message->remote, message->local);
}

static int compare_messages(const void *left, const void *right)
{
    const struct clock_message *a = left, *b = right;

    return ORDER(a->local, b->local) ?: ORDER(a->remote, b->remote);
}

static bool is_two_way(const struct clock_fit *fit)
{
    return fit->ceilings.count > 0 && fit->floors.count > 0;
}

static bool is_in_order(const struct clock_line *line, const struct clock_message *message)
{
    int64_t placed = clock_line_at(line, message->local);

    return message->is_outbound ? placed < message->remote : placed > message->remote;
}

static struct clock_line middle_line(const struct clock_fit *fit,
                                     const struct fit_solution *solution, int64_t local)
{
    struct fit_estimate estimate = clock_fit_hull(fit, solution, local);

    return fit_estimate_line(&estimate, local);
}

static void load_fit(struct track_builder *builder, size_t start, size_t end)
{
    clock_fit_clear(&builder->fit);
    for (size_t i = start; i < end; i++)
        clock_fit_add_message(&builder->fit, &builder->messages[i]);
}

/* The first message from `start` on that no line fits together with those before it. */
static size_t find_conflict(struct track_builder *builder, size_t start)
{
    struct fit_solution solution;
    struct clock_line line = {0};
    bool has_line = false;

    clock_fit_clear(&builder->fit);
    for (size_t i = start; i < builder->count; i++) {
        const struct clock_message *message = &builder->messages[i];

        clock_fit_add_message(&builder->fit, message);
        if (!is_two_way(&builder->fit) || (has_line && is_in_order(&line, message)))
            continue;
        if (!clock_fit_solve(&builder->fit, TRACK_RATE_LIMIT, &solution))
            return i;
        line = middle_line(&builder->fit, &solution, message->local);
        has_line = true;
    }
    return builder->count;
}

/* The offset nearest to `wanted` that puts one-way messages in order. */
static int64_t least_shift(const struct track_builder *builder, size_t start, size_t end,
                           int64_t wanted)
{
    for (size_t i = start; i < end; i++) {
        const struct clock_message *message = &builder->messages[i];
        int64_t offset = message->remote - message->local;

        wanted = message->is_outbound ? min_i64(wanted, offset) : max_i64(wanted, offset);
    }
    return wanted;
}

static const struct clock_line *last_line(const struct clock_track *track)
{
    return &ARRAY_LAST(track->pieces).line;
}

static struct track_segment make_segment(struct track_builder *builder, size_t start)
{
    struct track_segment segment = {.start = start, .end = find_conflict(builder, start)};
    int64_t local = builder->messages[start].local;

    load_fit(builder, start, segment.end);
    segment.is_two_way = is_two_way(&builder->fit);
    if (segment.is_two_way) {
        clock_fit_solve(&builder->fit, TRACK_RATE_LIMIT, &segment.solution);
        segment.line = middle_line(&builder->fit, &segment.solution, local);
    } else {
        int64_t so_far = start ? clock_line_at(last_line(builder->track), local) - local : 0;

        segment.line.from = local;
        segment.line.to = local + least_shift(builder, start, segment.end, so_far);
    }
    return segment;
}

static void add_piece(struct clock_track *track, int64_t from, int64_t to, double rate)
{
    *ARRAY_PUSH(track->pieces) =
        (struct track_piece){{.from = from, .to = to, .rate = rate}, track->runs.count - 1};
}

static int64_t length_of(const struct track_builder *builder, const struct track_segment *segment)
{
    if (!segment->is_two_way)
        return -1;
    return builder->messages[segment->end - 1].local - builder->messages[segment->start].local;
}

static void add_to_run(struct track_builder *builder, const struct track_segment *segment)
{
    struct clock_track *track = builder->track;
    struct message_run *run = &ARRAY_LAST(track->runs);
    struct offset_bounds *bounds = &run->bounds;

    run->end = segment->end;
    bounds->rate_low = fmin(bounds->rate_low, segment->solution.rate_low - CLOCK_WANDER);
    bounds->rate_high = fmax(bounds->rate_high, segment->solution.rate_high + CLOCK_WANDER);
    if (track->summary.segments++ == 0 ||
        length_of(builder, segment) > length_of(builder, &builder->longest))
        builder->longest = *segment;
}

static void start_run(struct track_builder *builder, const struct track_segment *segment)
{
    struct clock_track *track = builder->track;

    *ARRAY_PUSH(track->runs) = (struct message_run){
        .start = segment->start,
        .bounds = {.rate_low = INFINITY, .rate_high = -INFINITY},
    };
    add_piece(track, segment->line.from, segment->line.to, segment->line.rate);
    add_to_run(builder, segment);
}

/* Both lines fit the messages where the segments overlap, and so does whatever lies between them.
 */
static bool join(struct track_builder *builder, const struct track_segment *before,
                 const struct track_segment *after)
{
    struct clock_track *track = builder->track;

    if (!after->is_two_way || after->end <= before->end)
        return false;
    const struct clock_line old = *last_line(track), *new = &after->line;
    int64_t from = max_i64(new->from, old.from), until = builder->messages[before->end - 1].local;
    double at_from = (double)(clock_line_at(new, from) - clock_line_at(&old, from));
    double at_until = (double)(clock_line_at(new, until) - clock_line_at(&old, until));

    if (at_from * at_until < 0) {
        until = from + clock_scale(until - from, at_from / (at_from - at_until));
    } else if (fabs(at_until) < JOIN_RATE_MAX * (double)(until - from)) {
        add_piece(track, from, clock_line_at(&old, from),
                  old.rate + at_until / (double)(until - from));
    } else {
        return false;
    }
    add_piece(track, until, clock_line_at(last_line(track), until), new->rate);
    add_to_run(builder, after);
    return true;
}

static size_t second_half_of(const struct track_builder *builder,
                             const struct track_segment *segment)
{
    int64_t middle = builder->messages[segment->start].local + length_of(builder, segment) / 2;
    size_t index = segment->start + 1;

    while (index < segment->end && builder->messages[index].local < middle)
        index++;
    return index;
}

static void make_segments(struct track_builder *builder)
{
    struct track_segment segment = make_segment(builder, 0);

    start_run(builder, &segment);
    while (segment.end < builder->count) {
        struct track_segment next = {0};

        if (segment.is_two_way)
            next = make_segment(builder, second_half_of(builder, &segment));
        if (!join(builder, &segment, &next)) {
            next = make_segment(builder, segment.end);
            start_run(builder, &next);
        }
        segment = next;
    }
}

static void bound_run(const struct track_builder *builder, struct message_run *run)
{
    int64_t first[2] = {INT64_MAX, INT64_MAX}, last[2] = {INT64_MIN, INT64_MIN};

    offset_bounds_fill(&run->bounds, builder->messages + run->start, run->end - run->start);
    for (size_t i = run->start; i < run->end; i++) {
        const struct clock_message *message = &builder->messages[i];

        first[message->is_outbound] = min_i64(first[message->is_outbound], message->local);
        last[message->is_outbound] = message->local;
    }
    /* A step shows in one direction only, so it may lie anywhere since both last agreed. */
    run->sure_from = max_i64(first[0], first[1]);
    run->sure_until = min_i64(last[0], last[1]);
    if (run->sure_from == INT64_MAX)
        return;
    if (run->start == 0)
        run->sure_from = INT64_MIN;
    if (run->end == builder->count)
        run->sure_until = INT64_MAX;
}

static void summarise(struct track_builder *builder)
{
    struct track_summary *summary = &builder->track->summary;
    const struct track_segment *segment = &builder->longest;
    const struct clock_message *first = &builder->messages[segment->start];

    for (size_t i = 0; i < builder->count; i++)
        summary->outbound += builder->messages[i].is_outbound;
    summary->inbound = builder->count - summary->outbound;
    summary->steps = builder->track->runs.count - 1;
    summary->first = builder->messages[0].local;
    summary->last = builder->messages[builder->count - 1].local;
    summary->middle = first->local + (builder->messages[segment->end - 1].local - first->local) / 2;

    load_fit(builder, segment->start, segment->end);
    summary->hull_points = clock_fit_hull_points(&builder->fit);
    summary->has_regression =
        clock_fit_regression(&builder->fit, summary->middle, &summary->regression);
    summary->has_hull = segment->is_two_way;
    if (summary->has_hull) {
        summary->hull = clock_fit_hull(&builder->fit, &segment->solution, summary->middle);
        summary->round_trip = segment->solution.gap;
        return;
    }
    int64_t limit =
        least_shift(builder, segment->start, segment->end, first->remote - first->local);

    summary->hull.offset_low = first->is_outbound ? INT64_MIN : limit;
    summary->hull.offset_high = first->is_outbound ? limit : INT64_MAX;
}

struct clock_track *clock_track_new(struct clock_message *messages, size_t count)
{
    struct clock_track *track = must_calloc(1, sizeof *track);
    struct track_builder builder = {.track = track, .messages = messages, .count = count};

    qsort(messages, count, sizeof *messages, compare_messages);
    make_segments(&builder);
    for (size_t i = 0; i < track->runs.count; i++)
        bound_run(&builder, &track->runs.items[i]);
    summarise(&builder);
    clock_fit_free(&builder.fit);
    return track;
}

void clock_track_free(struct clock_track *track)
{
    if (!track)
        return;
    for (size_t i = 0; i < track->runs.count; i++)
        offset_bounds_free(&track->runs.items[i].bounds);
    free(track->pieces.items);
    free(track->runs.items);
    free(track);
}

struct track_point clock_track_at(const struct clock_track *track, int64_t local)
{
    const struct track_piece *piece = track->pieces.items;

    piece += find_last_by_time(piece, track->pieces.count, sizeof *piece, local);
    const struct message_run *run = &track->runs.items[piece->run];
    struct track_point point = {
        .line = clock_line_move(piece->line, local),
        .is_bounded = local >= run->sure_from && local <= run->sure_until,
        .epoch = (uint16_t)piece->run,
    };

    if (point.is_bounded)
        point.line.bound = offset_bounds_bound(&run->bounds, &point.line);
    return point;
}

const struct track_summary *clock_track_summary(const struct clock_track *track)
{
    return &track->summary;
}

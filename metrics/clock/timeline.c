#include "metrics/clock/timeline.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

#define STRETCH (INT64_C(1) << CLOCK_TAG_SHIFT)
/* No clock is this wrong, and it keeps the arithmetic within 64 bits. */
#define RATE_MAX 0.25
/* A window is short, since all of it gets the bound of its worse end. */
#define WINDOW_SHIFT 28

static int64_t clamp(int64_t value, int64_t limit)
{
    return max_i64(-limit, min_i64(value, limit));
}

static int64_t scale(int64_t elapsed, double rate)
{
    return (int64_t)((double)elapsed * rate);
}

static const struct timeline_piece *piece_at(const struct timeline *timeline, uint64_t index)
{
    return &timeline->pieces[index % TIMELINE_PIECES];
}

static struct clock_aim line_moved(struct clock_aim line, int64_t raw)
{
    int64_t elapsed = raw - line.raw;

    line.raw = raw;
    line.time += elapsed + scale(elapsed, line.rate);
    line.offset += scale(elapsed, line.offset_rate);
    line.bound = max_i64(0, line.bound + scale(elapsed, line.bound_rate));
    return line;
}

static bool is_within(int64_t value, int64_t limit)
{
    return value >= -limit && value <= limit;
}

static bool line_is_valid(const struct clock_aim *line)
{
    return is_within(line->raw, CLOCK_STAMP_MAX / 2) &&
           is_within(line->time, CLOCK_STAMP_MAX * 2) && is_within(line->offset, CLOCK_STAMP_MAX) &&
           is_within(line->bound, CLOCK_STAMP_MAX) && fabs(line->rate) <= RATE_MAX &&
           fabs(line->offset_rate) <= RATE_MAX && fabs(line->bound_rate) <= RATE_MAX &&
           line->quality < CLOCK_QUALITY_COUNT;
}

bool timeline_is_valid(const struct timeline *timeline)
{
    if (timeline->first >= timeline->end || timeline->end - timeline->first > TIMELINE_PIECES ||
        timeline->end > INT64_MAX)
        return false;
    for (uint64_t i = timeline->first; i < timeline->end; i++) {
        const struct clock_aim *line = &piece_at(timeline, i)->line;

        if (!line_is_valid(line) ||
            (i > timeline->first && line->raw < piece_at(timeline, i - 1)->line.raw))
            return false;
    }
    return true;
}

/* The last piece that starts at or before `raw`, or else the first. */
static uint64_t find_piece(const struct timeline *timeline, int64_t raw)
{
    uint64_t low = timeline->first, high = timeline->end - 1;

    while (low < high) {
        uint64_t middle = high - (high - low) / 2;

        if (piece_at(timeline, middle)->line.raw <= raw)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

struct clock_aim timeline_line(const struct timeline *timeline, int64_t raw)
{
    return line_moved(piece_at(timeline, find_piece(timeline, raw))->line, raw);
}

static double limit_rate(double rate)
{
    return fmax(-RATE_MAX, fmin(rate, RATE_MAX));
}

static void append(struct timeline *timeline, struct clock_aim line, uint64_t epoch)
{
    line.rate = limit_rate(line.rate);
    line.offset_rate = limit_rate(line.offset_rate);
    line.bound_rate = limit_rate(line.bound_rate);
    if (timeline->end - timeline->first == TIMELINE_PIECES)
        timeline->first++;
    /* The order of these stores keeps the file valid if the process is killed. */
    atomic_signal_fence(memory_order_seq_cst);
    timeline->pieces[timeline->end % TIMELINE_PIECES] =
        (struct timeline_piece){line, INT64_MAX, epoch};
    atomic_signal_fence(memory_order_seq_cst);
    timeline->end++;
}

/* Drops the pieces that were planned for after `raw`, and returns the epoch in force. */
static uint64_t drop_future(struct timeline *timeline, int64_t raw)
{
    timeline->end = find_piece(timeline, raw) + 1;
    return piece_at(timeline, timeline->end - 1)->epoch;
}

void timeline_restart(struct timeline *timeline, const struct clock_aim *aim)
{
    uint64_t epoch = timeline->end ? piece_at(timeline, timeline->end - 1)->epoch + 1 : 0;

    timeline->first = timeline->end;
    append(timeline, *aim, epoch);
}

void timeline_jump(struct timeline *timeline, const struct clock_aim *aim, int64_t sure_until)
{
    if (timeline->first == timeline->end ||
        aim->raw < piece_at(timeline, timeline->first)->line.raw) {
        timeline_restart(timeline, aim);
        return;
    }
    uint64_t epoch = drop_future(timeline, aim->raw);

    for (uint64_t i = find_piece(timeline, sure_until); i < timeline->end; i++) {
        struct timeline_piece *piece = &timeline->pieces[i % TIMELINE_PIECES];

        piece->uncertain_from = min_i64(piece->uncertain_from, sure_until);
    }
    append(timeline, *aim, epoch + 1);
}

void timeline_slew(struct timeline *timeline, const struct clock_aim *aim, int64_t period,
                   double slew_max)
{
    uint64_t epoch = drop_future(timeline, aim->raw);
    int64_t behind = aim->time - timeline_line(timeline, aim->raw).time;
    double length = fmax((double)period, fabs((double)behind) / slew_max);
    double slew = (double)behind / length;
    struct clock_aim closing = *aim;

    closing.time -= behind;
    closing.rate += slew;
    if (!aim->is_wall) {
        closing.offset -= behind;
        closing.offset_rate += slew;
        closing.bound += llabs(behind);
        closing.bound_rate -= fabs(slew);
    }
    append(timeline, closing, epoch);
    if (behind == 0 || length > (double)(CLOCK_STAMP_MAX / 4))
        return;

    struct clock_aim keeping = line_moved(*aim, aim->raw + (int64_t)length);

    keeping.time = timeline_line(timeline, keeping.raw).time;
    append(timeline, keeping, epoch);
}


/* The first raw time in [low, high] that `window` places at or after `time`, or else `high`. */
static int64_t raw_reaching(const struct timeline_window *window, int64_t time, int64_t low,
                            int64_t high)
{
    if (timeline_window_place(window, low) >= time)
        return low;
    if (timeline_window_place(window, high) < time)
        return high;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;

        if (timeline_window_place(window, middle) >= time)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* A tag holds for one stretch of corrected time: narrows the window to that of `raw`. */
static void set_offset(struct timeline_window *window, const struct clock_aim *line, int64_t raw)
{
    int64_t start = timeline_window_place(window, raw) & -STRETCH;
    double rate = line->offset_rate / (1 + line->rate);

    window->from = raw_reaching(window, start, window->from, raw);
    window->until = raw_reaching(window, start + STRETCH, raw + 1, window->until);
    window->tag.offset = line->offset + scale(start - line->time, rate);
    window->tag.rate_ppb = (int32_t)lround(rate * 1e9);
}

static void set_bound(struct timeline_window *window, const struct timeline_piece *piece)
{
    if (!clock_tag_is_bounded(&window->tag))
        return;
    if (window->from >= piece->uncertain_from || window->from < piece->line.raw) {
        window->tag.quality = CLOCK_UNCERTAIN;
        return;
    }
    int64_t bound = max_i64(line_moved(piece->line, window->from).bound,
                            line_moved(piece->line, window->until).bound);

    window->tag.bound = clock_bound_round(bound);
}

static void split_window(struct timeline_window *window, int64_t at, int64_t raw)
{
    if (at <= raw)
        window->from = max_i64(window->from, at);
    else
        window->until = min_i64(window->until, at);
}

struct timeline_window timeline_window(const struct timeline *timeline, int64_t raw)
{
    raw = clamp(raw, CLOCK_STAMP_MAX);
    uint64_t index = find_piece(timeline, raw);
    const struct timeline_piece *piece = piece_at(timeline, index);
    const int64_t length = INT64_C(1) << WINDOW_SHIFT;
    struct timeline_window window = {
        .from = raw & -length,
        .until = (raw & -length) + length,
        .raw = piece->line.raw,
        .time = piece->line.time,
        .rate = piece->line.rate,
        .tag = {.epoch = (uint16_t)piece->epoch, .quality = (uint16_t)piece->line.quality},
    };

    split_window(&window, piece->line.raw, raw);
    split_window(&window, piece->uncertain_from, raw);
    if (index + 1 < timeline->end)
        split_window(&window, piece_at(timeline, index + 1)->line.raw, raw);
    if (!piece->line.is_wall)
        set_offset(&window, &piece->line, raw);
    set_bound(&window, piece);
    return window;
}

int64_t timeline_place(const struct timeline *timeline, int64_t raw, struct clock_tag *tag)
{
    struct timeline_window window = timeline_window(timeline, raw);

    *tag = window.tag;
    return timeline_window_place(&window, clamp(raw, CLOCK_STAMP_MAX));
}

int64_t timeline_place_wall(const struct timeline *timeline, int64_t wall, struct clock_tag *tag)
{
    const struct timeline_piece *first = piece_at(timeline, timeline->first);
    uint64_t index = timeline->end;

    *tag = (struct clock_tag){.epoch = (uint16_t)first->epoch};
    if (wall < first->line.time - first->line.offset || wall > CLOCK_STAMP_MAX * 2)
        return wall;

    /* The wall clock may have been set back, so the pieces are not in its order. */
    const struct clock_aim *line;
    do
        line = &piece_at(timeline, --index)->line;
    while (line->time - line->offset > wall);

    int64_t elapsed = wall - (line->time - line->offset);
    double rate = line->rate - line->offset_rate;
    int64_t raw = line->raw + clamp(elapsed - scale(elapsed, rate / (1 + rate)), CLOCK_STAMP_MAX);

    if (index + 1 < timeline->end && raw >= piece_at(timeline, index + 1)->line.raw) {
        /* The wall clock was set forward over this reading. */
        raw = piece_at(timeline, index + 1)->line.raw;
        line = &piece_at(timeline, index + 1)->line;
    }
    int64_t time = timeline_place(timeline, raw, tag);

    if (line->is_wall)
        return wall;
    /* Rounding must not keep the reading from being recovered. */
    return time + (wall - clock_tag_raw_time(tag, time));
}

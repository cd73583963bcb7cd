#include "metrics/clock/timeline.h"

#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

#define STRETCH (INT64_C(1) << CLOCK_TAG_SHIFT)
/* No clock is this wrong, and it keeps the arithmetic within 64 bits. */
#define RATE_MAX 0.25
/* A window is short, since all of it gets the bound of its worse end. */
#define WINDOW_LENGTH (INT64_C(1) << 27)

static const struct timeline_piece *piece_at(const struct timeline *timeline, uint64_t index)
{
    return &timeline->pieces[index % TIMELINE_PIECES];
}

static int64_t start_of(const struct timeline *timeline, uint64_t index)
{
    return piece_at(timeline, index)->aim.line.from;
}

static int64_t wall_at_start(const struct timeline *timeline, uint64_t index)
{
    const struct clock_aim *aim = &piece_at(timeline, index)->aim;

    return aim->line.to - aim->offset;
}

static struct clock_aim aim_move(struct clock_aim aim, int64_t raw)
{
    aim.offset += clock_scale(raw - aim.line.from, aim.offset_rate);
    aim.line = clock_line_move(aim.line, raw);
    return aim;
}

static bool aim_is_valid(const struct clock_aim *aim)
{
    return clock_time_is_valid(aim->line.from) && clock_time_is_valid(aim->line.to) &&
           clock_time_is_valid(aim->line.bound) && aim->offset == timeline_limit(aim->offset) &&
           fabs(aim->line.rate) <= RATE_MAX && fabs(aim->line.bound_rate) <= RATE_MAX &&
           fabs(aim->offset_rate) <= RATE_MAX && aim->quality < CLOCK_QUALITY_COUNT;
}

bool timeline_is_valid(const struct timeline *timeline)
{
    if (timeline->first >= timeline->end || timeline->end - timeline->first > TIMELINE_PIECES ||
        timeline->end > INT64_MAX)
        return false;
    for (uint64_t i = timeline->first; i < timeline->end; i++) {
        if (!aim_is_valid(&piece_at(timeline, i)->aim) ||
            piece_at(timeline, i)->wall_rising_since > i ||
            (i > timeline->first && start_of(timeline, i) < start_of(timeline, i - 1)))
            return false;
    }
    return true;
}

/* The last piece from `low` to `high` whose `key` is at most `value`, or else `low`. */
static uint64_t search(const struct timeline *timeline, uint64_t low, uint64_t high,
                       int64_t (*key)(const struct timeline *, uint64_t), int64_t value)
{
    while (low < high) {
        uint64_t middle = high - (high - low) / 2;

        if (key(timeline, middle) <= value)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static uint64_t find_piece(const struct timeline *timeline, int64_t raw)
{
    return search(timeline, timeline->first, timeline->end - 1, start_of, raw);
}

struct clock_aim timeline_aim(const struct timeline *timeline, int64_t raw)
{
    return aim_move(piece_at(timeline, find_piece(timeline, raw))->aim, raw);
}

const struct clock_aim *timeline_last_aim(const struct timeline *timeline)
{
    return &piece_at(timeline, timeline->end - 1)->aim;
}

static double limit_rate(double rate)
{
    return fmax(-RATE_MAX, fmin(rate, RATE_MAX));
}

static void append(struct timeline *timeline, struct clock_aim aim, uint64_t epoch)
{
    uint64_t rising_since = timeline->end;

    aim.line.to = max_i64(0, timeline_limit(aim.line.to));
    aim.line.bound = timeline_limit(aim.line.bound);
    aim.line.rate = limit_rate(aim.line.rate);
    aim.line.bound_rate = limit_rate(aim.line.bound_rate);
    aim.offset = timeline_limit(aim.offset);
    aim.offset_rate = limit_rate(aim.offset_rate);
    if (timeline->end > timeline->first &&
        aim.line.to - aim.offset >= wall_at_start(timeline, timeline->end - 1))
        rising_since = piece_at(timeline, timeline->end - 1)->wall_rising_since;
    if (timeline->end - timeline->first == TIMELINE_PIECES)
        timeline->first++;
    /* The order of these stores keeps the file valid if the process is killed. */
    atomic_signal_fence(memory_order_seq_cst);
    timeline->pieces[timeline->end % TIMELINE_PIECES] =
        (struct timeline_piece){aim, INT64_MAX, epoch, rising_since};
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

void timeline_jump(struct timeline *timeline, const struct clock_aim *aim)
{
    if (aim->line.from < start_of(timeline, timeline->first))
        timeline_restart(timeline, aim);
    else
        append(timeline, *aim, drop_future(timeline, aim->line.from) + 1);
}

void timeline_doubt(struct timeline *timeline, int64_t since)
{
    for (uint64_t i = find_piece(timeline, since); i < timeline->end; i++) {
        struct timeline_piece *piece = &timeline->pieces[i % TIMELINE_PIECES];

        piece->uncertain_from = min_i64(piece->uncertain_from, since);
    }
}

void timeline_slew(struct timeline *timeline, const struct clock_aim *aim, int64_t period,
                   double slew_max)
{
    int64_t raw = aim->line.from;
    uint64_t epoch = drop_future(timeline, raw);
    int64_t behind = aim->line.to - timeline_aim(timeline, raw).line.to;
    double length = fmax((double)period, fabs((double)behind) / slew_max);
    double slew = (double)behind / length;
    struct clock_aim closing = *aim;

    closing.line.to -= behind;
    closing.line.rate += slew;
    if (!aim->is_wall) {
        closing.offset -= behind;
        closing.offset_rate += slew;
        closing.line.bound += llabs(behind);
        closing.line.bound_rate -= fabs(slew);
    }
    append(timeline, closing, epoch);
    if (behind == 0 || length > (double)(CLOCK_TIME_MAX - raw))
        return;

    struct clock_aim keeping = aim_move(*aim, raw + (int64_t)length);

    keeping.line.to = timeline_aim(timeline, keeping.line.from).line.to;
    append(timeline, keeping, epoch);
}

/* The first raw time in [low, high] that `line` places at or after `time`, or else `high`. */
static int64_t raw_reaching(const struct clock_line *line, int64_t time, int64_t low, int64_t high)
{
    if (clock_line_at(line, low) >= time)
        return low;
    if (clock_line_at(line, high) < time)
        return high;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;

        if (clock_line_at(line, middle) >= time)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* A tag holds for one stretch of corrected time: narrows the window to that of `raw`. */
static void set_offset(struct timeline_window *window, const struct clock_aim *aim, int64_t raw)
{
    int64_t start = clock_line_at(&aim->line, raw) & -STRETCH;
    double rate = aim->offset_rate / (1 + aim->line.rate);

    window->from = raw_reaching(&aim->line, start, window->from, raw);
    window->until = raw_reaching(&aim->line, start + STRETCH, raw + 1, window->until);
    window->tag.offset = aim->offset + clock_scale(start - aim->line.to, rate);
    window->tag.rate_ppb = (int32_t)lround(rate * 1e9);
}

static void set_bound(struct timeline_window *window, const struct timeline_piece *piece)
{
    if (!clock_tag_is_bounded(&window->tag))
        return;
    if (window->from >= piece->uncertain_from || window->from < window->line.from) {
        window->tag.quality = CLOCK_UNCERTAIN;
        return;
    }
    window->tag.bound =
        clock_bound_round(max_i64(clock_line_move(window->line, window->from).bound,
                                  clock_line_move(window->line, window->until).bound));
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
    raw = timeline_limit(raw);
    uint64_t index = find_piece(timeline, raw);
    const struct timeline_piece *piece = piece_at(timeline, index);
    struct timeline_window window = {
        .from = raw & -WINDOW_LENGTH,
        .until = (raw & -WINDOW_LENGTH) + WINDOW_LENGTH,
        .line = piece->aim.line,
        .tag = {.epoch = (uint16_t)piece->epoch, .quality = (uint16_t)piece->aim.quality},
    };

    split_window(&window, window.line.from, raw);
    split_window(&window, piece->uncertain_from, raw);
    if (index + 1 < timeline->end)
        split_window(&window, start_of(timeline, index + 1), raw);
    if (!piece->aim.is_wall)
        set_offset(&window, &piece->aim, raw);
    set_bound(&window, piece);
    return window;
}

int64_t timeline_place(const struct timeline *timeline, int64_t raw, struct clock_tag *tag)
{
    struct timeline_window window = timeline_window(timeline, raw);

    *tag = window.tag;
    return clock_line_at(&window.line, timeline_limit(raw));
}

/* The last piece that starts when the wall clock reads `wall` or less, or else timeline->end.
 * `*last` is lowered to the last reading that has the same answer. */
static uint64_t find_piece_by_wall(const struct timeline *timeline, int64_t wall, int64_t *last)
{
    for (uint64_t end = timeline->end; end > timeline->first;) {
        uint64_t low = piece_at(timeline, end - 1)->wall_rising_since;

        low = low < timeline->first ? timeline->first : low;
        if (wall_at_start(timeline, low) <= wall) {
            uint64_t index = search(timeline, low, end - 1, wall_at_start, wall);

            if (index + 1 < end)
                *last = min_i64(*last, wall_at_start(timeline, index + 1) - 1);
            return index;
        }
        *last = min_i64(*last, wall_at_start(timeline, low) - 1);
        end = low;
    }
    return timeline->end;
}

static struct timeline_wall_window wall_window(const struct timeline *timeline, int64_t wall)
{
    struct timeline_wall_window window = {.last = CLOCK_TIME_MAX};
    uint64_t index = find_piece_by_wall(timeline, wall, &window.last);

    if (!clock_time_is_valid(wall))
        window.first = window.last = wall;
    if (index == timeline->end || !clock_time_is_valid(wall)) {
        window.stamps = (struct timeline_window){.from = INT64_MIN, .until = INT64_MAX};
        window.stamps.tag.epoch = (uint16_t)piece_at(timeline, timeline->first)->epoch;
        return window;
    }
    const struct clock_aim *aim = &piece_at(timeline, index)->aim;

    window.first = max_i64(0, wall_at_start(timeline, index));
    window.to_raw = clock_line_invert((struct clock_line){
        .from = aim->line.from,
        .to = wall_at_start(timeline, index),
        .rate = limit_rate(aim->line.rate - aim->offset_rate),
    });
    /* If the clock was set forward, the reading may be from before that came to light. */
    if (index + 1 < timeline->end &&
        clock_line_at(&window.to_raw, wall) >= start_of(timeline, index + 1)) {
        window.first = window.last = wall;
        window.to_raw = (struct clock_line){.from = wall, .to = start_of(timeline, index + 1)};
        aim = &piece_at(timeline, index + 1)->aim;
    }
    window.is_corrected = !aim->is_wall;
    window.stamps = timeline_window(timeline, clock_line_at(&window.to_raw, wall));
    return window;
}

bool timeline_place_wall_within(const struct timeline_wall_window *window, int64_t wall,
                                int64_t *time)
{
    const struct timeline_window *stamps = &window->stamps;

    *time = wall;
    if (wall < window->first || wall > window->last)
        return false;
    int64_t raw = timeline_limit(clock_line_at(&window->to_raw, wall));

    if (window->is_corrected) {
        int64_t near = clock_line_at(&stamps->line, raw);

        *time = wrapping_add(near, wrapping_sub(wall, clock_tag_raw_time(&stamps->tag, near)));
    }
    return raw >= stamps->from && raw < stamps->until;
}

int64_t timeline_place_wall(const struct timeline *timeline, int64_t wall,
                            struct timeline_wall_window *window)
{
    int64_t time;

    *window = wall_window(timeline, wall);
    timeline_place_wall_within(window, wall, &time);
    return time;
}

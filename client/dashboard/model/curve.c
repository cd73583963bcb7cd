#include "client/dashboard/model/curve.h"

#include "client/base/bisect.h"

#include <math.h>

enum {
    BLOCK_READINGS = 128
};

void curve_clear(struct curve *curve)
{
    free(curve->readings.items);
    free(curve->blocks.items);
    *curve = (struct curve){0};
}

size_t curve_bytes(const struct curve *curve)
{
    return ARRAY_BYTES(curve->readings) + ARRAY_BYTES(curve->blocks);
}

static void summary_add(struct curve_summary *sum, struct curve_summary part)
{
    sum->least = sum->count && sum->least < part.least ? sum->least : part.least;
    sum->most = sum->count && sum->most > part.most ? sum->most : part.most;
    sum->area += part.area;
    sum->covered += part.covered;
    sum->count += part.count;
}

static struct curve_summary summary_of(const struct curve_point *reading, struct time_range range)
{
    int64_t length = min_i64(reading->end, range.end) - max_i64(reading->start, range.start);

    return (struct curve_summary){reading->value, reading->value, reading->value * length, length,
                                  1};
}

/* The last reading may still grow, so a block is summed up only when one follows it. */
static void push(struct curve *curve, struct curve_point reading)
{
    size_t count = curve->readings.count;
    struct curve_summary block = {0};

    *ARRAY_PUSH(curve->readings) = reading;
    if (count == 0 || count % BLOCK_READINGS)
        return;
    for (size_t i = count - BLOCK_READINGS; i < count; i++)
        summary_add(&block,
                    summary_of(&curve->readings.items[i], (struct time_range){TIME_MIN, TIME_MAX}));
    *ARRAY_PUSH(curve->blocks) = block;
}

void curve_add(struct curve *curve, int64_t time, int64_t interval, double value)
{
    int64_t last = curve->readings.count ? ARRAY_LAST(curve->readings).end : TIME_MIN;

    time = time_clamp(time);
    if (isfinite(value) && time > last)
        push(curve, (struct curve_point){
                        max_i64(last, time - clamp_i64(interval, 1, -TIME_EARLIEST)), time, value});
}

void curve_accumulate(struct curve *curve, int64_t time, int64_t interval, double value)
{
    if (curve->readings.count && ARRAY_LAST(curve->readings).end == time &&
        isfinite(ARRAY_LAST(curve->readings).value + value))
        ARRAY_LAST(curve->readings).value += value;
    else
        curve_add(curve, time, interval, value);
}

/* Two readings for four, with the extremes in the order in which they came. */
static void push_extremes(struct curve *curve, const struct curve_point *four)
{
    size_t least = 0, most = 0;

    for (size_t i = 1; i < 4; i++) {
        least = four[i].value < four[least].value ? i : least;
        most = four[i].value > four[most].value ? i : most;
    }
    size_t first = min_size(least, most), second = least + most - first;
    size_t split = second ? second : 2;
    push(curve, (struct curve_point){four[0].start, four[split - 1].end, four[first].value});
    push(curve, (struct curve_point){four[split].start, four[3].end, four[second].value});
}

void curve_thin(struct curve *curve)
{
    struct curve thin = {0};
    size_t at = 0;

    for (; at + 4 <= curve->readings.count / 2; at += 4)
        push_extremes(&thin, &curve->readings.items[at]);
    for (; at < curve->readings.count; at++)
        push(&thin, curve->readings.items[at]);
    curve_clear(curve);
    *curve = thin;
    if (curve->readings.count) {
        curve->readings.capacity = curve->readings.count;
        curve->readings.items =
            must_realloc(curve->readings.items, curve->readings.count, sizeof(struct curve_point));
    }
}

void curve_refine(struct curve *curve, const struct curve *finer)
{
    struct time_range extent = curve_extent(finer);
    struct curve refined = {0};
    const struct curve_point *old = curve->readings.items;
    size_t count = curve->readings.count;
    size_t first = COUNT_LEADING(count, i, old[i].end <= extent.start);
    size_t end = COUNT_LEADING(count, i, old[i].end <= extent.end);

    if (finer->readings.count == 0 || finer->readings.count <= end - first)
        return;
    for (size_t i = 0; i < first; i++)
        push(&refined, old[i]);
    if (first < count && old[first].start < extent.start)
        push(&refined, (struct curve_point){old[first].start, extent.start, old[first].value});
    for (size_t i = 0; i < finer->readings.count; i++)
        push(&refined, finer->readings.items[i]);
    for (size_t i = end; i < count; i++)
        push(&refined,
             (struct curve_point){max_i64(old[i].start, extent.end), old[i].end, old[i].value});
    curve_clear(curve);
    *curve = refined;
}

struct time_range curve_extent(const struct curve *curve)
{
    if (!curve->readings.count)
        return NO_RANGE;
    return (struct time_range){curve->readings.items[0].start, ARRAY_LAST(curve->readings).end};
}

struct curve_summary curve_summarise(const struct curve *curve, struct time_range range)
{
    const struct curve_point *readings = curve->readings.items;
    size_t count = curve->readings.count;
    size_t at = COUNT_LEADING(count, i, readings[i].end < range.start);
    struct curve_summary sum = {0};

    while (at < count && readings[at].start < range.end) {
        if (at % BLOCK_READINGS == 0 && at + BLOCK_READINGS < count &&
            readings[at].start >= range.start &&
            readings[at + BLOCK_READINGS - 1].end <= range.end) {
            summary_add(&sum, curve->blocks.items[at / BLOCK_READINGS]);
            at += BLOCK_READINGS;
        } else {
            summary_add(&sum, summary_of(&readings[at++], range));
        }
    }
    return sum;
}

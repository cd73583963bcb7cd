#include "metrics/clock/offset_bounds.h"

#include <math.h>
#include <stdlib.h>

/* At the time of one message. */
struct offset_bounds_limits {
    int64_t local;
    double low, high;
};

/* Narrows `limits` by those at another time. */
static void carry(const struct offset_bounds *bounds, struct offset_bounds_limits *limits,
                  const struct offset_bounds_limits *other)
{
    double elapsed = (double)wrapping_sub(limits->local, other->local);
    double slow = elapsed * bounds->rate_low, fast = elapsed * bounds->rate_high;

    limits->low = fmax(limits->low, other->low + fmin(slow, fast));
    limits->high = fmin(limits->high, other->high + fmax(slow, fast));
}

void offset_bounds_fill(struct offset_bounds *bounds, const struct clock_message *messages,
                        size_t count)
{
    struct offset_bounds_limits *limits = bounds->limits = must_calloc(count, sizeof *limits);

    bounds->count = count;
    bounds->base = messages->remote - messages->local;
    for (size_t i = 0; i < count; i++) {
        double offset = (double)(messages[i].remote - messages[i].local - bounds->base);

        limits[i] = (struct offset_bounds_limits){messages[i].local, -INFINITY, INFINITY};
        *(messages[i].is_outbound ? &limits[i].high : &limits[i].low) = offset;
        if (i > 0)
            carry(bounds, &limits[i], &limits[i - 1]);
    }
    for (size_t i = count - 1; i > 0; i--)
        carry(bounds, &limits[i - 1], &limits[i]);
}

void offset_bounds_free(struct offset_bounds *bounds)
{
    free(bounds->limits);
}

size_t find_last_by_time(const void *array, size_t count, size_t size, int64_t time)
{
    size_t low = 0, high = count - 1;

    while (low < high) {
        size_t middle = high - (high - low) / 2;

        if (*(const int64_t *)((const char *)array + middle * size) <= time)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

int64_t offset_bounds_bound(const struct offset_bounds *bounds, const struct clock_line *line)
{
    const struct offset_bounds_limits *all = bounds->limits;
    size_t before = find_last_by_time(all, bounds->count, sizeof *all, line->from);
    struct offset_bounds_limits here = {line->from, -INFINITY, INFINITY};
    double offset = (double)wrapping_sub(wrapping_sub(line->to, line->from), bounds->base);

    carry(bounds, &here, &all[before]);
    if (before + 1 < bounds->count)
        carry(bounds, &here, &all[before + 1]);
    return (int64_t)ceil(fmax(fabs(here.high - offset), fabs(offset - here.low)));
}

#include "metrics/clock/corridor.h"

#include <math.h>
#include <stdlib.h>

/* At the time of one message. */
struct corridor_limits {
    int64_t local;
    double low, high;
};

/* Narrows `limits` by those at another time. */
static void carry(const struct corridor *corridor, struct corridor_limits *limits,
                  const struct corridor_limits *other)
{
    double elapsed = (double)wrapping_sub(limits->local, other->local);
    double slow = elapsed * corridor->rate_low, fast = elapsed * corridor->rate_high;

    limits->low = fmax(limits->low, other->low + fmin(slow, fast));
    limits->high = fmin(limits->high, other->high + fmax(slow, fast));
}

void corridor_fill(struct corridor *corridor, const struct clock_message *messages, size_t count)
{
    struct corridor_limits *limits = corridor->limits = must_calloc(count, sizeof *limits);

    corridor->count = count;
    corridor->base = messages->remote - messages->local;
    for (size_t i = 0; i < count; i++) {
        double offset = (double)(messages[i].remote - messages[i].local - corridor->base);

        limits[i] = (struct corridor_limits){messages[i].local, -INFINITY, INFINITY};
        *(messages[i].is_outbound ? &limits[i].high : &limits[i].low) = offset;
        if (i > 0)
            carry(corridor, &limits[i], &limits[i - 1]);
    }
    for (size_t i = count - 1; i > 0; i--)
        carry(corridor, &limits[i - 1], &limits[i]);
}

void corridor_free(struct corridor *corridor)
{
    free(corridor->limits);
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

int64_t corridor_bound(const struct corridor *corridor, const struct clock_line *line)
{
    const struct corridor_limits *all = corridor->limits;
    size_t before = find_last_by_time(all, corridor->count, sizeof *all, line->from);
    struct corridor_limits here = {line->from, -INFINITY, INFINITY};
    double offset = (double)wrapping_sub(wrapping_sub(line->to, line->from), corridor->base);

    carry(corridor, &here, &all[before]);
    if (before + 1 < corridor->count)
        carry(corridor, &here, &all[before + 1]);
    return (int64_t)ceil(fmax(fabs(here.high - offset), fabs(offset - here.low)));
}

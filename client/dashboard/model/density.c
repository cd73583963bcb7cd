#include "client/dashboard/model/density.h"

#include "client/dashboard/model/columns.h"

static size_t slot_of(int64_t bucket)
{
    return (uint64_t)bucket % DENSITY_BUCKETS;
}

static void widen(struct density *density)
{
    struct density wide = {
        density->first >> 1, density->last >> 1, density->shift + 1, true, {{0}}};

    for (int64_t bucket = density->first; bucket <= density->last; bucket++) {
        const struct density_bucket *half = &density->buckets[slot_of(bucket)];
        struct density_bucket *whole = &wide.buckets[slot_of(bucket >> 1)];
        whole->events += half->events;
        whole->has_failures |= half->has_failures;
        whole->is_used |= half->is_used;
    }
    *density = wide;
}

static void make_room(struct density *density, int64_t time)
{
    int64_t bucket = time >> density->shift;

    if (!density->is_used)
        density->first = density->last = bucket;
    density->is_used = true;
    while (max_i64(density->last, bucket) - min_i64(density->first, bucket) >= DENSITY_BUCKETS) {
        widen(density);
        bucket >>= 1;
    }
    density->first = min_i64(density->first, bucket);
    density->last = max_i64(density->last, bucket);
}

static struct time_range bucket_range(const struct density *density, int64_t bucket)
{
    int64_t width = INT64_C(1) << density->shift;

    return (struct time_range){bucket * width, (bucket + 1) * width - 1};
}

void density_add(struct density *density, struct time_range range, uint64_t count, bool have_failed)
{
    make_room(density, range.start);
    if (range.end != range.start)
        make_room(density, range.end);

    int64_t first = range.start >> density->shift, last = range.end >> density->shift;
    for (int64_t at = first; at <= last; at++) {
        struct density_bucket *bucket = &density->buckets[slot_of(at)];
        bucket->events +=
            first == last ? count : (uint64_t)fold_share(range, count, bucket_range(density, at));
        bucket->has_failures |= have_failed;
        bucket->is_used = true;
    }
}

int64_t density_next(const struct density *density, int64_t time, bool backwards)
{
    int64_t at = backwards ? min_i64(time >> density->shift, density->last)
                           : max_i64(time >> density->shift, density->first);

    for (; at >= density->first && at <= density->last; at += backwards ? -1 : 1)
        if (density->buckets[slot_of(at)].is_used)
            return backwards ? min_i64(time, bucket_range(density, at).end)
                             : max_i64(time, bucket_range(density, at).start);
    return backwards ? TIME_MIN : TIME_MAX;
}

double density_count(const struct density *density, struct time_range range, bool *has_failures)
{
    int64_t width = INT64_C(1) << density->shift;
    int64_t last = min_i64(density->last, range.end >> density->shift);
    double count = 0;

    *has_failures = false;
    for (int64_t at = max_i64(density->first, range.start >> density->shift); at <= last; at++) {
        const struct density_bucket *bucket = &density->buckets[slot_of(at)];
        int64_t shared =
            min_i64(range.end, (at + 1) * width - 1) - max_i64(range.start, at * width) + 1;
        count += (double)bucket->events * shared / width;
        *has_failures |= bucket->has_failures;
    }
    return count;
}

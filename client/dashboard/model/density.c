#include "client/dashboard/model/density.h"

static size_t slot_of(int64_t bucket)
{
    return (uint64_t)bucket % DENSITY_BUCKETS;
}

static void widen(struct density *density)
{
    struct density wide = {
        density->first >> 1, density->last >> 1, density->shift + 1, true, {{0}}};

    for (int64_t bucket = density->first; bucket <= density->last; bucket++) {
        wide.buckets[slot_of(bucket >> 1)].events += density->buckets[slot_of(bucket)].events;
        wide.buckets[slot_of(bucket >> 1)].failures += density->buckets[slot_of(bucket)].failures;
    }
    *density = wide;
}

void density_add(struct density *density, int64_t time, bool has_failed)
{
    int64_t bucket = time_clamp(time) >> density->shift;

    if (!density->is_used)
        density->first = density->last = bucket;
    density->is_used = true;
    while (max_i64(density->last, bucket) - min_i64(density->first, bucket) >= DENSITY_BUCKETS) {
        widen(density);
        bucket >>= 1;
    }
    density->first = min_i64(density->first, bucket);
    density->last = max_i64(density->last, bucket);
    density->buckets[slot_of(bucket)].events++;
    density->buckets[slot_of(bucket)].failures += has_failed;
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
        *has_failures |= bucket->failures > 0;
    }
    return count;
}

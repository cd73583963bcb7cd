#include "pmda/counters/past.h"
#include "qa/unit/unit.h"

START_TEST(hours_of_samples_keep_their_start_and_their_last_minutes_whole)
{
    const int64_t last = 3 * 3600;
    struct buffer copy = {0};

    for (int64_t second = 0; second <= last; second++)
        past_add(&(struct past_sample){.time = second * SECOND, .values = {(uint64_t)second}});
    past_copy(&copy);
    const struct past_sample *samples = (const void *)copy.data;
    size_t count = copy.length / sizeof *samples;
    ck_assert_uint_eq(count, 2048);
    ck_assert(samples[0].values[0] == 0 && samples[count - 1].time == last * SECOND);
    for (size_t i = 1; i < count; i++) {
        int64_t gap = samples[i].time - samples[i - 1].time, age = last * SECOND - samples[i].time;
        ck_assert_int_eq(samples[i].time, samples[i].values[0] * SECOND);
        ck_assert(gap >= SECOND && gap <= max_i64(SECOND, age / 100));
    }
    buffer_free(&copy);
}
END_TEST

UNIT_SUITE("past", hours_of_samples_keep_their_start_and_their_last_minutes_whole)

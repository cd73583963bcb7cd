/* The timeline, and the agent's clock around it. */
#include "pmda/clock/host_clock.h"
#include "pmda/clock/clock.h"
#include "qa/unit/unit.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define WALL (1798185600 * SECOND)

static struct timeline timeline;

/* The wall clock is WALL + raw, and `offset` ahead of that is the aim. */
static struct clock_aim locked_at(int64_t raw, int64_t offset)
{
    return (struct clock_aim){
        .line = {raw, WALL + raw + offset, 50 * PPM, 1000, 5 * PPM},
        .offset = offset,
        .offset_rate = 50 * PPM,
        .quality = CLOCK_LOCKED,
    };
}

static bool is_uncorrected(struct clock_tag tag, uint16_t epoch)
{
    return memcmp(&tag, &(struct clock_tag){.epoch = epoch}, sizeof tag) == 0;
}

static void start_timeline(void)
{
    struct clock_aim aim = locked_at(10 * SECOND, 2 * SECOND);

    timeline = (struct timeline){0};
    timeline_restart(&timeline, &(struct clock_aim){.line = {SECOND, WALL + SECOND}, .is_wall = 1});
    timeline_jump(&timeline, &aim);
}

START_TEST(slewing_is_continuous_and_counts_in_the_bound)
{
    struct clock_aim aim = locked_at(20 * SECOND, 2 * SECOND - 400 * MICROSECOND);
    struct clock_tag tag;
    int64_t last = 0;

    start_timeline();
    timeline_slew(&timeline, &aim, SECOND / 5, 500 * PPM);
    for (int64_t raw = 19 * SECOND; raw < 24 * SECOND; raw += MILLISECOND) {
        int64_t time = timeline_place(&timeline, raw, &tag);
        struct clock_line wanted = clock_line_move(aim.line, raw);

        if (last)
            ck_assert_int_le(llabs(time - last - MILLISECOND - 50), 501);
        if (raw >= aim.line.from)
            ck_assert_int_ge(tag.bound + 2, llabs(time - wanted.to) + wanted.bound);
        ck_assert_int_le(llabs(clock_tag_raw_time(&tag, time) - (WALL + raw)), 3);
        last = time;
    }
    ck_assert_int_le(llabs(last - clock_line_at(&aim.line, 24 * SECOND - MILLISECOND)), 2);
    ck_assert_uint_eq(tag.epoch, 1);
}
END_TEST

START_TEST(a_window_agrees_with_each_of_its_stamps)
{
    unsigned windows = 0;

    start_timeline();
    for (int64_t raw = 9 * SECOND; raw < 14 * SECOND; windows++) {
        struct timeline_window window = timeline_window(&timeline, raw);
        struct timeline_window at_end = timeline_window(&timeline, window.until - 1);

        ck_assert_mem_eq(&window, &at_end, sizeof window);
        raw = window.until;
    }
    ck_assert_uint_lt(windows, 50);
}
END_TEST

START_TEST(doubt_takes_bounds_away_and_leaves_times)
{
    struct clock_aim aim = locked_at(20 * SECOND, SECOND);
    struct clock_tag tag;

    start_timeline();
    int64_t before = timeline_place(&timeline, 19 * SECOND, &tag);

    timeline_doubt(&timeline, 19 * SECOND);
    timeline_jump(&timeline, &aim);
    ck_assert_int_eq(timeline_place(&timeline, 19 * SECOND, &tag), before);
    ck_assert_int_eq(tag.quality, CLOCK_UNCERTAIN);
    timeline_place(&timeline, 19 * SECOND - 1, &tag);
    ck_assert_int_eq(tag.quality, CLOCK_LOCKED);
    timeline_place(&timeline, 20 * SECOND, &tag);
    ck_assert(tag.quality == CLOCK_LOCKED && tag.epoch == 2);
}
END_TEST

static int64_t place_wall(int64_t wall, struct clock_tag *tag)
{
    struct timeline_wall_window window;
    int64_t time = timeline_place_wall(&timeline, wall, &window);

    *tag = window.stamps.tag;
    return time;
}

START_TEST(wall_readings_are_placed_like_raw_stamps)
{
    struct clock_tag tag, raw_tag;

    start_timeline();
    ck_assert_int_eq(place_wall(12345, &tag), 12345);
    ck_assert_int_eq(place_wall(WALL + 5 * SECOND, &tag), WALL + 5 * SECOND);
    ck_assert(is_uncorrected(tag, 0));

    int64_t time = place_wall(WALL + 15 * SECOND, &tag);

    ck_assert_int_le(llabs(time - timeline_place(&timeline, 15 * SECOND, &raw_tag)), 2);
    ck_assert_mem_eq(&tag, &raw_tag, sizeof tag);
    ck_assert_int_eq(clock_tag_raw_time(&tag, time), WALL + 15 * SECOND);

    /* The wall clock is set back to before the timeline began. */
    struct clock_aim aim = locked_at(20 * SECOND, 2 * SECOND);

    aim.offset += 100 * SECOND;
    timeline_slew(&timeline, &aim, SECOND, 500 * PPM);
    time = place_wall(WALL - 75 * SECOND, &tag);
    ck_assert_int_le(llabs(time - timeline_place(&timeline, 25 * SECOND, &raw_tag)), 2);
}
END_TEST

/* The wall clock is set forward, then back to before the start, and a stretch is doubted. */
START_TEST(a_wall_window_agrees_with_each_of_its_readings)
{
    static const int64_t steps[] = {0, -3 * SECOND, 4 * SECOND, 25 * SECOND};
    struct timeline_wall_window window = {0};
    size_t hits = 0, disagreements = 0, count = 0;

    start_timeline();
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        struct clock_aim aim = locked_at((12 + 3 * (int64_t)i) * SECOND, 2 * SECOND);

        aim.offset += steps[i];
        timeline_slew(&timeline, &aim, SECOND, 500 * PPM);
    }
    timeline_doubt(&timeline, 13 * SECOND);
    for (int64_t wall = WALL - 9 * SECOND; wall < WALL + 30 * SECOND; wall += 999983, count++) {
        struct clock_tag tag;
        int64_t time, expected = place_wall(wall, &tag);

        if (timeline_place_wall_within(&window, wall, &time))
            hits++;
        else
            time = timeline_place_wall(&timeline, wall, &window);
        disagreements += time != expected || memcmp(&tag, &window.stamps.tag, sizeof tag) != 0;
    }
    ck_assert_uint_eq(disagreements, 0);
    ck_assert_uint_gt(hits, count * 9 / 10);
}
END_TEST

START_TEST(stamps_beyond_memory_or_reason_get_no_false_bound)
{
    struct clock_tag tag;

    start_timeline();
    for (int64_t i = 0; i < TIMELINE_PIECES; i++) {
        struct clock_aim aim = locked_at((11 + i) * SECOND, 2 * SECOND);

        timeline_slew(&timeline, &aim, SECOND / 5, 500 * PPM);
    }
    ck_assert(timeline_is_valid(&timeline));
    timeline_place(&timeline, 11 * SECOND, &tag);
    ck_assert_int_eq(tag.quality, CLOCK_UNCERTAIN);
    ck_assert_int_lt(timeline_place(&timeline, INT64_MIN, &tag), 0);
    ck_assert_int_gt(timeline_place(&timeline, INT64_MAX, &tag), 2 * WALL);
    ck_assert_int_gt(tag.bound, 3600 * SECOND);
    ck_assert_int_eq(place_wall(INT64_MIN, &tag), INT64_MIN);
    ck_assert_int_eq(place_wall(INT64_MAX, &tag), INT64_MAX);
}
END_TEST

/* As the source does on a host without peers. */
static void follow_wall(struct clock *clock, struct host_clock *host, bool stepped)
{
    struct host_status status = {.confirmed = host_clock_read(host)};

    status.time = status.wall = host_clock_wall(host);
    clock_steer(clock, &host->to_local, &host->error, &status, stepped);
}

START_TEST(a_stamp_keeps_its_time_across_a_step_and_a_restart)
{
    char directory[] = "/tmp/weave-clock.XXXXXX";
    struct host_clock host;

    ck_assert_ptr_nonnull(mkdtemp(directory));
    char *path = must_format("%s/clock", directory);
    struct clock *clock = clock_new(directory);
    uint64_t identity = clock_identity(clock);
    int64_t before = clock_read(CLOCK_REALTIME), early = clock_raw_now(),
            after = clock_read(CLOCK_REALTIME);
    struct placed_time first = clock_place_raw(clock, early);

    ck_assert(first.time > before - MILLISECOND && first.time < after + MILLISECOND);
    ck_assert(is_uncorrected(first.tag, 0));

    host_clock_init(&host, (struct simulation){0});
    host_clock_simulate(&host, (struct simulation){.offset = -3600 * SECOND});
    ck_assert_uint_eq(host.steps, 1);
    follow_wall(clock, &host, true);
    int64_t late = clock_raw_now() + MICROSECOND;
    struct placed_time second = clock_place_raw(clock, late);

    ck_assert(is_uncorrected(second.tag, 1));
    ck_assert_int_lt(llabs(second.time - first.time - (late - early) + 3600 * SECOND), SECOND);
    ck_assert_int_eq(clock_place_wall(clock, 7200 * SECOND).time, 3600 * SECOND);

    clock_free(clock);
    clock = clock_new(directory);
    ck_assert_int_eq(clock_place_raw(clock, early).time, first.time);
    ck_assert_int_eq(clock_place_raw(clock, late).time, second.time);
    ck_assert_uint_eq(clock_identity(clock), identity);
    clock_free(clock);

    /* A damaged file is begun again. */
    ck_assert_int_eq(truncate(path, 100), 0);
    clock = clock_new(directory);
    ck_assert_int_lt(llabs(clock_place_raw(clock, early).time - first.time), SECOND);
    clock_free(clock);
    ck_assert(unlink(path) == 0 && rmdir(directory) == 0);
    free(path);
}
END_TEST

static enum clock_quality quality_after_gaps(struct clock *clock, struct placed_time placed)
{
    struct event_head head = {.time = placed.time, .clock = placed.tag};
    struct clock_gaps gaps = clock_gaps(clock);

    clock_gaps_apply(&gaps, &head);
    return head.clock.quality;
}

static struct placed_time steer_as_reference(struct clock *clock, struct host_clock *host,
                                             bool stepped)
{
    struct host_status status = {.quality = CLOCK_REFERENCE, .confirmed = host_clock_read(host)};

    status.time = status.wall = host_clock_wall(host);
    clock_steer(clock, &host->to_local, &host->error, &status, stepped);
    return clock_place_raw(clock, clock_raw_now() + 1);
}

START_TEST(what_was_placed_just_before_a_step_came_to_light_loses_its_bound)
{
    struct clock *clock = clock_new(NULL);
    struct host_clock host;

    host_clock_init(&host, (struct simulation){0});
    struct placed_time confirmed = steer_as_reference(clock, &host, false);
    struct placed_time doubted = steer_as_reference(clock, &host, false);

    ck_assert_int_eq(quality_after_gaps(clock, doubted), CLOCK_REFERENCE);
    host_clock_simulate(&host, (struct simulation){.offset = -SECOND});
    struct placed_time later = steer_as_reference(clock, &host, true);

    ck_assert_int_eq(quality_after_gaps(clock, confirmed), CLOCK_REFERENCE);
    ck_assert_int_eq(quality_after_gaps(clock, doubted), CLOCK_UNCERTAIN);
    ck_assert_int_eq(quality_after_gaps(clock, later), CLOCK_REFERENCE);
    /* The clock was set back, so that time comes again. */
    later.time = doubted.time;
    ck_assert_int_eq(quality_after_gaps(clock, later), CLOCK_REFERENCE);
    clock_free(clock);
}
END_TEST

enum {
    RACED_STAMPS = 200000
};

struct race {
    struct clock *clock;
    atomic_bool is_over;
    int64_t raws[RACED_STAMPS], times[RACED_STAMPS];
};

static void *place_stamps(void *argument)
{
    struct race *race = argument;

    for (size_t i = 0; i < RACED_STAMPS; i++) {
        race->raws[i] = clock_raw_now();
        race->times[i] = clock_place_raw(race->clock, race->raws[i]).time;
    }
    race->is_over = true;
    return NULL;
}

START_TEST(steering_on_another_thread_never_moves_a_placed_stamp)
{
    static struct race race;
    struct host_clock host;
    pthread_t thread;
    size_t moved = 0;

    race.clock = clock_new(NULL);
    host_clock_init(&host, (struct simulation){0});
    ck_assert_int_eq(pthread_create(&thread, NULL, place_stamps, &race), 0);
    for (int i = 1; i < TIMELINE_PIECES / 2 && !race.is_over; i++) {
        host_clock_simulate(&host, (struct simulation){.offset = i * SECOND});
        follow_wall(race.clock, &host, true);
    }
    pthread_join(thread, NULL);
    for (size_t i = 0; i < RACED_STAMPS; i++)
        moved += clock_place_raw(race.clock, race.raws[i]).time != race.times[i];
    ck_assert_uint_eq(moved, 0);
    clock_free(race.clock);
}
END_TEST

UNIT_SUITE("clock timeline", slewing_is_continuous_and_counts_in_the_bound,
           a_window_agrees_with_each_of_its_stamps, doubt_takes_bounds_away_and_leaves_times,
           wall_readings_are_placed_like_raw_stamps, a_wall_window_agrees_with_each_of_its_readings,
           what_was_placed_just_before_a_step_came_to_light_loses_its_bound,
           stamps_beyond_memory_or_reason_get_no_false_bound,
           a_stamp_keeps_its_time_across_a_step_and_a_restart,
           steering_on_another_thread_never_moves_a_placed_stamp)

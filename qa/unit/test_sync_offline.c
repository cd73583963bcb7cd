/* Traces with known wrong clocks, put on one axis by their messages. */
#include "client/sync/routes.h"
#include "qa/unit/unit.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define START (1798185600 * SECOND)
#define DELAY (50 * MICROSECOND)

enum {
    HOSTS = 5
};

/* How a host's clock reads at a true time, which counts from START. */
static struct wrong_clock {
    int64_t offset;
    double rate, wander;
    int64_t step_at, step;
    int64_t resolution;
    bool is_guessing;
} clocks[HOSTS];

static const char *names[HOSTS];
static struct route_host hosts[HOSTS];
static struct message_ends ends;
static struct host_pairs pairs;
static struct route *routes[HOSTS];
static unsigned next_key;

static void begin(void)
{
    static const char *const letters[HOSTS] = {"a", "b", "c", "d", "e"};

    srandom(1);
    for (int i = 0; i < HOSTS; i++) {
        clocks[i] = (struct wrong_clock){.offset = i * 2500 * MILLISECOND, .rate = i * 50 * PPM};
        names[i] = letters[i];
        hosts[i] = (struct route_host){.range = {TIME_MIN, TIME_MAX}};
    }
}

static int64_t reading(size_t host, int64_t time)
{
    const struct wrong_clock *clock = &clocks[host];
    const double period = 300 * (double)SECOND / (2 * M_PI);
    int64_t wall = START + time + clock->offset + clock_scale(time, clock->rate) +
                   (int64_t)(clock->wander * period * sin((double)time / period)) +
                   (time >= clock->step_at ? clock->step : 0);

    return clock->resolution ? wall - wall % clock->resolution : wall;
}

static void see(size_t host, int64_t time, bool is_send, unsigned key, size_t other)
{
    struct buffer fields = {0};
    struct event event = {.head.time = reading(host, time)};

    fields_add_int(&fields, is_send || clocks[host].is_guessing ? TEXT("send") : TEXT("receive"),
                   key);
    if (clocks[host].is_guessing) {
        fields_add_bool(&fields, TEXT("guessed"), true);
        fields_add_string(&fields, TEXT("src"), text_of(names[is_send ? host : other]));
        fields_add_string(&fields, TEXT("dst"), text_of(names[is_send ? other : host]));
    }
    if (hosts[host].is_corrected) {
        event.head.clock = (struct clock_tag){.offset = START + time - event.head.time,
                                              .bound = MILLISECOND,
                                              .quality = CLOCK_LOCKED};
        event.head.time = START + time;
    }
    event.fields = buffer_text(&fields);
    host_pairs_add_event(&ends, host, &event);
    buffer_free(&fields);
}

static void pass(size_t from, size_t to, int64_t time, int64_t delay)
{
    time += random() % 1000;
    see(from, time, true, ++next_key, to);
    see(to, time + delay + random() % (delay / 2), false, next_key, from);
}

/* Ten exchanges a second. */
static void converse(size_t a, size_t b, int64_t duration, int64_t delay)
{
    for (int64_t time = 0; time < duration; time += 100 * MILLISECOND) {
        pass(a, b, time, delay);
        pass(b, a, time + 2 * delay, delay);
    }
}

static void solve(void)
{
    for (int i = 0; i < HOSTS; i++)
        hosts[i].name = names[i];
    pairs = host_pairs_find(&ends, names, HOSTS);
    routes_find(hosts, HOSTS, &pairs, routes);
}

static void end(void)
{
    for (int i = 0; i < HOSTS; i++)
        route_release(routes[i]);
    host_pairs_free(&pairs);
}

static int64_t corrected(size_t host, int64_t wall)
{
    struct clock_tag tag;

    return route_correct(routes[host], wall, &tag);
}

static size_t count_inverted(const struct host_pair *pair)
{
    size_t count = 0;

    for (const struct pair_message *one = pair->messages.items;
         one < pair->messages.items + pair->messages.count; one++)
        count += corrected(one->is_outbound ? pair->second : pair->first, one->received.wall) <
                 corrected(one->is_outbound ? pair->first : pair->second, one->sent.wall);
    return count;
}

struct route_errors {
    int64_t error, bound, unbounded; /* the worst two, and a length of time */
    unsigned epochs;
};

/* Whatever the verdict, the truth must be inside the bound and times must rise within an epoch. */
static struct route_errors judge(size_t host, int64_t from, int64_t until)
{
    struct route_errors verdict = {0};
    struct clock_tag tag, last_tag = {0};
    int64_t last = 0, faults = 0;

    for (int64_t time = from; time < until; time += 3 * MILLISECOND) {
        int64_t wall = reading(host, time), placed = route_correct(routes[host], wall, &tag);
        int64_t error = llabs(placed - START - time);

        faults += clock_tag_raw_time(&tag, placed) != wall;
        faults += tag.epoch == last_tag.epoch && placed <= last;
        verdict.epochs += last == 0 || tag.epoch != last_tag.epoch;
        if (clock_tag_is_bounded(&tag)) {
            faults += error > tag.bound + clocks[host].resolution;
            verdict.error = max_i64(verdict.error, error);
            verdict.bound = max_i64(verdict.bound, tag.bound);
        } else {
            verdict.unbounded += 3 * MILLISECOND;
        }
        last = placed;
        last_tag = tag;
    }
    ck_assert_int_eq(faults, 0);
    return verdict;
}

static struct track_summary summary_of(const struct host_pair *pair)
{
    int64_t unused;
    struct clock_track *track = host_pair_track(pair, pair->first, false, &unused);
    struct track_summary summary = *clock_track_summary(track);

    clock_track_free(track);
    return summary;
}

START_TEST(a_chain_is_composed_and_a_poor_link_avoided)
{
    begin();
    converse(0, 1, 60 * SECOND, DELAY);
    converse(1, 2, 60 * SECOND, DELAY);
    converse(0, 2, 60 * SECOND, 20 * MILLISECOND);
    solve();
    struct route_errors near = judge(1, 0, 60 * SECOND), far = judge(2, 0, 60 * SECOND);

    ck_assert_int_eq(judge(0, 0, 60 * SECOND).bound, 0);
    ck_assert(near.error < 2 * MICROSECOND && near.bound < 70 * MICROSECOND);
    ck_assert(far.error < 4 * MICROSECOND && far.bound < 140 * MICROSECOND);
    ck_assert_int_eq(far.unbounded, 0);
    ck_assert_int_gt(judge(1, 160 * SECOND, 161 * SECOND).bound, 500 * MICROSECOND);
    for (size_t i = 0; i < 3; i++)
        ck_assert_uint_eq(count_inverted(&pairs.items[i]), 0);
    ck_assert_ptr_null(routes[3]);
    end();
}
END_TEST

START_TEST(drift_that_no_line_fits_becomes_one_curve)
{
    begin();
    clocks[1].wander = 4 * PPM;
    converse(0, 1, 600 * SECOND, DELAY);
    solve();
    struct route_errors verdict = judge(1, 0, 600 * SECOND);

    ck_assert_uint_gt(summary_of(pairs.items).segments, 2);
    ck_assert(verdict.epochs == 1 && verdict.unbounded == 0 && verdict.bound < 3 * DELAY);
    ck_assert_uint_eq(count_inverted(pairs.items), 0);
    end();
}
END_TEST

START_TEST(a_step_starts_an_epoch_and_has_no_bound_around_it)
{
    for (int sign = -1; sign <= 1; sign += 2) {
        begin();
        clocks[1].step_at = 30050 * MILLISECOND;
        clocks[1].step = sign * 5 * MILLISECOND;
        converse(0, 1, 60 * SECOND, DELAY);
        solve();
        ck_assert_uint_eq(summary_of(pairs.items).steps, 1);
        ck_assert_uint_eq(count_inverted(pairs.items), 0);
        ck_assert_int_gt(judge(1, 0, clocks[1].step_at).unbounded, 0);

        struct route_errors after = judge(1, clocks[1].step_at, 60 * SECOND);

        ck_assert(after.epochs == 2 && after.unbounded < 200 * MILLISECOND);
        end();
    }
}
END_TEST

START_TEST(one_way_traffic_is_put_in_order_and_gets_no_bound)
{
    begin();
    for (int64_t time = 0; time < 10 * SECOND; time += SECOND) {
        pass(1, 0, time, DELAY);
        pass(0, 2, time, DELAY);
    }
    solve();
    ck_assert_uint_eq(count_inverted(pairs.items), 0);
    ck_assert_int_eq(judge(1, 0, 3 * SECOND).unbounded, 3 * SECOND);
    ck_assert_int_eq(judge(0, 0, 3 * SECOND).unbounded, 3 * SECOND);
    /* These were in order as they stood. */
    ck_assert_int_eq(corrected(2, START), START);

    struct track_summary summary = summary_of(pairs.items);

    ck_assert(!summary.has_hull && summary.hull.offset_high == INT64_MAX);
    ck_assert_int_lt(llabs(summary.hull.offset_low - clocks[1].offset), MILLISECOND);
    end();
}
END_TEST

START_TEST(retransmissions_and_shared_keys_are_left_out)
{
    begin();
    converse(0, 1, 10 * SECOND, DELAY);
    /* The first copy left before the trace began. */
    see(1, 2 * SECOND, false, 9001, 0);
    see(0, 3 * SECOND, true, 9001, 1);
    see(1, 3 * SECOND + DELAY, false, 9001, 0);
    /* Both copies were seen at both ends. */
    for (int64_t time = 4 * SECOND; time <= 5 * SECOND; time += SECOND) {
        see(0, time, true, 9002, 1);
        see(1, time + DELAY, false, 9002, 0);
    }
    /* Another host used the same key. */
    see(2, 6 * SECOND, true, 9003, 1);
    see(1, 6 * SECOND + DELAY, false, 9003, 2);
    see(0, 7 * SECOND, true, 9003, 3);
    solve();
    ck_assert_uint_eq(pairs.items[0].messages.count, 202);
    ck_assert_uint_eq(pairs.items[0].ambiguous, 2);
    ck_assert_uint_eq(summary_of(pairs.items).segments, 1);
    ck_assert_ptr_null(routes[2]);
    end();
}
END_TEST

START_TEST(a_router_lies_between_the_ends)
{
    begin();
    for (int64_t time = 1; time < 10 * SECOND; time += 100 * MILLISECOND) {
        size_t from = next_key % 2 ? 0 : 2;

        see(from, time, true, ++next_key, 1);
        see(1, time + DELAY, false, next_key, from);
        see(1, time + 2 * DELAY, true, next_key, 2 - from);
        see(2 - from, time + 3 * DELAY, false, next_key, 1);
    }
    solve();
    ck_assert_uint_eq(pairs.count, 3);
    for (size_t i = 0; i < 3; i++)
        ck_assert(pairs.items[i].messages.count == 100 && count_inverted(&pairs.items[i]) == 0);
    ck_assert_int_lt(judge(2, 0, 10 * SECOND).bound, 3 * DELAY);
    end();
}
END_TEST

START_TEST(unknown_directions_and_coarse_stamps_are_worked_out)
{
    begin();
    for (int i = 0; i < 3; i++) {
        clocks[i].is_guessing = i > 0;
        clocks[i].resolution = MICROSECOND;
    }
    converse(0, 1, 20 * SECOND, 300);
    converse(2, 1, 20 * SECOND, 2000);
    solve();
    ck_assert(pairs.items[0].messages.count == 400 && pairs.items[1].messages.count == 400);
    ck_assert_uint_eq(summary_of(pairs.items).segments, 1);
    struct route_errors verdict = judge(2, 0, 20 * SECOND);

    ck_assert(verdict.unbounded == 0 && verdict.bound < 12 * MICROSECOND);
    end();
}
END_TEST

START_TEST(probed_hosts_are_the_axis_and_namesakes_share_a_clock)
{
    begin();
    hosts[1].is_corrected = true;
    clocks[0].offset = -7 * SECOND;
    names[4] = names[0];
    clocks[4] = clocks[0];
    converse(0, 1, 10 * SECOND, DELAY);
    converse(2, 3, 10 * SECOND, DELAY);
    solve();
    ck_assert_ptr_null(routes[1]);
    ck_assert_int_gt(judge(0, 0, 9 * SECOND).bound, MILLISECOND + DELAY);
    ck_assert_int_lt(judge(4, 0, 9 * SECOND).error, 5 * MICROSECOND);
    ck_assert_int_eq(judge(4, 0, 9 * SECOND).unbounded, 0);
    /* These two agree with each other, but nothing ties them to the rest. */
    ck_assert_uint_eq(count_inverted(&pairs.items[1]), 0);
    ck_assert_int_eq(judge(3, 0, 9 * SECOND).unbounded, 9 * SECOND);
    end();
}
END_TEST

START_TEST(nonsense_gives_steps_and_no_crash)
{
    begin();
    for (int i = 0; i < 2000; i++) {
        int64_t spread = i % 3 ? 10 * SECOND : 500000000 * SECOND;

        see(i % 2, random() % 1000 * (spread / 1000), true, ++next_key, 0);
        see(1 - i % 2, random() % 1000 * (spread / 1000), false, next_key, 0);
    }
    solve();
    ck_assert_uint_gt(summary_of(pairs.items).steps, 100);
    corrected(1, INT64_MIN);
    corrected(1, INT64_MAX);
    end();
}
END_TEST

UNIT_SUITE("offline synchronisation", a_chain_is_composed_and_a_poor_link_avoided,
           drift_that_no_line_fits_becomes_one_curve,
           a_step_starts_an_epoch_and_has_no_bound_around_it,
           one_way_traffic_is_put_in_order_and_gets_no_bound,
           retransmissions_and_shared_keys_are_left_out, a_router_lies_between_the_ends,
           unknown_directions_and_coarse_stamps_are_worked_out,
           probed_hosts_are_the_axis_and_namesakes_share_a_clock, nonsense_gives_steps_and_no_crash)

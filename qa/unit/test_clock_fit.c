#include "metrics/clock/link.h"
#include "qa/unit/unit.h"

#include <math.h>
#include <stdlib.h>

#define START (1798185600 * SECOND)

static int64_t random_below(int64_t limit)
{
    return random() % limit;
}

START_TEST(known_offset_bounds)
{
    struct clock_fit fit = {0};
    struct fit_solution solution;

    /* Ceilings of 1100 and 2100 a second apart; floors of 900 and 1900; and two that do not count.
     */
    clock_fit_add_outbound(&fit, START, START + 1100);
    clock_fit_add_outbound(&fit, START + SECOND / 2, START + SECOND / 2 + 9000);
    clock_fit_add_outbound(&fit, START + SECOND, START + SECOND + 2100);
    clock_fit_add_inbound(&fit, START + 900, START);
    clock_fit_add_inbound(&fit, START + SECOND + 1900, START + SECOND);
    clock_fit_add_inbound(&fit, START + SECOND / 2, START + SECOND / 2);

    ck_assert(clock_fit_solve(&fit, 0.01, &solution));
    ck_assert_uint_eq(clock_fit_hull_points(&fit), 4);
    ck_assert_double_eq_tol(solution.rate_low, 0.8 * PPM, 1e-15);
    ck_assert_double_eq_tol(solution.rate_high, 1.2 * PPM, 1e-15);
    ck_assert_double_eq_tol(solution.rate, 1 * PPM, 1e-15);

    struct fit_estimate inside = clock_fit_hull(&fit, &solution, START + SECOND / 2);
    struct fit_estimate after = clock_fit_hull(&fit, &solution, START + 2 * SECOND);
    struct fit_estimate loose = clock_fit_wandering(&fit, &solution, START + 2 * SECOND, 5 * PPM);

    ck_assert_int_le(llabs(inside.offset - 1500), 1);
    ck_assert_int_le(llabs(inside.offset_low - 1400) + llabs(inside.offset_high - 1600), 2);
    ck_assert_int_le(llabs(after.offset_low - 2700) + llabs(after.offset_high - 3300), 2);
    ck_assert_int_le(llabs(loose.offset_low + 2300) + llabs(loose.offset_high - 8300), 2);
    clock_fit_free(&fit);
}
END_TEST

/* Every pair of a ceiling and a floor limits the rate on one side. */
static void rates_by_brute_force(const struct fit_point *ceilings, const struct fit_point *floors,
                                 size_t count, double *low, double *high)
{
    *low = -0.5;
    *high = 0.5;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < count; j++) {
            int64_t run = ceilings[i].local - floors[j].local;
            double rate = (double)(ceilings[i].offset - floors[j].offset) / (double)run;

            if (run > 0)
                *high = fmin(*high, rate);
            else if (run < 0)
                *low = fmax(*low, rate);
        }
    }
}

START_TEST(messages_in_any_order_agree_with_brute_force)
{
    srandom(1);
    for (int round = 0; round < 500; round++) {
        struct fit_point ceilings[40], floors[40];
        size_t count = 1 + (size_t)random_below(40);
        double rate = (double)(random_below(2001) - 1000) * PPM, low, high;
        struct clock_fit fit = {0};
        struct fit_solution solution;

        for (size_t i = 0; i < count; i++) {
            /* Few distinct times, so that some are equal. */
            int64_t out = random_below(60) * MILLISECOND, in = random_below(60) * MILLISECOND;

            ceilings[i] =
                (struct fit_point){START + out, clock_scale(out, rate) + 1 + random_below(900)};
            floors[i] =
                (struct fit_point){START + in, clock_scale(in, rate) - 1 - random_below(900)};
            clock_fit_add_outbound(&fit, ceilings[i].local, ceilings[i].local + ceilings[i].offset);
            clock_fit_add_inbound(&fit, floors[i].local + floors[i].offset, floors[i].local);
        }
        rates_by_brute_force(ceilings, floors, count, &low, &high);
        ck_assert(clock_fit_solve(&fit, 0.5, &solution));
        ck_assert_double_eq_tol(solution.rate_low, low, 1e-12);
        ck_assert_double_eq_tol(solution.rate_high, high, 1e-12);

        int64_t elapsed = random_below(200 * MILLISECOND) - 70 * MILLISECOND;
        struct fit_estimate estimate = clock_fit_hull(&fit, &solution, START + elapsed);

        ck_assert_int_le(estimate.offset_low, clock_scale(elapsed, rate));
        ck_assert_int_ge(estimate.offset_high, clock_scale(elapsed, rate));
        clock_fit_free(&fit);
    }
}
END_TEST

START_TEST(no_line_and_no_reply_are_told_apart_from_a_fit)
{
    struct clock_fit fit = {0};
    struct fit_solution solution;

    clock_fit_add_outbound(&fit, START, START + 100);
    clock_fit_add_outbound(&fit, START + 2000, START + 2100);
    clock_fit_add_inbound(&fit, -1, START);
    clock_fit_add_inbound(&fit, START, INT64_MAX);
    ck_assert(!clock_fit_solve(&fit, 0.5, &solution));

    clock_fit_add_inbound(&fit, START + 1130, START + 1000);
    ck_assert(!clock_fit_solve(&fit, 0.5, &solution));
    ck_assert_int_eq(solution.gap, -30);
    clock_fit_free(&fit);
}
END_TEST

START_TEST(congestion_misleads_regression_but_not_the_hull)
{
    struct clock_fit fit = {0};
    struct fit_solution solution;
    struct fit_estimate regression;

    for (int64_t i = 0; i < 100; i++) {
        int64_t local = START + i * SECOND, remote = local + 7 * SECOND + i * 50000;

        clock_fit_add_outbound(&fit, local, remote + 1000 + (i % 2) * 4 * MILLISECOND);
        clock_fit_add_inbound(&fit, remote - 1000, local);
    }
    ck_assert(clock_fit_solve(&fit, 0.01, &solution));
    ck_assert(clock_fit_regression(&fit, START + 50 * SECOND, &regression));

    const int64_t truth = 7 * SECOND + 2500000;

    ck_assert_int_le(llabs(clock_fit_hull(&fit, &solution, START + 50 * SECOND).offset - truth), 1);
    ck_assert_int_le(llabs(regression.offset - truth - MILLISECOND), MICROSECOND);
    ck_assert_int_le(llabs(regression.offset_high - regression.offset - 202000), MICROSECOND);
    ck_assert(regression.rate_low < 50 * PPM && regression.rate_high > 50 * PPM);
    clock_fit_free(&fit);
}
END_TEST

static void add_exchange(struct clock_link *link, int64_t local, int64_t offset)
{
    struct clock_exchange exchange = {local, local + offset + 10000, local + offset + 10000,
                                      local + 20000};

    ck_assert(clock_link_add(link, &exchange));
}

START_TEST(a_link_holds_over_and_notices_a_step)
{
    struct clock_link link = {0};

    ck_assert(!clock_link_add(&link, &(struct clock_exchange){START, 5, 9000, START + 100}));
    ck_assert(!clock_link_update(&link) && !link.is_fitted);
    for (int64_t i = 0; i <= 40; i++) {
        add_exchange(&link, START + i * SECOND, -START + SECOND);
        ck_assert(!clock_link_update(&link));
    }
    ck_assert_uint_eq(link.count, 17);
    ck_assert_int_eq(link.round_trip, 20000);

    /* 10 us, and 100 s at 5 ppm of wander and 20 us over 16 s. */
    struct clock_line later = clock_link_line(&link, START + 140 * SECOND);

    ck_assert_int_le(llabs(later.to - 141 * SECOND), 1);
    ck_assert_int_le(llabs(later.bound - 635000), 500);

    add_exchange(&link, START + 41 * SECOND, -START + SECOND - 100000);
    ck_assert(clock_link_update(&link));
    ck_assert_uint_eq(link.count, 1);
    clock_link_free(&link);
}
END_TEST

START_TEST(lines_invert_and_compose_to_the_nanosecond)
{
    struct clock_line first = {START, START + SECOND, 50 * PPM, 1000, 5 * PPM};
    struct clock_line second = {START + 11 * SECOND, 77, -80 * PPM, 3000, 0};
    struct clock_line both = clock_line_compose(first, second), back = clock_line_invert(both);
    const int64_t time = START + 86400 * SECOND + 1;

    ck_assert_int_le(
        llabs(clock_line_at(&both, time) - clock_line_at(&second, clock_line_at(&first, time))), 2);
    ck_assert_int_le(llabs(clock_line_at(&back, clock_line_at(&both, time)) - time), 1);
    ck_assert_int_eq(both.bound, 4000);
    ck_assert_int_le(llabs(clock_line_move(both, START - 2 * SECOND).bound - 14000), 1);
}
END_TEST

START_TEST(a_tag_leads_back_to_the_wall_clock)
{
    const struct clock_line line = {START, START - 2500 * MILLISECOND, -50 * PPM, 4001, 0};

    for (int64_t wall = START; wall < START + 5 * SECOND; wall += 7654321) {
        struct clock_tag tag = {0};
        int64_t time = clock_line_correct(&line, wall, &tag);

        ck_assert_int_eq(time, clock_line_at(&line, wall));
        ck_assert_int_eq(clock_tag_raw_time(&tag, time), wall);
        ck_assert_int_eq(tag.bound, 4096);
    }
}
END_TEST

UNIT_SUITE("clock fit", known_offset_bounds, messages_in_any_order_agree_with_brute_force,
           no_line_and_no_reply_are_told_apart_from_a_fit,
           congestion_misleads_regression_but_not_the_hull, a_link_holds_over_and_notices_a_step,
           lines_invert_and_compose_to_the_nanosecond, a_tag_leads_back_to_the_wall_clock)

/* Whole hosts in simulation: how close they come to the true time, and what state they are in. */
#include "qa/unit/clock_world.h"
#include "qa/unit/unit.h"

#include <stdio.h>
#include <stdlib.h>

#define WRONG_BY (2500 * MILLISECOND)
#define SETTLING (16 * SECOND)

enum {
    SEEDS = 20
};

struct limits {
    int64_t error, bound;
};

struct vector {
    const char *name;
    void (*scenario)(struct world *);
    struct limits limits_us;
};

/* A reference, and host 1, which is wrong by 2.5 s and 50 ppm. */
static struct world *base_world(uint64_t seed)
{
    struct world *world = world_new(seed);

    world_add_host(world, true, "", 0, 0);
    world_add_host(world, false, "0", WRONG_BY, 50 * PPM);
    return world;
}

static void settle(struct world *world)
{
    world_run(world, SETTLING);
    world_judge_afresh(world);
}

static void assert_honest(const struct world_host *host)
{
    ck_assert_uint_eq(host->outside_bound, 0);
    ck_assert_uint_eq(host->backwards, 0);
}

/* Runs a scenario with every seed, and judges the last host. CLOCK_FIGURES=1 shows the worst. */
static void run_vector(const struct vector *vector)
{
    struct limits worst = {0};

    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world = base_world(seed);

        vector->scenario(world);
        const struct world_host *host = &world->hosts[world->host_count - 1];

        assert_honest(host);
        ck_assert_uint_eq(host->unbounded, 0);
        worst.error = max_i64(worst.error, host->worst_error);
        worst.bound = max_i64(worst.bound, host->worst_bound);
        world_free(world);
    }
    if (getenv("CLOCK_FIGURES"))
        fprintf(stderr, "%-12s error %.1f us, bound %.1f us\n", vector->name,
                (double)worst.error / 1e3, (double)worst.bound / 1e3);
    ck_assert_int_le(worst.error, vector->limits_us.error * MICROSECOND);
    ck_assert_int_le(worst.bound, vector->limits_us.bound * MICROSECOND);
}

static void steady(struct world *world)
{
    settle(world);
    world_run(world, 60 * SECOND - SETTLING);
}

static void lossy(struct world *world)
{
    world->loss = 0.3;
    steady(world);
}

static void asymmetric(struct world *world)
{
    world->delay_up = 500 * MICROSECOND;
    world->delay_down = 100 * MICROSECOND;
    steady(world);
}

static void wandering(struct world *world)
{
    world->hosts[1].wander = 2 * PPM;
    settle(world);
    world_run(world, 600 * SECOND - SETTLING);
}

static void changing_rate(struct world *world)
{
    settle(world);
    world_run(world, 30 * SECOND - SETTLING);
    world->hosts[1].rate += 5 * PPM;
    world_run(world, 30 * SECOND);
}

/* The truth is inside the bound from the start of the step on, or else there is no bound. */
static void assert_gap_is_marked(const struct world_host *host, int64_t raw, int64_t truth)
{
    unsigned uncertain = 0;

    for (int64_t elapsed = 0; elapsed < 2 * SECOND; elapsed += 100 * MICROSECOND) {
        struct clock_tag tag;
        int64_t time =
            timeline_place(host->timeline, raw + elapsed + clock_scale(elapsed, host->rate), &tag);

        uncertain += tag.quality == CLOCK_UNCERTAIN;
        if (tag.quality != CLOCK_UNCERTAIN && llabs(time - truth - elapsed) > tag.bound)
            ck_abort_msg("%lld ns after the step the bound is wrong", (long long)elapsed);
    }
    ck_assert_uint_gt(uncertain, 0);
    ck_assert_int_le(host->discipline.gap_start, truth + 100 * MICROSECOND);
    ck_assert_int_gt(host->discipline.gap_end, host->discipline.gap_start);
}

static void step_by(struct world *world, int64_t *clock, int64_t step)
{
    struct world_host *host = &world->hosts[world->host_count - 1];

    world_run(world, 30 * SECOND);
    assert_honest(host);
    uint16_t epoch = host->tag.epoch;

    *clock += step;
    int64_t raw = host->raw, truth = world_truth(world);

    world_run(world, 2 * SECOND);
    ck_assert_uint_eq(host->tag.epoch, epoch + 1);
    assert_gap_is_marked(host, raw, truth);
    /* Those were placed before the step came to light. */
    host->outside_bound = 0;
    world_run(world, SETTLING - 2 * SECOND);
    world_judge_afresh(world);
    world_run(world, 14 * SECOND);
    ck_assert_uint_eq(host->tag.epoch, epoch + 1);
}

static void own_step(struct world *world)
{
    step_by(world, &world->hosts[1].raw, 5 * MILLISECOND);
}

static void reference_step(struct world *world)
{
    step_by(world, &world->hosts[0].wall_less_raw, -5 * MILLISECOND);
}

static void three_hops(struct world *world)
{
    struct world_host *hosts = world->hosts;

    world_add_host(world, false, "1", -WRONG_BY, -30 * PPM);
    world_add_host(world, false, "2", 3600 * SECOND, 80 * PPM);
    settle(world);

    int64_t hops[4] = {0};

    while (world->now < 60 * SECOND) {
        world_run(world, 20 * MILLISECOND);
        for (size_t i = 1; i <= 3; i++) {
            const struct clock_link *link = &hosts[i].node->peers[0]->link;

            /* What a hop adds is as old as the probes that have carried it to the end. */
            int64_t carried = (int64_t)(3 - i) * hosts[i].settings.interval;

            hops[i] = max_i64(hops[i], clock_link_line(link, hosts[i].raw + carried).bound);
        }
    }
    ck_assert_int_le(hosts[3].worst_bound, clock_bound_round(hops[1] + hops[2] + hops[3]));
    ck_assert_uint_eq(host_status_path_length(&hosts[3].node->status), 4);
}

static const struct vector vectors[] = {
    {"base", steady, {10, 85}},
    {"30% loss", lossy, {10, 85}},
    {"asymmetric", asymmetric, {215, 400}},
    {"wander", wandering, {10, 85}},
    {"rate change", changing_rate, {30, 85}},
    {"own step", own_step, {10, 85}},
    {"their step", reference_step, {10, 85}},
    {"three hops", three_hops, {30, 255}},
};

START_TEST(every_vector_keeps_its_limits)
{
    run_vector(&vectors[_i]);
}
END_TEST

Suite *unit_suite(void)
{
    Suite *suite = suite_create("clock vectors");
    TCase *cases = tcase_create("clock vectors");

    tcase_set_timeout(cases, 0);
    tcase_add_loop_test(cases, every_vector_keeps_its_limits, 0, COUNT_OF(vectors));
    suite_add_tcase(suite, cases);
    return suite;
}

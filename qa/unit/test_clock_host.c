/* The agent's clock on a machine whose clocks the test sets and slews, by standing in for libc. */
#include "pmda/clock/host_clock.h"
#include "pmda/clock/clock.h"
#include "qa/unit/unit.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define TICK (250 * MILLISECOND)

static struct {
    bool is_fake;
    int64_t raw, slewed, set_by;
    double slew;
} machine;

static struct host_clock host;
static struct clock *agent_clock;
static uint64_t steps_seen;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved
int clock_gettime(clockid_t id, struct timespec *now)
{
    if (!machine.is_fake)
        return (int)syscall(SYS_clock_gettime, id, now);
    int64_t time = machine.raw += 20;

    if (id != CLOCK_MONOTONIC_RAW)
        time += machine.slewed + (id == CLOCK_REALTIME ? machine.set_by : 0);
    *now = (struct timespec){time / SECOND, time % SECOND};
    return 0;
}

static int64_t true_wall(void)
{
    return machine.raw + machine.slewed + machine.set_by;
}

static void pass(int64_t time)
{
    machine.raw += time;
    machine.slewed += clock_scale(time, machine.slew);
}

/* As the source does on a host without peers. */
static void tick(void)
{
    struct host_status status = {.confirmed = host_clock_read(&host)};

    status.time = status.wall = host_clock_wall(&host);
    clock_steer(agent_clock, &host.to_local, &host.error, &status, host.steps != steps_seen);
    steps_seen = host.steps;
}

static void begin(struct simulation simulation)
{
    machine = (typeof(machine)){.is_fake = true, .raw = 77 * SECOND, .set_by = 1798185600 * SECOND};
    steps_seen = 0;
    agent_clock = clock_new(NULL);
    host_clock_init(&host, simulation);
    tick();
}

static void end(void)
{
    clock_free(agent_clock);
    machine.is_fake = false;
}

/* Runs for some ticks, in which time must rise in one epoch; returns the error at the end. */
static int64_t run(int ticks, uint16_t epoch)
{
    struct placed_time last = clock_place_raw(agent_clock, clock_raw_now());

    for (int i = 1; i <= 10 * ticks; i++) {
        pass(TICK / 10);
        if (i % 10 == 0)
            tick();
        struct placed_time now = clock_place_raw(agent_clock, clock_raw_now());

        ck_assert_int_lt(llabs(now.time - last.time - TICK / 10), TICK / 40);
        ck_assert(now.tag.epoch == epoch && now.tag.offset == 0 && now.tag.rate_ppb == 0);
        last = now;
    }
    return last.time - true_wall();
}

START_TEST(slewing_is_followed_in_one_epoch)
{
    /* From a crystal's error to the fastest that chronyd slews. */
    static const double slews[] = {0, 17 * PPM, -500 * PPM, 0.083, 0};

    begin((struct simulation){0});
    for (size_t i = 0; i < COUNT_OF(slews); i++) {
        machine.slew = slews[i];
        ck_assert_int_le(llabs(run(8, 0)), 200);
    }
    end();
}
END_TEST

START_TEST(a_step_starts_an_epoch_and_leaves_the_rate)
{
    static const int64_t steps[] = {-3600 * SECOND, 200 * MICROSECOND, SECOND};

    begin((struct simulation){0});
    machine.slew = 30 * PPM;
    run(4, 0);
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        pass(TICK);
        machine.set_by += steps[i];
        tick();
        ck_assert_int_le(llabs(run(1, (uint16_t)(i + 1))), 200);
    }
    end();
}
END_TEST

START_TEST(what_went_wrong_while_the_agent_was_stopped_is_not_slewed_away)
{
    begin((struct simulation){0});
    machine.slew = 400 * PPM;
    pass(60 * SECOND);
    tick();
    ck_assert_int_le(llabs(run(1, 1)), 200);
    end();
}
END_TEST

START_TEST(a_simulated_clock_is_wrong_as_asked)
{
    begin((struct simulation){2500 * MILLISECOND, 50 * PPM});
    ck_assert_int_le(llabs(run(40, 1) - 2500 * MILLISECOND - 500 * MICROSECOND), 200);
    ck_assert_int_le(llabs(host_clock_read(&host) - machine.raw - 500 * MICROSECOND), 200);
    ck_assert_int_le(llabs(clock_place_wall(agent_clock, true_wall()).time -
                           clock_place_raw(agent_clock, machine.raw).time),
                     200);
    host_clock_simulate(&host, (struct simulation){0});
    tick();
    ck_assert_int_le(llabs(run(1, 2)), 200);
    end();
}
END_TEST

START_TEST(socket_stamps_are_bracketed_and_distrusted_after_a_step)
{
    int64_t earliest, latest;

    begin((struct simulation){0});
    int64_t raw = machine.raw, stamp = true_wall();

    machine.slew = 400 * PPM;
    pass(MILLISECOND);
    host_clock_read(&host);
    ck_assert(host_clock_convert(&host, stamp, &earliest, &latest));
    ck_assert(earliest <= raw && raw <= latest && latest - earliest < 2 * MICROSECOND);

    machine.set_by += MILLISECOND;
    host_clock_read(&host);
    ck_assert(!host_clock_convert(&host, stamp, &earliest, &latest));
    end();
}
END_TEST

UNIT_SUITE("clock host", slewing_is_followed_in_one_epoch,
           a_step_starts_an_epoch_and_leaves_the_rate,
           what_went_wrong_while_the_agent_was_stopped_is_not_slewed_away,
           a_simulated_clock_is_wrong_as_asked,
           socket_stamps_are_bracketed_and_distrusted_after_a_step)

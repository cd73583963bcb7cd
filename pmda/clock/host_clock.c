#include "pmda/clock/host_clock.h"

#include <math.h>
#include <stdlib.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#define STEP_MIN (50 * MICROSECOND)
#define RATE_BASELINE (200 * MILLISECOND)
#define READING_NOISE 150 /* ns */
/* As fast as adjtime(3) slews: the wall clock may have begun to since its rate was measured. */
#define UNSEEN_SLEW (500 * PPM)

/* From another clock to the wall clock: the best of a few readings between two of the other. */
static struct clock_line bracket_wall(clockid_t other)
{
    struct clock_line best = {.bound = INT64_MAX};

    for (int i = 0; i < 5; i++) {
        int64_t before = clock_read(other), wall = clock_read(CLOCK_REALTIME),
                after = clock_read(other);
        int64_t half = (after - before + 1) / 2;

        if (half < best.bound)
            best = (struct clock_line){.from = before + half, .to = wall, .bound = half};
    }
    return best;
}

static int64_t read_set_by(void)
{
    struct clock_line reading = bracket_wall(CLOCK_MONOTONIC);

    return reading.to - reading.from;
}

/* Follows a change by NTP at once, and averages away what may be noise. */
static void measure_rate(struct host_clock *host)
{
    int64_t elapsed = host->wall.from - host->base.from;
    double change = (double)(host->wall.to - host->base.to) / (double)elapsed - 1 - host->wall.rate;

    host->wall.rate += fabs(change) * (double)elapsed > READING_NOISE ? change : change / 8;
    host->base = host->wall;
}

void host_clock_init(struct host_clock *host, struct simulation simulation)
{
    struct clock_line wall = bracket_wall(CLOCK_MONOTONIC_RAW);

    *host = (struct host_clock){
        .to_local = {.from = wall.from, .to = wall.from, .rate = simulation.rate},
        .error = {.from = wall.to, .to = wall.to + simulation.offset, .rate = simulation.rate},
        .simulation = simulation,
        .wall = wall,
        .base = wall,
        .set_by = read_set_by(),
    };
}

void host_clock_simulate(struct host_clock *host, struct simulation simulation)
{
    host_clock_read(host);
    struct clock_line error = clock_line_move(host->error, host->wall.to);

    host->error = error;
    host->error.to += simulation.offset - host->simulation.offset;
    if (simulation.offset == 0 && simulation.rate == 0)
        host->error.to = error.from;
    host->steps += host->error.to != error.to;
    host->to_local = clock_line_move(host->to_local, host->wall.from);
    host->to_local.rate = host->error.rate = simulation.rate;
    host->simulation = simulation;
}

int64_t host_clock_read(struct host_clock *host)
{
    struct clock_line before = host->wall;
    int64_t set_by;

    /* A step between these two readings would otherwise be taken for a change of rate. */
    for (;;) {
        host->wall = bracket_wall(CLOCK_MONOTONIC_RAW);
        host->wall.rate = before.rate;
        set_by = read_set_by();
        if (llabs(set_by - host->set_by) <= STEP_MIN)
            break;
        host->error.from += set_by - host->set_by;
        host->error.to += set_by - host->set_by;
        host->set_by = set_by;
        host->stepped_at = host->wall.from;
        host->base.from = 0;
        host->steps++;
    }
    host->set_by = set_by;
    if (host->base.from == 0)
        host->base = host->wall;
    else if (host->wall.from - host->base.from >= RATE_BASELINE)
        measure_rate(host);
    return clock_line_at(&host->to_local, clock_read(CLOCK_MONOTONIC_RAW));
}

struct clock_line host_clock_wall(const struct host_clock *host)
{
    struct clock_line from_raw = clock_line_compose(host->wall, host->error);
    struct clock_line to_raw = clock_line_invert(clock_line_move(host->to_local, from_raw.from));

    return clock_line_compose(to_raw, from_raw);
}

bool host_clock_convert(const struct host_clock *host, int64_t stamp, int64_t *earliest,
                        int64_t *latest)
{
    struct clock_line to_raw = clock_line_invert(host->wall);

    if (host->stepped_at && host->wall.from - host->stepped_at < SECOND)
        return false;
    to_raw.bound_rate = UNSEEN_SLEW;
    to_raw = clock_line_move(to_raw, stamp);
    *earliest = clock_line_at(&host->to_local, to_raw.to - to_raw.bound);
    *latest = clock_line_at(&host->to_local, to_raw.to + to_raw.bound);
    return to_raw.to - to_raw.bound <= host->wall.from;
}

int host_clock_watch(void)
{
    const struct itimerspec never = {.it_value.tv_sec = (time_t)(CLOCK_TIME_MAX / SECOND)};
    int descriptor = timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK | TFD_CLOEXEC);

    if (descriptor >= 0 && timerfd_settime(descriptor, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET,
                                           &never, NULL) < 0) {
        close(descriptor);
        return -1;
    }
    return descriptor;
}

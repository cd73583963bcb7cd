/* The source that keeps the agent's clock on the host's wall clock. It makes no events. */
#include "pmda/clock/steer.h"
#include "pmda/clock/wall.h"
#include "pmda/source/source.h"

#include <stdlib.h>

#define TICK (250 * MILLISECOND)

struct keeper {
    struct clock *clock;
    struct wall wall;
};

static void follow_wall(struct keeper *keeper)
{
    int64_t now, last = keeper->wall.raw;
    bool stepped = wall_read(&keeper->wall);
    struct timeline *timeline = clock_begin_steering(keeper->clock, &now);
    struct clock_aim aim = wall_aim(&keeper->wall, now);
    int64_t error = llabs(aim.time - timeline_line(timeline, now).time);

    if (stepped || error > (now - last > 8 * TICK ? MILLISECOND : 128 * MILLISECOND))
        timeline_jump(timeline, &aim, now);
    else if (error > 200)
        timeline_slew(timeline, &aim, 2 * TICK, 0.1);
    clock_end_steering(keeper->clock);
}

static void *read_settings(const struct config *config, struct error *error)
{
    (void)config;
    (void)error;
    return must_calloc(1, 1);
}

static void *open_keeper(const struct source_context *context, const void *settings)
{
    struct keeper *keeper = must_calloc(1, sizeof *keeper);

    (void)settings;
    keeper->clock = context->clock;
    follow_wall(keeper);
    return keeper;
}

static void reconfigure(void *source, const void *settings)
{
    (void)source;
    (void)settings;
}

static int drain(void *source, bool flush)
{
    struct keeper *keeper = source;

    (void)flush;
    if (clock_raw_now() - keeper->wall.raw >= TICK)
        follow_wall(keeper);
    return (int)(max_i64(0, keeper->wall.raw + TICK - clock_raw_now()) / MILLISECOND) + 1;
}

static const struct source_type clock_source = {
    .name = "clock",
    .sections = (const char *const[]){NULL},
    .read_settings = read_settings,
    .free_settings = free,
    .open = open_keeper,
    .reconfigure = reconfigure,
    .drain = drain,
    .close = free,
};
SOURCE_REGISTER(clock_source);

#include "client/dashboard/model/health.h"

#include "client/base/bisect.h"

enum {
    CHANGES_MAX = 8192
};

void health_clear(struct health *health)
{
    free(health->states.items);
    free(health->clocks.items);
    *health = (struct health){0};
}

void health_note_state(struct health *health, int64_t time, enum host_state state)
{
    if (health->states.count) {
        if (ARRAY_LAST(health->states).state == state)
            return;
        time = max_i64(time, ARRAY_LAST(health->states).time);
    }
    if (health->states.count == CHANGES_MAX)
        ARRAY_DROP_FIRST(health->states, CHANGES_MAX / 4);
    *ARRAY_PUSH(health->states) = (struct host_state_change){time, state};
}

static bool is_same_course(const struct clock_tag *a, const struct clock_tag *b)
{
    return a->quality == b->quality && a->epoch == b->epoch;
}

/* Drops every second change that only adjusts the one before, and the oldest if that is too few. */
static void thin_clocks(struct health *health)
{
    struct clock_change *clocks = health->clocks.items;
    size_t kept = 1;

    for (size_t i = 1; i < health->clocks.count; i++)
        if (i % 2 == 0 || !is_same_course(&clocks[kept - 1].tag, &clocks[i].tag))
            clocks[kept++] = clocks[i];
    health->clocks.count = kept;
    if (kept > CHANGES_MAX * 3 / 4)
        ARRAY_DROP_FIRST(health->clocks, CHANGES_MAX / 4);
}

void health_note_clock(struct health *health, int64_t time, const struct clock_tag *tag)
{
    time = time_clamp(time);
    if (health->clocks.count) {
        const struct clock_change *last = &ARRAY_LAST(health->clocks);
        if (time <= last->time ||
            (is_same_course(&last->tag, tag) &&
             (time - last->time < SECOND ||
              (last->tag.offset == tag->offset && last->tag.bound == tag->bound))))
            return;
    }
    if (health->clocks.count == CHANGES_MAX)
        thin_clocks(health);
    *ARRAY_PUSH(health->clocks) = (struct clock_change){time, *tag};
}

enum host_state health_trouble(const struct health *health, struct time_range range)
{
    const struct host_state_change *states = health->states.items;
    size_t at = COUNT_LEADING(health->states.count, i, states[i].time <= range.start);

    for (at -= at > 0; at < health->states.count && states[at].time <= range.end; at++)
        if (states[at].state == HOST_LOST || states[at].state == HOST_SLOW)
            return states[at].state;
    return HOST_CONNECTED;
}

static size_t clock_index(const struct health *health, int64_t time)
{
    size_t count = COUNT_LEADING(health->clocks.count, i, health->clocks.items[i].time <= time);

    return count - (count > 0);
}

struct clock_change health_clock(const struct health *health, int64_t time)
{
    return health->clocks.count ? health->clocks.items[clock_index(health, time)]
                                : (struct clock_change){0};
}

enum clock_quality health_worst_clock(const struct health *health, struct time_range range)
{
    static const int badness[CLOCK_QUALITY_COUNT] = {
        [CLOCK_HOLDOVER] = 1, [CLOCK_UNSYNCHRONISED] = 2, [CLOCK_UNCERTAIN] = 3};
    const struct clock_change *clocks = health->clocks.items;
    enum clock_quality worst = CLOCK_LOCKED;

    for (size_t at = clock_index(health, range.start);
         at < health->clocks.count && clocks[at].time <= range.end; at++) {
        uint16_t quality = clocks[at].tag.quality;
        if (quality < CLOCK_QUALITY_COUNT && badness[quality] > badness[worst])
            worst = quality;
    }
    return worst;
}

int64_t health_offset(const struct health *health, int64_t time)
{
    struct clock_change change = health_clock(health, time);
    int64_t offset = wrapping_sub(change.time, clock_tag_raw_time(&change.tag, change.time));

    return clamp_i64(offset, 2 * TIME_EARLIEST, -2 * TIME_EARLIEST);
}

bool health_clock_varies(const struct health *health)
{
    return health->clocks.count && (health->clocks.items[0].tag.quality != CLOCK_UNSYNCHRONISED ||
                                    ARRAY_LAST(health->clocks).tag.quality != CLOCK_UNSYNCHRONISED);
}

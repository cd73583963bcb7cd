#include "pmda/clock/wall.h"

#include <stdlib.h>
#include <time.h>

#define STEP_MIN (50 * MICROSECOND)
#define RATE_BASELINE_MIN (50 * MILLISECOND)

static int64_t now_on(clockid_t id)
{
    struct timespec now;

    clock_gettime(id, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* The wall clock less another, from the best of a few readings between two of the other. */
static int64_t wall_less(clockid_t other, int64_t *when)
{
    int64_t narrowest = INT64_MAX, difference = 0;

    for (int i = 0; i < 5; i++) {
        int64_t before = now_on(other), wall = now_on(CLOCK_REALTIME), after = now_on(other);

        if (after - before < narrowest) {
            narrowest = after - before;
            *when = before + narrowest / 2;
            difference = wall - *when;
        }
    }
    return difference;
}

bool wall_read(struct wall *wall)
{
    int64_t raw = 0, unused, set_by = wall_less(CLOCK_MONOTONIC, &unused);
    int64_t time = wall_less(CLOCK_MONOTONIC_RAW, &raw);
    bool stepped = wall->raw && llabs(set_by - wall->set_by) > STEP_MIN;

    time += raw;
    if (wall->raw && !stepped && raw - wall->raw > RATE_BASELINE_MIN)
        wall->rate = (double)(time - wall->time) / (double)(raw - wall->raw) - 1;
    *wall = (struct wall){raw, time, set_by, wall->rate};
    return stepped;
}

struct clock_aim wall_aim(const struct wall *wall, int64_t raw)
{
    int64_t elapsed = raw - wall->raw;

    return (struct clock_aim){
        .raw = raw,
        .time = wall->time + elapsed + (int64_t)((double)elapsed * wall->rate),
        .rate = wall->rate,
        .is_wall = true,
    };
}

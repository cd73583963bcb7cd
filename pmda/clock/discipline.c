#include "pmda/clock/discipline.h"

#include <stdlib.h>

#define SLEW_PERIOD (200 * MILLISECOND)
#define SLEW_MAX (500 * PPM)
#define JUMP_MIN MILLISECOND
/* The host's own wall clock is followed as fast as an NTP daemon may slew it... */
#define WALL_SLEW_MAX 0.1
#define WALL_JUMP_MIN (128 * MILLISECOND)
/* ...unless the agent was away for this long, and may have missed a step. */
#define ABSENCE (2 * SECOND)

/* In ns: what is not worth a piece of the timeline. */
enum {
    TIME_TOLERANCE = 50,
    WALL_TOLERANCE = 200
};

static struct clock_aim aim_of(const struct host_status *status, const struct clock_line *to_local,
                               int64_t now)
{
    struct clock_line here = clock_line_move(*to_local, now);
    struct clock_line wall = clock_line_compose(here, status->wall);
    struct clock_aim aim = {
        .line = clock_line_compose(here, status->time),
        .quality = status->quality,
        .is_wall = status->quality == CLOCK_UNSYNCHRONISED || status->quality == CLOCK_REFERENCE,
    };

    aim.line.to = max_i64(0, timeline_limit(aim.line.to));
    if (aim.is_wall) {
        aim.line.bound = 0;
        aim.line.bound_rate = 0;
    } else {
        aim.offset = timeline_limit(wrapping_sub(aim.line.to, wall.to));
        aim.offset_rate = aim.line.rate - wall.rate;
    }
    return aim;
}

static bool is_close_enough(const struct clock_aim *present, const struct clock_aim *aim)
{
    return present->quality == aim->quality &&
           llabs(aim->line.to - present->line.to) <= TIME_TOLERANCE &&
           llabs(aim->offset - present->offset) <= WALL_TOLERANCE &&
           present->line.bound <= aim->line.bound + aim->line.bound / 32 + TIME_TOLERANCE;
}

static void withdraw_bounds(struct discipline *discipline, struct timeline *timeline,
                            const struct clock_aim *present)
{
    int64_t since = max_i64(0, min_i64(discipline->confirmed, present->line.from));

    timeline_doubt(timeline, since);
    discipline->gap_start = timeline_aim(timeline, since).line.to;
    discipline->gap_end = present->line.to;
}

bool discipline_steer(struct discipline *discipline, struct timeline *timeline, int64_t now,
                      const struct clock_line *to_local, const struct host_status *status,
                      bool stepped)
{
    struct clock_aim aim = aim_of(status, to_local, now), present = timeline_aim(timeline, now);
    struct clock_line to_raw = clock_line_invert(*to_local);
    int64_t error = llabs(aim.line.to - present.line.to);
    bool is_new_axis = aim.is_wall != present.is_wall ||
                       (!aim.is_wall && status->reference != discipline->reference);
    bool was_wrong, must_jump;

    if (aim.is_wall) {
        was_wrong =
            stepped || error > (now - discipline->confirmed > ABSENCE ? JUMP_MIN : WALL_JUMP_MIN);
        must_jump = was_wrong;
    } else {
        was_wrong = stepped || error > aim.line.bound + present.line.bound;
        must_jump = error > max_i64(JUMP_MIN, aim.line.bound);
    }
    bool withdraws = was_wrong && !is_new_axis && present.quality != CLOCK_UNSYNCHRONISED;

    if (withdraws)
        withdraw_bounds(discipline, timeline, &present);
    if (must_jump || is_new_axis)
        timeline_jump(timeline, &aim);
    else if (was_wrong || !is_close_enough(&present, &aim))
        timeline_slew(timeline, &aim, SLEW_PERIOD, aim.is_wall ? WALL_SLEW_MAX : SLEW_MAX);
    discipline->behind = must_jump || is_new_axis ? 0 : error;
    discipline->confirmed = clock_line_at(&to_raw, status->confirmed);
    discipline->reference = status->reference;
    memcpy(discipline->reference_name, status->reference_name, sizeof discipline->reference_name);
    return withdraws;
}

bool discipline_recall(const struct discipline *discipline, const struct timeline *timeline,
                       const struct clock_line *to_local, struct host_status *status)
{
    const struct clock_aim *aim = timeline_last_aim(timeline);

    if (aim->is_wall || discipline->reference == 0)
        return false;
    struct clock_line to_raw = clock_line_invert(clock_line_move(*to_local, aim->line.from));

    status->time = clock_line_compose(to_raw, aim->line);
    status->confirmed = clock_line_at(to_local, discipline->confirmed);
    status->reference = discipline->reference;
    memcpy(status->reference_name, discipline->reference_name, sizeof status->reference_name);
    return true;
}

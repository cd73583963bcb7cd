#include "client/trigger/firings.h"

static bool take_turn(struct firings *firings, int64_t time)
{
    if (firings->queue.count > 0 &&
        firings->rested_at - time > (FIRINGS_BURST - 1) * firings->holdoff)
        return false;
    firings->rested_at = max_i64(firings->rested_at, time) + firings->holdoff;
    return true;
}

void firings_add_match(struct firings *firings, int64_t time)
{
    struct firing *last = firings->queue.count ? &ARRAY_LAST(firings->queue) : NULL;
    struct time_range window = {time - firings->before, time + firings->after};
    int64_t earliest = last ? last->window.end : TIME_MIN;

    if (last && window.start <= last->window.end && time - last->first_match <= FIRING_MERGES_FOR) {
        window.start = max_i64(window.start, last->earliest);
        last->window = range_union(last->window, window);
        last->matches++;
    } else if (take_turn(firings, time)) {
        *ARRAY_PUSH(firings->queue) =
            (struct firing){.window = {max_i64(window.start, earliest), window.end},
                            .first_match = time,
                            .earliest = earliest,
                            .matches = 1,
                            .skipped = firings->skipped,
                            .skipped_range = firings->skipped_range};
        firings->skipped = 0;
    } else {
        firings->skipped_range = range_union(firings->skipped++ ? firings->skipped_range : NO_RANGE,
                                             (struct time_range){time, time});
    }
}

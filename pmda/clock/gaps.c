#include "pmda/clock/gaps.h"

void clock_gaps_add(struct clock_gaps *gaps, struct clock_gap gap)
{
    gaps->latest[gaps->count % CLOCK_GAPS_KEPT] = gap;
    gaps->count++;
}

/* Epochs wrap round. */
static bool is_after(struct clock_moment a, struct clock_moment b)
{
    return a.epoch == b.epoch ? a.time > b.time : (int16_t)(a.epoch - b.epoch) > 0;
}

bool clock_gaps_reach(const struct clock_gaps *gaps, const struct event_head *head)
{
    return gaps->count > 0 && clock_tag_is_bounded(&head->clock) &&
           !is_after((struct clock_moment){head->time, head->clock.epoch},
                     gaps->latest[(gaps->count - 1) % CLOCK_GAPS_KEPT].until);
}

void clock_gaps_apply(const struct clock_gaps *gaps, struct event_head *head)
{
    struct clock_moment moment = {head->time, head->clock.epoch};

    for (uint64_t age = 1; age <= gaps->count && age <= CLOCK_GAPS_KEPT; age++) {
        const struct clock_gap *gap = &gaps->latest[(gaps->count - age) % CLOCK_GAPS_KEPT];

        if (is_after(moment, gap->until) || !clock_tag_is_bounded(&head->clock))
            return;
        if (!is_after(gap->from, moment)) {
            head->clock.quality = CLOCK_UNCERTAIN;
            head->clock.bound = 0;
        }
    }
}

#include "client/feed/clock/agent_clock.h"

#include "client/base/pcp.h"
#include "metrics/catalog/catalog.h"

static const enum metric_id metrics[AGENT_CLOCK_METRICS] = {
    METRIC_CLOCK_NOW,   METRIC_CLOCK_QUALITY,      METRIC_CLOCK_OFFSET,    METRIC_CLOCK_BOUND,
    METRIC_CLOCK_EPOCH, METRIC_CLOCK_REFERENCE_ID, METRIC_CLOCK_GAP_START, METRIC_CLOCK_GAP_END,
};

void agent_clock_metrics(int domain, pmID pmids[AGENT_CLOCK_METRICS])
{
    for (size_t i = 0; i < AGENT_CLOCK_METRICS; i++)
        pmids[i] = catalog_pmid(metrics[i], domain);
}

static void take(struct agent_clock *clock, enum metric_id metric, int64_t value, int64_t time)
{
    clock->is_known = true;
    if (metric == METRIC_CLOCK_NOW)
        clock->lead = wrapping_sub(value, time);
    else if (metric == METRIC_CLOCK_QUALITY)
        clock->tag.quality = value >= 0 && value < CLOCK_QUALITY_COUNT ? value : CLOCK_UNCERTAIN;
    else if (metric == METRIC_CLOCK_OFFSET)
        clock->tag.offset = value;
    else if (metric == METRIC_CLOCK_BOUND)
        clock->tag.bound = value;
    else if (metric == METRIC_CLOCK_EPOCH)
        clock->tag.epoch = (uint16_t)value;
    else if (metric == METRIC_CLOCK_GAP_START)
        clock->gap.start = value;
    else if (metric == METRIC_CLOCK_GAP_END)
        clock->gap.end = value;
    else
        clock->reference = (uint64_t)value;
}

struct stamp agent_clock_read(struct agent_clock *clock, int domain, int64_t time,
                              pmValueSet *const *sets, size_t count)
{
    pmID pmids[AGENT_CLOCK_METRICS];
    int64_t value;

    agent_clock_metrics(domain, pmids);
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < AGENT_CLOCK_METRICS; k++) {
            if (sets[i]->pmid != pmids[k])
                continue;
            clock->knows_gap |= metrics[k] == METRIC_CLOCK_GAP_END && sets[i]->numval >= 0;
            clock->is_known |= clock->knows_gap;
            if (pcp_integer_value(sets[i], &value))
                take(clock, metrics[k], value, time);
        }
    }
    return (struct stamp){wrapping_add(time, clock->lead), clock->tag};
}

#include "client/feed/file/derived.h"

#include "client/base/pcp.h"

void derived_note_clock(clock_notes *notes, const struct archive_record *record, int domain,
                        const struct agent_clock *clock)
{
    bool has_counters = false;

    for (size_t i = 0; i < record->count && !has_counters; i++)
        has_counters = (int)pmID_domain(record->sets[i]->pmid) != domain;
    if (notes->count == 0 || record->count == 0 ||
        (has_counters && ARRAY_LAST(*notes).clock.lead != clock->lead))
        *ARRAY_PUSH(*notes) = (struct clock_note){record->time, *clock, record->count == 0};
}

void derived_read(struct sampler *sampler, const struct host_output *output,
                  const clock_notes *notes)
{
    ARRAY_OF(pmID) derived = {0};
    pcp_result *result;
    size_t count, at = 0;
    const pmID *pmids = sampler_metrics(sampler, &count);

    for (size_t i = 0; i < count; i++)
        if (sampler_needs_for_derived(sampler, pmids[i]))
            *ARRAY_PUSH(derived) = pmids[i];
    sampler_break(sampler);
    while (derived.count > 0 && notes->count > 0 && !output_is_cancelled(output) &&
           pmFetchHighRes((int)derived.count, derived.items, &result) >= 0) {
        int64_t time = nanoseconds_of(result->timestamp);
        while (at + 1 < notes->count && notes->items[at + 1].time <= time)
            if (notes->items[++at].is_mark)
                sampler_break(sampler);
        const struct agent_clock *clock = &notes->items[at].clock;
        for (int i = 0; i < result->numpmid; i++)
            sampler_take_derived(sampler, result->vset[i], time,
                                 (struct stamp){wrapping_add(time, clock->lead), clock->tag});
        pcp_free_result(result);
    }
    free(derived.items);
}

/* How the times at an archive's start are corrected. */
#pragma once

#include "client/archive/reader.h"
#include "client/feed/clock/agent_clock.h"
#include "client/feed/clock/probe_record.h"

enum {
    FIRST_CLOCK_RECORDS = 4096
};

/* All zeros has seen no record. */
struct first_clock {
    struct agent_clock clock;
    struct probe_burst probes;
    uint32_t has_probes, records;
};

/* In an archive that was cut, events come before the first probes, which must place them too. */
static inline void first_clock_take(struct first_clock *first, const struct archive_record *record,
                                    int domain)
{
    if (first->records >= FIRST_CLOCK_RECORDS)
        return;
    first->records++;
    if (first->clock.lead == 0)
        agent_clock_read(&first->clock, domain, record->time, record->sets, record->count);
    if (!first->has_probes)
        first->has_probes = probe_record_read(domain, record->sets, record->count, &first->probes);
}

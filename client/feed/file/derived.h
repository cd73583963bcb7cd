/* Derived metrics of an archive. Only pmFetch() computes them, so libpcp has to read it too. */
#pragma once

#include "client/feed/counters/sampler.h"
#include "client/feed/file/member.h"

struct clock_note {
    int64_t time; /* pmcd's */
    struct agent_clock clock;
    bool is_mark; /* pmFetch() does not show those among derived values */
};

/* The agent's clock as of the records of counters, for placing what is derived from them. */
typedef ARRAY_OF(struct clock_note) clock_notes;

void derived_note_clock(clock_notes *notes, const struct archive_record *record, int domain,
                        const struct agent_clock *clock);

/* Gives the sampler the values of its derived metrics in the current context, which is new. */
void derived_read(struct sampler *sampler, const struct host_output *output,
                  const clock_notes *notes);

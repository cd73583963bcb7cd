/* The critical path of one trace, as it stood when it was asked for. All zeros is none. */
#pragma once

#include "client/dashboard/model/model.h"

struct critical {
    bool is_on;
    int64_t length;
    ARRAY_OF(struct critical_stretch {
        uint64_t span;
        struct time_range range; /* corrected */
    })
    stretches; /* by span, and then by time */
};

/* Of the trace that `ref` is in, or for NO_RECORD, of the one with the longest span. */
bool critical_find(struct critical *critical, const struct model *model, record_ref ref,
                   struct error *error);
void critical_clear(struct critical *critical);

/* Whether that span's own work is on the path, in `range` or at all. */
bool critical_meets(const struct critical *critical, uint64_t span, struct time_range range);
bool critical_has(const struct critical *critical, uint64_t span);

/* Where to mark the critical path of one trace, as it stood when it was asked for. */
#pragma once

#include "client/dashboard/model/model.h"

/* All zeros is none. */
struct path_marks {
    bool is_on;
    int64_t length;
    ARRAY_OF(struct path_mark {
        uint64_t span;
        struct time_range range; /* corrected */
    })
    marks; /* by span, and then by time */

    /* While the path is being found. */
    struct tree tree;
    uint64_t member; /* the id of a span of the trace, or 0 */
};

/* Begins to find the path of the trace that `ref` is in, or for NO_RECORD that of the longest. */
bool path_marks_begin(struct path_marks *path, const struct model *model, record_ref ref,
                      struct error *error);
/* One short step. Returns whether there was anything to do. */
bool path_marks_advance(struct path_marks *path, const struct model *model);
void path_marks_clear(struct path_marks *path);

/* Whether that span's own work is on the path within `range`. */
bool path_marks_meet(const struct path_marks *path, uint64_t span, struct time_range range);

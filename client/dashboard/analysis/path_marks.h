/* The critical path of one run and its causes, as `report` finds them, kept up to date. */
#pragma once

#include "client/analysis/causes.h"
#include "client/dashboard/model/model.h"

struct path_mark {
    uint64_t span;
    struct time_range range; /* corrected */
};

typedef ARRAY_OF(struct path_mark) path_mark_list;

/* It borrows nothing, since the store may evict what it was found in. */
struct path_cause {
    int64_t critical;
    enum cause_evidence evidence;
    char *place, *sentence;
    record_ref span;          /* of its longest stretch */
    struct time_range within; /* that stretch, from the span's start */
};

/* All zeros is none. */
struct path_marks {
    uint64_t member; /* the id of a span of the run, or 0 for the run that `report` would take */

    const struct store *store; /* that it is looked for in; it must have every event */
    bool is_found;
    char *run_name; /* NULL if there are no spans */
    bool is_running;
    int64_t length, run_length;         /* the first leaves out what is beyond -S and -T */
    path_mark_list marks;               /* by span, and then by time */
    ARRAY_OF(struct path_cause) causes; /* the largest first */

    /* Private. */
    struct tree tree;
    uint32_t root;
    struct causes search;
    path_mark_list next_marks;
    record_ref seen; /* the end of the store when the last search began */
    int64_t due;
};

/* Forgets the path if it was asked of another span. `ref` may be NO_RECORD. */
void path_marks_choose(struct path_marks *path, const struct store *store, record_ref ref);
/* One short step. `clock` is monotonic. Returns whether there was anything to do. */
bool path_marks_advance(struct path_marks *path, const struct model *model,
                        const struct store *store, int64_t clock);
/* Keeps only `member`. */
void path_marks_clear(struct path_marks *path);

/* Whether that span's own work is on the path within `range`. */
bool path_marks_meet(const struct path_marks *path, uint64_t span, struct time_range range);

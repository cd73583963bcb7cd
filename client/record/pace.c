#include "client/record/pace.h"

enum {
    /* Without its text. A marker in a bundle takes less, which leaves room for a faster flood. */
    HISTORY_RECORD_SIZE = 112,
    UNPACKING_NS = 500 /* about what one event takes */
};

/* Shares of the agent's history: not yet fetched, and filled between two fetches. */
#define BEHIND 0.4
#define FLOODED 0.7

/* So that a steady flood does not change format with every batch. */
#define PACKED_STRETCH_MIN SECOND

/*
 * A log waits for its subscriber at an eighth of the history, so it alone never causes packing.
 * Neither does a backlog that hardly grows, as after a short burst or with --recent.
 */
bool pace_needs_packing(struct pace *pace, const struct fetched *fetched, int64_t now)
{
    const struct batch_summary *batch = fetched->summary;
    double each = HISTORY_RECORD_SIZE + (double)batch->text_bytes / max_i64(1, batch->records);
    double capacity = (double)fetched->memory / 2 / each; /* of the history, in such records */
    double waiting =
        (double)batch->records + (double)fetched->produced - batch->header.resume.index;
    double arrived = pace->has_begun ? (double)fetched->produced - (double)pace->produced : 0;
    bool is_behind = waiting > BEHIND * capacity && batch->records > 0;
    bool is_still_flooded =
        now < pace->packs_until && arrived * UNPACKING_NS > (double)(now - pace->time);

    if (is_still_flooded || (is_behind && (arrived > FLOODED * capacity ||
                                           (pace->was_behind && arrived >= pace->records / 2.0))))
        pace->packs_until = now + PACKED_STRETCH_MIN;
    *pace =
        (struct pace){true, is_behind, fetched->produced, batch->records, now, pace->packs_until};
    return now < pace->packs_until && batch->records > 0;
}

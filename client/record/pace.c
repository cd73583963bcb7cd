#include "client/record/pace.h"

enum {
    HISTORY_RECORD_SIZE = 112 /* without its text */
};

/* So that a steady flood does not change format with every batch. */
#define PACKED_STRETCH_MIN SECOND

/* The bytes of the agent's history that had not been fetched before this batch. */
static double bytes_waiting(const struct fetched *fetched)
{
    const struct batch_summary *batch = fetched->summary;
    double rest = (double)fetched->produced - (double)batch->header.resume.index;
    double each = HISTORY_RECORD_SIZE + (double)batch->text_bytes / max_i64(1, batch->records);

    return each * ((double)batch->records + (rest > 0 ? rest : 0));
}

/* A log waits for its subscriber at a quarter of the history, so it alone never causes packing. A
 * backlog that hardly grows, as after a short burst or with --recent, does not either. */
bool pace_needs_packing(struct pace *pace, const struct fetched *fetched, int64_t now)
{
    double history = (double)fetched->memory / 2, waiting = bytes_waiting(fetched);
    bool is_behind = waiting > history * 2 / 5;
    bool grows = wrapping_sub(fetched->produced, pace->produced) >= (int64_t)pace->records / 2;

    if (is_behind && ((pace->was_behind && grows) || waiting > history * 5 / 4))
        pace->packs_until = now + PACKED_STRETCH_MIN;
    pace->was_behind = is_behind;
    pace->produced = fetched->produced;
    pace->records = fetched->summary->records;
    return now < pace->packs_until && pace->records > 0;
}

/* The spans that have started and not ended, in the order of their starts. Call all of this with
 * the agent's lock held. */
#pragma once

#include "metrics/util/hash_table.h"
#include "pmda/counters/user_slot.h"
#include "pmda/history/record.h"

/* The trailer of a RECORD_START. */
struct span_origin {
    int64_t start; /* as the source gave it */
    uint64_t owner;
    uint32_t source; /* the tag of the sink that started it */
    uint32_t stamp;  /* enum stamp */
};

struct running_span {
    struct hash_link link;
    struct running_span *older, *newer;
    uint64_t serial; /* grows along the list; the trailer of the span's RECORD_END */
    bool in_history;
    uint32_t user_slot;
    struct hit_counter *hit;
    struct span_origin origin;
    struct event event;
    char bytes[];
};

struct running {
    struct running_span *oldest, *newest;
    size_t limit; /* in bytes */

    /* Private. */
    struct hash_table table;
    size_t used, used_by[USER_SLOT_COUNT];
    uint64_t seed, next_serial;
};

void running_init(struct running *running, size_t limit);
void running_free(struct running *running);

struct running_span *running_find(const struct running *running, uint32_t uid, uint64_t id);

/* No user may take more than half of what the others have left. */
bool running_has_room(const struct running *running, const struct event *event);

/* Copies the event, whose uid and id must be new. */
struct running_span *running_add(struct running *running, const struct event *event,
                                 const struct span_origin *origin);
void running_remove(struct running *running, struct running_span *span);

static inline size_t running_count(const struct running *running)
{
    return running->table.count;
}

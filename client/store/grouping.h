/* Chooses each event's lane: by host and process tree, or by the value of a field. */
#pragma once

#include "client/store/lane.h"

enum {
    LANES_MAX = 4096, /* then each host has one more, for all the rest */
    ORPHANS_MAX = 32,
    PARENT_CACHE_SIZE = 64,
};

/* A thread's lane, as long as the thread has that serial. */
struct seat {
    struct lane *lane;
    uint64_t serial;
    int32_t pid;
};

struct grouping {
    const struct store *store;
    char *field;
    struct table lanes;
    ARRAY_OF(struct seat) seats; /* by thread */
    struct buffer path, value;   /* scratch */

    /* Later events have shown that a new layout would group the earlier ones better. */
    bool is_stale;
    /* The last parents that were not there when their children were seated. */
    struct {
        uint64_t id;
        uint32_t host;
    } orphans[ORPHANS_MAX];
    size_t orphan_count;
    record_ref orphans_checked;
    struct {
        uint64_t id;
        record_ref ref;
    } parents[PARENT_CACHE_SIZE];
};

/* `field` is an event's own field or a built-in word of filters; NULL is the process tree. */
void grouping_init(struct grouping *grouping, const struct store *store, const char *field);
void grouping_clear(struct grouping *grouping);

/* `*is_state`: it tells what its thread was doing, and belongs in the lane's row of states. */
struct lane *grouping_lane_for(struct grouping *grouping, record_ref ref, bool *is_state);
/* NULL if there is none. */
struct lane *grouping_find(const struct grouping *grouping, uint32_t host, const char *path);

/* Looks for parents that have come since, and returns `is_stale`. */
bool grouping_check(struct grouping *grouping);

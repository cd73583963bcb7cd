/* Chooses each event's lane: by host and process tree, or by the values of fields. */
#pragma once

#include "client/dashboard/model/lane.h"
#include "client/trace/search.h"
#include "metrics/event/attribute.h"

enum {
    LANES_MAX = 4096, /* then each host has one more, for all the rest */
    GROUP_FIELDS_MAX = 8,
    ORPHANS_MAX = 32,
    PARENT_CACHE_SIZE = 64,
};

/* A thread's lane, as long as the thread has that serial. */
struct thread_lanes {
    struct lane *lane; /* NULL until something needs it */
    struct lane
        *shell_lane; /* likewise: for its shell spans and programs, which go above if inline */
    uint64_t serial;
    int32_t pid;
    uint32_t inline_child; /* the last program that was put inline below it, plus 1 */
    bool is_beside;        /* a program that is not inline, because a sibling is */
};

struct grouping {
    const struct store *store;
    char *field;
    struct attribute attributes[GROUP_FIELDS_MAX]; /* that `field` names */
    size_t attribute_count;
    bool is_flow;
    struct table lanes;
    ARRAY_OF(struct thread_lanes) by_thread;
    struct buffer path, value, scratch;

    /* Later events have shown that a new layout would group the earlier ones better. */
    bool is_stale;
    /* The last parents that were not there when their children were given lanes. */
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
    struct store_finder finder;
};

/* In the place of a field: the control flow, which is one line of states for each thread. */
#define GROUP_BY_FLOW "@flow"

/* What an event that lacks a field has for its value. */
#define NO_VALUE TEXT("(none)")

/* An attribute's value as a label shows it. It points into `value`, unless it is NO_VALUE. */
struct text record_value(const struct store *store, record_ref ref, struct attribute attribute,
                         struct buffer *value, struct buffer *scratch);

/* Reads names as a filter has them, with commas between. They are borrowed. Returns how many there
 * are, or 0 if the list is malformed or too long. */
size_t attributes_named(const char *list, struct attribute attributes[static GROUP_FIELDS_MAX]);

/* `field` is a list for attributes_named(), the outermost first; NULL is the process tree. */
void grouping_init(struct grouping *grouping, const struct store *store, const char *field);
void grouping_clear(struct grouping *grouping);

/* `*row` is the row of points, of waits or of a state, or 0 for any row of spans. NULL: it is not
 * shown. */
struct lane *grouping_lane_for(struct grouping *grouping, record_ref ref, int *row);
/* Stacks have a lane only where lanes are grouped by a field. */
static inline bool grouping_shows(const struct grouping *grouping, enum event_type type,
                                  bool is_state)
{
    return !is_state || type == EVENT_SPAN || (grouping->field && !grouping->is_flow);
}

/* The lane that has the waits of a thread, if it has any; or NULL. */
const struct lane *grouping_wait_lane(const struct grouping *grouping, uint32_t thread);
/* NULL if there is none. */
struct lane *grouping_find(const struct grouping *grouping, uint32_t host, const char *path);

/* Looks for parents that have come since, and returns `is_stale`. */
bool grouping_check(struct grouping *grouping);

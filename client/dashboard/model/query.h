/* Finds events in a layout by time: for stepping, searching and listing. */
#pragma once

#include "client/dashboard/model/layout.h"

/* An event and where it is drawn. It is good until the layout changes. */
struct spot {
    struct entry entry;
    const struct lane *lane;
    int row;
};

/* Text to look for in names and fields. Case counts only if it has a capital letter. */
struct pattern {
    struct buffer text;
    bool ignores_case;
    struct buffer scratch;
};

void pattern_set(struct pattern *pattern, const char *text);
void pattern_clear(struct pattern *pattern);
bool search_matches(struct pattern *pattern, const struct store *store, record_ref ref);

/* Events are ordered by their start, and then as they came. */
struct query {
    int64_t time;    /* where to start: events at that time count, unless... */
    record_ref past; /* ...this one is given, and they are not beyond it */
    bool backwards;
    const struct lane *lane; /* with `row`: look nowhere else */
    int row;
    bool only_failures;
    struct pattern *pattern;
    int64_t *timeout; /* counts down the events tested; below 0, the query has given up. Or NULL */
};

/* Whether an event comes before `other` in the direction of the query. */
bool query_is_nearer(const struct query *query, int64_t start, record_ref ref,
                     const struct entry *other);
/* Whether the event lies in that direction at all. */
bool query_reaches(const struct query *query, const struct entry *entry);

/* Fills in up to `limit` spots, the nearest first, and returns their number. */
size_t query_run(const struct layout *layout, const struct query *query, struct spot *spots,
                 size_t limit);

/* False if the layout does not show the record. */
bool query_locate(const struct layout *layout, record_ref ref, struct spot *spot);

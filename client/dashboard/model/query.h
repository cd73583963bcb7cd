/* Finds events in a layout by time: for stepping, searching and listing. */
#pragma once

#include "client/dashboard/model/layout.h"
#include "client/trace/search.h"

/* An event and where it is drawn. It is good until the layout changes. */
struct event_place {
    struct row_entry entry;
    const struct lane *lane;
    int row;
};

/* Text to look for in names and in the values of fields; or, if it has an equals sign, in
 * KEY=VALUE. Case counts only if it has a capital letter. */
struct search_pattern {
    struct buffer text;
    bool ignores_case, may_be_number, has_key;
    size_t key_length;
    struct attribute attribute; /* that the key names */
    struct buffer scratch, members;
};

void pattern_set(struct search_pattern *pattern, const char *text);
void pattern_clear(struct search_pattern *pattern);
bool search_matches(struct search_pattern *pattern, const struct store *store, record_ref ref);
bool search_matches_event(struct search_pattern *pattern, const struct event *event,
                          struct text host);

/* As record_filter_passes(), for an event that is in no store. */
bool event_filter_passes(const struct record_filter *filter, const struct event *event,
                         struct text host);

/* Events are ordered by their start, and then as they came. */
struct event_query {
    int64_t time;    /* where to start: events at that time count, unless... */
    record_ref past; /* ...this one is given, and they are not beyond it */
    bool backwards;
    const struct lane *lane; /* with `row`: look nowhere else */
    int row;
    bool only_failures;
    struct search_pattern *pattern;
    int64_t *timeout; /* counts down the events tested; below 0, the query has given up. Or NULL */
};

/* Fills in up to `limit` places, the nearest first, and returns their number. */
size_t query_run(const struct lane_layout *layout, const struct event_query *query,
                 struct event_place *places, size_t limit);

/* False if the layout does not show the record. */
bool query_locate(const struct lane_layout *layout, record_ref ref, struct event_place *place);

/* Counts the events that match a search, and finds the one that a query gave up on. */
struct match_count {
    struct store_scan scan;
    uint64_t matches;
    struct row_entry until; /* `rank` counts the matches up to this one */
    uint64_t rank;
    uint64_t finished_matches, finished_rank; /* private */
    struct event_query query;
    /* The query's answer, and where it goes round to if it has none. Each may have no ref. */
    struct row_entry nearest, outermost;
};

/* Reads about a chunk, and goes on as the store grows. Returns whether there is more to do. */
bool match_count_advance(struct match_count *count, const struct lane_layout *layout,
                         const struct record_filter *filter, struct search_pattern *pattern);

/* A table's rows in groups that are equal in some columns, each group in order of time if asked. */
#pragma once

#include "client/query/table.h"
#include "metrics/util/table.h"
#include "metrics/util/time_range.h"

enum {
    INDEX_COLUMNS_MAX = 8
};

/* Set all of it: keys are compared as bytes. */
struct index_key {
    uint8_t count;
    uint8_t columns[INDEX_COLUMNS_MAX]; /* places in the table; text and integers only */
    bool descends[INDEX_COLUMNS_MAX];
    bool is_sorted; /* the groups are in the order of their values */
    bool is_timed;  /* each group's rows are in order of time */
};

struct row_list {
    const uint32_t *first, *end;
};

struct row_index;

/* The table must not change while the index lasts. */
struct row_index *row_index_new(struct query_table *table, const struct index_key *key);
void row_index_free(struct row_index *index);

uint32_t row_index_group_count(const struct row_index *index);
/* The group that has these values, one for each column of the key; or TABLE_NONE. */
uint32_t row_index_find(struct row_index *index, const struct field *values);
/* The rows of a group. If the key is timed, only those whose time is in `range`. */
struct row_list row_index_rows(struct row_index *index, uint32_t group, struct time_range range);

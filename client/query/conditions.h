/* A statement's comparisons of columns with constants. Rows that fail them are never stored. */
#pragma once

#include "metrics/event/fields.h"
#include "metrics/util/array.h"

enum {
    ALLOWS_LESS = 1,
    ALLOWS_EQUAL = 2,
    ALLOWS_GREATER = 4
};

struct row_condition {
    int column_id;
    unsigned allows;
    struct field constant; /* an integer or a string, as the column's values are */
};

/* What one mention of a table wants: the rows that meet all of these. */
typedef ARRAY_OF(struct row_condition) condition_list;

/* What any mention of a table wants. All zeros wants no row. */
struct row_demand {
    bool wants_all;
    ARRAY_OF(condition_list) mentions;
};

/* Copies the conditions and their text. */
void row_demand_add(struct row_demand *demand, const condition_list *conditions);
void row_demand_clear(struct row_demand *demand);

static inline bool row_demand_is_any(const struct row_demand *demand)
{
    return demand->wants_all || demand->mentions.count > 0;
}

/* Reads a column of a row that is not stored yet. False for NULL. */
typedef bool candidate_reader(void *candidate, int column_id, struct field *value);

bool row_demand_wants(const struct row_demand *demand, candidate_reader *read, void *candidate);

/* SQLite's order of strings: byte by byte. */
static inline int bytes_order(struct text a, struct text b)
{
    size_t common = min_size(a.length, b.length);

    return (common ? memcmp(a.data, b.data, common) : 0) ?: ORDER(a.length, b.length);
}

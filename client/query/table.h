/* A table of a query: its columns, and how to read its rows. SQLite is not needed to define one. */
#pragma once

#include "client/query/conditions.h"
#include "metrics/util/format.h"

enum {
    COLUMN_IDS_MAX = 32
};

#define TABLE_ROWS_MAX 4000000000U /* a row's number has 32 bits */

enum column_type {
    COLUMN_TEXT,
    COLUMN_INTEGER,
    COLUMN_JSON,
    COLUMN_ANY
};

/* What share of the rows have any one value of a column, for choosing the order of a join. */
enum column_spread {
    SPREAD_FEW,  /* a handful of values, as of hosts */
    SPREAD_SOME, /* names */
    SPREAD_MANY, /* ids and times */
};

struct query_column {
    const char *name;
    enum column_type type;
    enum column_spread spread;
    int id;           /* for the table's own use; below COLUMN_IDS_MAX */
    bool is_of_class; /* see row_class(); its text lasts as long as the table */
    bool is_derived;  /* from other rows, so no condition on it can keep a row from being stored */
};

/* The arguments after the id set the other members by name. */
#define COLUMN(name_, type_, spread_, ...) \
    { \
        .name = (name_), .type = COLUMN_##type_, .spread = SPREAD_##spread_, .id = __VA_ARGS__ \
    }

struct query_table {
    const char *name;
    const struct query_column *columns;
    size_t column_count;
    /* False for NULL. The value may point into `scratch`, which is overwritten. */
    bool (*read)(struct query_table *table, uint32_t row, int column_id, struct field *value,
                 struct buffer *scratch);
    /* Rows of one class are equal in the columns that are of the class, so grouping by those need
     * read only one. It may be NULL if there are no such columns. */
    uint64_t (*row_class)(const struct query_table *table, uint32_t row);
    /* Or NULL. Each of `rows` is then the first of a block of this many, all of one class. */
    uint32_t (*block_length)(const struct query_table *table, uint32_t row);

    /* What the statement needs, known once it is prepared and before any row is added. */
    uint64_t used_columns; /* a bit for each */
    struct row_demand demand;
    bool is_searched_by_row; /* an index may need a column that is not of the class */

    ARRAY_OF(uint32_t) rows;
    struct narrow_rows *narrow; /* or NULL */
};

#define QUERY_TABLE(name_, columns_, read_, row_class_) \
    { \
        .name = (name_), .columns = (columns_), .column_count = COUNT_OF(columns_), \
        .read = (read_), .row_class = (row_class_) \
    }

static inline bool give_integer(struct field *value, int64_t integer)
{
    *value = (struct field){.type = FIELD_INT, .integer = integer};
    return true;
}

/* For `return give_string(...)` in a table's read(). NULL stays NULL. */
static inline bool give_string(struct field *value, const char *string)
{
    *value = (struct field){.type = FIELD_STRING, .string = text_of(string ?: "")};
    return string != NULL;
}

static inline bool give_time(struct field *value, int64_t time, struct time_cache *cache,
                             struct buffer *scratch)
{
    scratch->length = 0;
    buffer_add_time(scratch, cache, time);
    return give_string(value, buffer_string(scratch));
}

/* Every table has one, which is never NULL. */
static inline int table_time_column(const struct query_table *table)
{
    int place = 0;

    while (strcmp(table->columns[place].name, "time_ns") != 0)
        place++;
    return place;
}

static inline bool table_uses(const struct query_table *table, int column_id)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].id == column_id)
            return table->used_columns >> i & 1;
    return false;
}

static inline void query_table_clear(struct query_table *table)
{
    row_demand_clear(&table->demand);
    free(table->rows.items);
}

#include "client/query/index.h"

#include "client/base/bisect.h"

#include <endian.h>

enum {
    RECENT_CLASS_BITS = 12
};

struct row_index {
    struct query_table *table;
    struct index_key key;
    struct table groups; /* by their encoded values */
    uint32_t *places;    /* of each group of `groups`, among all */
    uint32_t *starts;    /* of each place's rows, and then their end */
    uint32_t *rows;
    int64_t *times; /* beside `rows`, in the groups that have been put in order */
    bool *is_in_order;
    struct buffer encoded, scratch;
};

struct timed_row {
    int64_t time;
    uint32_t row;
};

/* As bytes that sort as SQLite sorts the values. `value` is NULL for NULL. */
static void encode(struct buffer *encoded, const struct field *value, bool descends)
{
    size_t start = encoded->length;

    buffer_add_char(encoded, value != NULL);
    if (value && value->type == FIELD_INT) {
        uint64_t word = htobe64((uint64_t)value->integer ^ UINT64_C(1) << 63);
        buffer_add(encoded, &word, sizeof word);
    } else if (value) {
        buffer_add_text(encoded, value->string); /* which is printable, and so has no NUL */
        buffer_add_char(encoded, 0);
    }
    for (size_t i = start; descends && i < encoded->length; i++)
        encoded->data[i] = (char)~encoded->data[i];
}

static uint32_t add_group(struct row_index *index, uint32_t row)
{
    struct query_table *table = index->table;
    struct field value;

    index->encoded.length = 0;
    for (size_t i = 0; i < index->key.count; i++) {
        int id = table->columns[index->key.columns[i]].id;
        bool has_value = table->read(table, row, id, &value, &index->scratch);
        encode(&index->encoded, has_value ? &value : NULL, index->key.descends[i]);
    }
    return table_add(&index->groups, buffer_text(&index->encoded), NULL);
}

/* Returns the group of each row, for the caller to free. */
static uint32_t *find_groups(struct row_index *index)
{
    const struct query_table *table = index->table;
    uint32_t *groups = must_calloc(table->rows.count + 1, sizeof *groups);
    struct {
        uint64_t class;
        uint32_t group_and_one;
    } recent[1 << RECENT_CLASS_BITS] = {0};
    bool goes_by_class = table->row_class;

    for (size_t i = 0; i < index->key.count; i++)
        goes_by_class &= table->columns[index->key.columns[i]].is_of_class;
    for (size_t i = 0; i < table->rows.count; i++) {
        uint32_t row = table->rows.items[i];
        uint64_t class = goes_by_class ? table->row_class(table, row) : i;
        size_t slot = class * UINT64_C(0x9e3779b97f4a7c15) >> (64 - RECENT_CLASS_BITS);
        if (!recent[slot].group_and_one || recent[slot].class != class) {
            recent[slot].class = class;
            recent[slot].group_and_one = add_group(index, row) + 1;
        }
        groups[i] = recent[slot].group_and_one - 1;
    }
    return groups;
}

static int by_values(const void *left, const void *right, void *groups)
{
    return bytes_order(table_key(groups, *(const uint32_t *)left),
                       table_key(groups, *(const uint32_t *)right));
}

static void place_groups(struct row_index *index)
{
    uint32_t count = row_index_group_count(index), *order = must_calloc(count + 1, sizeof *order);

    index->places = must_calloc(count + 1, sizeof *index->places);
    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    if (index->key.is_sorted)
        qsort_r(order, count, sizeof *order, by_values, &index->groups);
    for (uint32_t i = 0; i < count; i++)
        index->places[order[i]] = i;
    free(order);
}

struct row_index *row_index_new(struct query_table *table, const struct index_key *key)
{
    struct row_index *index = must_calloc(1, sizeof *index);
    size_t row_count = table->rows.count;

    index->table = table;
    index->key = *key;
    uint32_t *groups = find_groups(index), count = row_index_group_count(index);
    place_groups(index);

    /* A counting sort, which leaves each place's start where the next one's was counted. */
    index->starts = must_calloc(count + 2, sizeof *index->starts);
    index->rows = must_calloc(row_count + 1, sizeof *index->rows);
    for (size_t i = 0; i < row_count; i++)
        index->starts[index->places[groups[i]] + 2]++;
    for (uint32_t i = 2; i < count + 2; i++)
        index->starts[i] += index->starts[i - 1];
    for (size_t i = 0; i < row_count; i++)
        index->rows[index->starts[index->places[groups[i]] + 1]++] = table->rows.items[i];
    free(groups);
    if (key->is_timed) {
        index->times = must_calloc(row_count + 1, sizeof *index->times);
        index->is_in_order = must_calloc(count + 1, sizeof *index->is_in_order);
    }
    return index;
}

void row_index_free(struct row_index *index)
{
    table_clear(&index->groups);
    free(index->places);
    free(index->starts);
    free(index->rows);
    free(index->times);
    free(index->is_in_order);
    buffer_free(&index->encoded);
    buffer_free(&index->scratch);
    free(index);
}

uint32_t row_index_group_count(const struct row_index *index)
{
    return index->groups.count;
}

uint32_t row_index_find(struct row_index *index, const struct field *values)
{
    index->encoded.length = 0;
    for (size_t i = 0; i < index->key.count; i++)
        encode(&index->encoded, &values[i], index->key.descends[i]);

    uint32_t group = table_find(&index->groups, buffer_text(&index->encoded));
    return group == TABLE_NONE ? TABLE_NONE : index->places[group];
}

static int by_time(const void *left, const void *right)
{
    const struct timed_row *a = left, *b = right;

    return ORDER(a->time, b->time);
}

static void put_in_order(struct row_index *index, uint32_t start, size_t count)
{
    struct query_table *table = index->table;
    struct timed_row *timed = must_calloc(count, sizeof *timed);
    int id = table->columns[table_time_column(table)].id;
    struct field time;

    for (size_t i = 0; i < count; i++) {
        table->read(table, index->rows[start + i], id, &time, &index->scratch);
        timed[i] = (struct timed_row){time.integer, index->rows[start + i]};
    }
    array_sort(timed, count, sizeof *timed, by_time);
    for (size_t i = 0; i < count; i++) {
        index->times[start + i] = timed[i].time;
        index->rows[start + i] = timed[i].row;
    }
    free(timed);
}

struct row_list row_index_rows(struct row_index *index, uint32_t group, struct time_range range)
{
    uint32_t start = index->starts[group], count = index->starts[group + 1] - start;
    const uint32_t *rows = index->rows + start;

    if (!index->key.is_timed)
        return (struct row_list){rows, rows + count};
    if (!index->is_in_order[group])
        put_in_order(index, start, count);
    index->is_in_order[group] = true;

    const int64_t *times = index->times + start;
    size_t first = COUNT_LEADING(count, i, times[i] < range.start);
    size_t length = COUNT_LEADING(count - first, i, times[first + i] <= range.end);
    return (struct row_list){rows + first, rows + first + length};
}

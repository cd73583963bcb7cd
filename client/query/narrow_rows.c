#include "client/query/narrow_rows.h"

#include "metrics/util/table.h"

#define NULL_INTEGER INT64_MIN

enum {
    BLOCK_ROWS = 32,     /* few, since every span may have a name of its own */
    INTEGERS_A_LINE = 8, /* of the processor's cache */
};

struct narrow_class {
    uint32_t kind, last_block;
    struct text texts[]; /* of the class's columns; `data` is NULL for NULL */
};

struct narrow_block {
    const struct narrow_class *class;
    uint32_t count;
    uint32_t next; /* of its class, or 0 */
};

/* A row is BLOCK_ROWS times its block's number, plus its place there. */
struct narrow_rows {
    struct table names; /* the class that each had last */
    struct table classes, texts;
    ARRAY_OF(struct narrow_block) blocks;
    ARRAY_OF(int64_t) integers; /* row by row */
    ARRAY_OF(int) text_ids;
    ARRAY_OF(int) integer_ids;
    struct narrow_place {
        bool is_text;
        uint8_t index;
    } places[COLUMN_IDS_MAX];
};

static bool is_used(const struct query_table *table, size_t place)
{
    return table->used_columns >> place & 1;
}

bool narrow_rows_suffice(const struct query_table *table)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (is_used(table, i) && !table->columns[i].is_of_class &&
            table->columns[i].type != COLUMN_INTEGER)
            return false;
    return !table->is_searched_by_row;
}

static bool read_narrow(struct query_table *table, uint32_t row, int id, struct field *value,
                        struct buffer *scratch)
{
    const struct narrow_rows *rows = table->narrow;
    struct narrow_place place = rows->places[id];

    (void)scratch;
    if (place.is_text) {
        value->type = FIELD_STRING;
        value->string = rows->blocks.items[row / BLOCK_ROWS].class->texts[place.index];
        return value->string.data != NULL;
    }
    value->type = FIELD_INT;
    value->integer = rows->integers.items[row * rows->integer_ids.count + place.index];
    return value->integer != NULL_INTEGER;
}

static uint64_t class_of_block(const struct query_table *table, uint32_t row)
{
    return (uintptr_t)table->narrow->blocks.items[row / BLOCK_ROWS].class;
}

static uint32_t length_of_block(const struct query_table *table, uint32_t row)
{
    const struct narrow_rows *rows = table->narrow;
    const struct narrow_block *block = &rows->blocks.items[row / BLOCK_ROWS];
    size_t size = BLOCK_ROWS * rows->integer_ids.count;

    /* A scan of the class will want the next block soon. */
    __builtin_prefetch(&rows->blocks.items[block->next]);
    for (size_t i = 0; i < size; i += INTEGERS_A_LINE)
        __builtin_prefetch(&rows->integers.items[block->next * size + i]);
    return block->count;
}

void narrow_rows_begin(struct query_table *table)
{
    struct narrow_rows *rows = table->narrow = must_calloc(1, sizeof *rows);

    for (size_t i = 0; i < table->column_count; i++) {
        int id = table->columns[i].id;
        if (is_used(table, i) && table->columns[i].is_of_class) {
            rows->places[id] = (struct narrow_place){true, rows->text_ids.count};
            *ARRAY_PUSH(rows->text_ids) = id;
        } else if (is_used(table, i)) {
            rows->places[id] = (struct narrow_place){false, rows->integer_ids.count};
            *ARRAY_PUSH(rows->integer_ids) = id;
        }
    }
    rows->names.value_size = sizeof(struct narrow_class *);
    rows->classes.value_size =
        sizeof(struct narrow_class) + rows->text_ids.count * sizeof(struct text);
    table->read = read_narrow;
    table->row_class = class_of_block;
    table->block_length = length_of_block;
}

static void add_block(struct query_table *table, struct narrow_class *class)
{
    struct narrow_rows *rows = table->narrow;

    class->last_block = rows->blocks.count;
    *ARRAY_PUSH(rows->blocks) = (struct narrow_block){.class = class};
    *ARRAY_PUSH(table->rows) = class->last_block * BLOCK_ROWS;
    rows->integers.count += BLOCK_ROWS * rows->integer_ids.count;
    rows->integers.items = array_reserve(rows->integers.items, rows->integers.count,
                                         &rows->integers.capacity, sizeof(int64_t));
}

static struct narrow_class *find_class(struct query_table *table, uint32_t name, uint32_t kind,
                                       candidate_reader *read, void *candidate)
{
    struct narrow_rows *rows = table->narrow;
    const uint32_t key[] = {name, kind};
    struct field value;
    bool is_new;
    struct narrow_class *class =
        table_value(&rows->classes, table_add(&rows->classes, KEY_OF(key), &is_new));

    if (!is_new)
        return class;
    class->kind = kind;
    for (size_t i = 0; i < rows->text_ids.count; i++)
        if (read(candidate, rows->text_ids.items[i], &value))
            class->texts[i] = table_key(&rows->texts, table_add(&rows->texts, value.string, NULL));
    add_block(table, class);
    return class;
}

bool narrow_rows_add(struct query_table *table, struct text name, uint32_t kind,
                     candidate_reader *read, void *candidate)
{
    struct narrow_rows *rows = table->narrow;
    uint32_t number = table_add(&rows->names, name, NULL);
    struct narrow_class **last = table_value(&rows->names, number), *class = *last;
    struct field value;

    if (!class || class->kind != kind)
        class = *last = find_class(table, number, kind, read, candidate);
    if (rows->blocks.items[class->last_block].count == BLOCK_ROWS) {
        rows->blocks.items[class->last_block].next = rows->blocks.count;
        add_block(table, class);
    }

    size_t row = class->last_block * BLOCK_ROWS + rows->blocks.items[class->last_block].count++;
    int64_t *integers = &rows->integers.items[row * rows->integer_ids.count];
    for (size_t i = 0; i < rows->integer_ids.count; i++)
        integers[i] =
            read(candidate, rows->integer_ids.items[i], &value) ? value.integer : NULL_INTEGER;
    return row < TABLE_ROWS_MAX;
}

void narrow_rows_free(struct query_table *table)
{
    struct narrow_rows *rows = table->narrow;

    if (!rows)
        return;
    table_clear(&rows->names);
    table_clear(&rows->classes);
    table_clear(&rows->texts);
    free(rows->blocks.items);
    free(rows->integers.items);
    free(rows->text_ids.items);
    free(rows->integer_ids.items);
    free(rows);
}

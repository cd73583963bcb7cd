#include "client/export/slog2/rows.h"

#include "client/export/slog2/encoding.h"
#include "metrics/event/attribute.h"

enum {
    NO_VALUE = -1,
    HEADING_SIZE = 60
};

struct slog2_column {
    struct text name;
    ARRAY_OF(int32_t) values; /* by row: the first that an event there had */
    struct table words;       /* the values that are no integers, which these number */
    bool has_integers, is_used;
};

/* Without a grouping, each of these is offered if some row has its first column. */
static const char usual_columns[] = "lockspace,resource,host,rank,pid,tid";
static const struct {
    const char *title;
    size_t count, columns[3];
} usual_maps[] = {{"Locks", 3, {0, 1, 2}}, {"MPI ranks", 1, {3}}, {"Threads", 3, {2, 4, 5}}};

static void make_columns(struct slog2_rows *rows)
{
    for (const char *name = rows->group ?: usual_columns; *name;) {
        size_t length = strcspn(name, ",");
        *ARRAY_PUSH(rows->columns) = (struct slog2_column){.name = {name, length}};
        name += length + (name[length] == ',');
    }
}

/* Words count down from -2, so that none is taken for an integer of the same column. */
static int32_t value_in(struct slog2_column *column, struct text host, const struct event *event,
                        struct buffer *scratch)
{
    struct buffer word = {0};
    struct field value;

    if (!attribute_read(attribute_named(column->name), event, host, &value, scratch))
        return NO_VALUE;
    column->is_used = true;
    if (value.type == FIELD_INT && value.integer >= 0 && value.integer <= INT32_MAX) {
        column->has_integers = true;
        return (int32_t)value.integer;
    }
    buffer_add_value(&word, &value);
    uint32_t number = table_add(&column->words, buffer_text(&word), NULL);
    buffer_free(&word);
    return NO_VALUE - 1 - (int32_t)number;
}

int32_t slog2_rows_place(struct slog2_rows *rows, size_t host, struct text host_name,
                         const struct event *event)
{
    if (rows->columns.count == 0)
        make_columns(rows);
    rows->key.length = 0;
    for (size_t i = 0; rows->group && i < rows->columns.count; i++) {
        int32_t value = value_in(&rows->columns.items[i], host_name, event, &rows->scratch);
        buffer_add(&rows->key, &value, sizeof value);
    }
    uint32_t row =
        rows->group ? export_tracks_place_in(&rows->tracks, buffer_text(&rows->key), event).number
                    : export_tracks_place(&rows->tracks, host, event).number;
    for (size_t i = 0; i < rows->columns.count; i++) {
        struct slog2_column *column = &rows->columns.items[i];
        if (row == column->values.count)
            *ARRAY_PUSH(column->values) = NO_VALUE;
        if (column->values.items[row] == NO_VALUE)
            column->values.items[row] = value_in(column, host_name, event, &rows->scratch);
    }
    return (int32_t)row;
}

void slog2_rows_check(const struct slog2_rows *rows, struct error *warning)
{
    for (size_t i = 0; rows->group && i < rows->columns.count; i++) {
        struct text name = rows->columns.items[i].name;
        if (!rows->columns.items[i].is_used)
            error_set(warning, "%s%s \"%.*s\"", warning->message,
                      *warning->message ? " or" : "--group: no event has the field",
                      TEXT_ARGS(name));
    }
}

/* A column of words alone counts them from 0. */
static int32_t shown_value(const struct slog2_column *column, int32_t value)
{
    return value >= NO_VALUE || column->has_integers ? value : NO_VALUE - 1 - value;
}

static void add_heading(struct buffer *out, const struct slog2_column *column)
{
    struct buffer heading = {0};
    uint32_t i = 0;

    buffer_add_printable(&heading, column->name);
    for (; i < column->words.count && heading.length < HEADING_SIZE; i++) {
        buffer_format(&heading, " %d=", shown_value(column, NO_VALUE - 1 - (int32_t)i));
        buffer_add_printable(&heading, text_cut(table_key(&column->words, i), HEADING_SIZE));
    }
    if (i < column->words.count)
        buffer_add_text(&heading, TEXT(" ..."));
    slog2_add_string(out, buffer_text(&heading));
    buffer_free(&heading);
}

/* Of the columns that `chosen` lists, or of all. The row's own number keeps paths apart. */
static void add_map(const struct slog2_rows *rows, struct buffer *out, const char *title,
                    const char *subtitle, const size_t *chosen, size_t count)
{
    char *full_title = must_format("%s, %s", title, subtitle);

    slog2_add_string(out, text_of(full_title));
    free(full_title);
    slog2_add_integer(out, 4, (int64_t)count + 1);
    for (size_t i = 0; i < count; i++)
        add_heading(out, &rows->columns.items[chosen ? chosen[i] : i]);
    slog2_add_string(out, TEXT("row"));
    slog2_add_integer(out, 4, rows->tracks.count);
    for (uint32_t row = 0; row < rows->tracks.count; row++) {
        slog2_add_integer(out, 4, row);
        for (size_t i = 0; i < count; i++) {
            const struct slog2_column *column = &rows->columns.items[chosen ? chosen[i] : i];
            slog2_add_integer(out, 4, shown_value(column, column->values.items[row]));
        }
        slog2_add_integer(out, 4, row);
    }
    slog2_add_integer(out, 2, 0); /* methods */
}

static bool is_uniform(const struct slog2_column *column)
{
    for (size_t row = 1; row < column->values.count; row++)
        if (column->values.items[row] != column->values.items[0])
            return false;
    return true;
}

void slog2_rows_finish(struct slog2_rows *rows, struct buffer *out, const char *subtitle)
{
    struct buffer maps = {0};
    int64_t count = 0;

    for (size_t i = 0; !rows->group && rows->columns.count && i < COUNT_OF(usual_maps); i++) {
        const size_t *columns = usual_maps[i].columns, *end = columns + usual_maps[i].count;
        if (!rows->columns.items[*columns].is_used)
            continue;
        /* Jumpshot opens with the first column alone, which would be one row for everything. */
        while (columns + 1 < end && is_uniform(&rows->columns.items[*columns]))
            columns++;
        add_map(rows, &maps, usual_maps[i].title, subtitle, columns, end - columns);
        count++;
    }
    if (count == 0)
        add_map(rows, &maps, "Groups", subtitle, NULL, rows->columns.count);
    slog2_add_integer(out, 4, count ?: 1);
    buffer_add_text(out, buffer_text(&maps));
    buffer_free(&maps);

    for (size_t i = 0; i < rows->columns.count; i++) {
        free(rows->columns.items[i].values.items);
        table_clear(&rows->columns.items[i].words);
    }
    free(rows->columns.items);
    free(rows->group);
    export_tracks_free(&rows->tracks);
    buffer_free(&rows->key);
    buffer_free(&rows->scratch);
}

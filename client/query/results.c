#include "client/query/results.h"

#include "client/query/virtual_table.h"
#include "metrics/event/json.h"

#include <math.h>
#include <unistd.h>
#include <wchar.h>

enum {
    OUTPUT_SIZE = 64 * 1024,
    MEASURED_ROWS = 10000, /* a table's columns fit this many; later rows are not held back */
    PADDED_WIDTH_MAX = 120,
    COLUMN_GAP = 2,
};

struct table_cell {
    size_t end; /* in `held_text` */
    int width;
};

struct result_column {
    int width;
    bool has_text, is_json;
};

struct result_printer {
    sqlite3_stmt *statement;
    FILE *file;
    bool is_terminal; /* where CSV must not keep control characters either */
    int column_count;
    struct result_column *columns;
    ARRAY_OF(struct table_cell) held;
    struct buffer held_text, out, scratch;
};

static struct text text_at(sqlite3_stmt *statement, int column)
{
    const char *data = (const char *)sqlite3_column_text(statement, column);

    return (struct text){data ?: "", sqlite3_column_bytes(statement, column)};
}

static struct text name_at(sqlite3_stmt *statement, int column)
{
    return text_of(sqlite3_column_name(statement, column) ?: "");
}

/* A blob becomes hexadecimal text, in `scratch`. False for NULL. */
static bool read_cell(struct result_printer *printer, int column, struct field *value)
{
    sqlite3_stmt *statement = printer->statement;
    int type = sqlite3_column_type(statement, column);

    if (type == SQLITE_INTEGER)
        return give_integer(value, sqlite3_column_int64(statement, column));
    if (type == SQLITE_FLOAT) {
        *value =
            (struct field){.type = FIELD_DOUBLE, .real = sqlite3_column_double(statement, column)};
        return isfinite(value->real) || give_string(value, value->real > 0 ? "inf" : "-inf");
    }
    *value = (struct field){.type = FIELD_STRING, .string = text_at(statement, column)};
    if (type == SQLITE_BLOB) {
        printer->scratch.length = 0;
        buffer_add_hex(&printer->scratch, value->string.data, value->string.length);
        value->string = buffer_text(&printer->scratch);
    }
    return type != SQLITE_NULL;
}

static void add_json_row(struct result_printer *printer)
{
    struct buffer *out = &printer->out, members = {0};
    struct field value;

    buffer_add_char(out, '{');
    for (int i = 0; i < printer->column_count; i++) {
        json_add_string(json_key(out, NULL), name_at(printer->statement, i));
        buffer_add_char(out, ':');
        members.length = 0;
        /* A UNION may put anything under a column of JSON. */
        if (!read_cell(printer, i, &value))
            buffer_add_text(out, TEXT("null"));
        else if (printer->columns[i].is_json && value.type == FIELD_STRING &&
                 json_to_fields(value.string, &members))
            json_add_fields(out, buffer_text(&members));
        else
            json_add_value(out, &value);
    }
    buffer_add_text(out, TEXT("}\n"));
    buffer_free(&members);
}

/* Spreadsheets pass over white space at the start of a cell. */
static bool looks_like_formula(struct text text)
{
    size_t at = 0;

    while (at < text.length && (uint8_t)text.data[at] <= ' ')
        at++;
    return (at > 0 && text.data[0] != ' ') || (at < text.length && strchr("=+-@", text.data[at]));
}

static void add_csv_text(struct result_printer *printer, struct text text)
{
    struct buffer *out = &printer->out, *clean = &printer->held_text;

    clean->length = 0;
    if (looks_like_formula(text))
        buffer_add_char(clean, '\'');
    (printer->is_terminal ? buffer_add_printable : buffer_add_utf8)(clean, text);

    /* Some spreadsheets split at semicolons and tabs too. Quotes also tell "" from NULL. */
    if (clean->length > 0 && strcspn(buffer_string(clean), ",;\"\t\r\n") == clean->length) {
        buffer_add_text(out, buffer_text(clean));
        return;
    }
    buffer_add_char(out, '"');
    for (size_t i = 0; i < clean->length; i++)
        buffer_add(out, clean->data[i] == '"' ? "\"\"" : &clean->data[i],
                   1 + (clean->data[i] == '"'));
    buffer_add_char(out, '"');
}

static void add_csv_row(struct result_printer *printer, bool is_header)
{
    struct field value;

    for (int i = 0; i < printer->column_count; i++) {
        if (i > 0)
            buffer_add_char(&printer->out, ',');
        if (is_header)
            add_csv_text(printer, name_at(printer->statement, i));
        else if (!read_cell(printer, i, &value))
            continue;
        else if (value.type == FIELD_STRING)
            add_csv_text(printer, value.string);
        else
            json_add_value(&printer->out, &value);
    }
    buffer_add_char(&printer->out, '\n');
}

static int width_of(struct text printable)
{
    int width = 0;

    for (uint32_t code; printable.length > 0; width += abs(wcwidth((wchar_t)code)))
        printable = text_after(printable, text_decode_utf8(printable, &code) ?: 1);
    return width;
}

static void hold_row(struct result_printer *printer, bool is_header)
{
    struct buffer *text = &printer->held_text;
    struct field value;

    for (int i = 0; i < printer->column_count; i++) {
        struct result_column *column = &printer->columns[i];
        size_t start = text->length;
        buffer_reserve(text, 1);
        if (is_header) {
            buffer_add_printable(text, name_at(printer->statement, i));
        } else if (read_cell(printer, i, &value)) {
            column->has_text |= value.type == FIELD_STRING;
            if (value.type == FIELD_STRING)
                buffer_add_printable(text, value.string);
            else if (value.type == FIELD_INT)
                buffer_add_int(text, value.integer);
            else
                buffer_format(text, fabs(value.real) < 1e7 ? "%.7g" : "%.0f", value.real);
        }
        int width = width_of(text_after(buffer_text(text), start));
        column->width = (int)max_i64(column->width, min_i64(width, PADDED_WIDTH_MAX));
        *ARRAY_PUSH(printer->held) = (struct table_cell){text->length, width};
    }
}

/* Numbers go to the right of their column. Spaces are added only once text follows them. */
static void add_held_rows(struct result_printer *printer)
{
    size_t start = 0;
    int spaces = 0;

    for (size_t i = 0; i < printer->held.count; i++) {
        const struct table_cell *cell = &printer->held.items[i];
        const struct result_column *column = &printer->columns[i % printer->column_count];
        int padding = (int)max_i64(0, column->width - cell->width);
        spaces += column->has_text ? 0 : padding;
        for (; spaces > 0 && cell->end > start; spaces--)
            buffer_add_char(&printer->out, ' ');
        buffer_add(&printer->out, printer->held_text.data + start, cell->end - start);
        spaces += COLUMN_GAP + (column->has_text ? padding : 0);
        start = cell->end;
        if ((i + 1) % printer->column_count == 0) {
            buffer_add_char(&printer->out, '\n');
            spaces = 0;
        }
    }
    printer->held.count = printer->held_text.length = 0;
}

static bool flush(struct result_printer *printer)
{
    if (printer->out.length > 0)
        fwrite(printer->out.data, 1, printer->out.length, printer->file);
    printer->out.length = 0;
    return !ferror(printer->file);
}

/* Returns what sqlite3_step() last did. */
static int print_rows(struct result_printer *printer, enum result_format format)
{
    int code = sqlite3_step(printer->statement);

    if (format != RESULTS_JSON && (code == SQLITE_ROW || code == SQLITE_DONE))
        (format == RESULTS_CSV ? add_csv_row : hold_row)(printer, true);
    for (size_t row = 0; code == SQLITE_ROW; row++, code = sqlite3_step(printer->statement)) {
        if (format == RESULTS_JSON)
            add_json_row(printer);
        else
            (format == RESULTS_CSV ? add_csv_row : hold_row)(printer, false);
        if (row >= MEASURED_ROWS)
            add_held_rows(printer);
        if (printer->out.length >= OUTPUT_SIZE && !flush(printer))
            return SQLITE_DONE;
    }
    add_held_rows(printer);
    flush(printer);
    return code;
}

bool results_print(sqlite3_stmt *statement, enum result_format format, FILE *file,
                   struct error *error)
{
    struct result_printer printer = {.statement = statement,
                                     .file = file,
                                     .is_terminal = isatty(fileno(file)),
                                     .column_count = sqlite3_column_count(statement)};

    printer.columns = must_calloc(printer.column_count + 1, sizeof *printer.columns);
    for (int i = 0; i < printer.column_count; i++)
        printer.columns[i].is_json =
            !strcmp(sqlite3_column_decltype(statement, i) ?: "", JSON_COLUMN_TYPE);
    bool ok = print_rows(&printer, format) == SQLITE_DONE ||
              error_set(error, "%s", sqlite3_errmsg(sqlite3_db_handle(statement)));

    free(printer.columns);
    free(printer.held.items);
    buffer_free(&printer.held_text);
    buffer_free(&printer.out);
    buffer_free(&printer.scratch);
    return ok;
}

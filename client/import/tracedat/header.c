/* The formats are those of trace-cmd.dat.v6(5) and trace-cmd.dat.v7(5). */
#include "client/import/tracedat/header.h"

#include "metrics/util/number.h"

enum dat_option {
    OPTION_DONE,
    OPTION_DATE,
    OPTION_CPUSTAT,
    OPTION_BUFFER,
    OPTION_TRACECLOCK,
    OPTION_UNAME,
    OPTION_OFFSET = 7,
    OPTION_TRACEID = 11,
    OPTION_TIME_SHIFT,
    OPTION_TSC2NSEC = 14,
};

enum {
    MAGIC_SIZE = 10,
    KEYWORD_SIZE = 10, /* as of "options  " and "flyrecord" */
    SECTION_HEADER_SIZE = 16,
    SECTIONS_MAX = 256, /* a damaged file may chain them in a circle */
    SHIFT_INTERPOLATES = 1
};

/* Reading past the end gives zeros, and leaves nothing. */
struct dat_cursor {
    struct text rest;
    bool is_big_endian;
};

struct header_parser {
    struct dat_header header;
    struct text file;
    struct text counted; /* the buffer whose statistics come next */
    bool has_sections, has_clocks;
};

static struct text take_bytes(struct dat_cursor *cursor, uint64_t length)
{
    struct text bytes = {cursor->rest.data, length > cursor->rest.length ? 0 : length};

    cursor->rest = text_after(cursor->rest, min_size(length, cursor->rest.length));
    return bytes;
}

static uint64_t take_number(struct dat_cursor *cursor, size_t size)
{
    return text_as_integer(take_bytes(cursor, size), cursor->is_big_endian);
}

static struct text take_string(struct dat_cursor *cursor)
{
    struct text string = take_bytes(cursor, strnlen(cursor->rest.data, cursor->rest.length));

    take_bytes(cursor, 1);
    return string;
}

static struct text take_sized(struct dat_cursor *cursor, size_t size)
{
    return take_bytes(cursor, take_number(cursor, size));
}

static void jump(struct dat_cursor *cursor, struct text file, uint64_t offset)
{
    cursor->rest = file;
    take_bytes(cursor, offset);
}

/* Empty if `text` lacks the label. */
static struct text after_label(struct text text, struct text label)
{
    const char *found = text.length ? memmem(text.data, text.length, label.data, label.length) : 0;

    return text_after(text, found ? found - text.data + label.length : text.length);
}

static struct text before_byte(struct text text, char end)
{
    const char *found = text.length ? memchr(text.data, end, text.length) : NULL;

    return (struct text){text.data, found ? (size_t)(found - text.data) : text.length};
}

static int64_t integer_in(struct text text)
{
    struct number number;

    if (!number_parse(&text, &number) || !number.is_integer)
        return 0;
    return number.value > INT64_MAX ? INT64_MAX : (int64_t)number.value;
}

/* The kernel lists its clocks, as in "[local] global counter". */
static struct text chosen_clock(struct text list)
{
    return before_byte(after_label(list, TEXT("[")), ']');
}

static void read_statistics(struct header_parser *parser, struct text lines)
{
    if (text_starts_with(lines, TEXT("\nBuffer: ")))
        parser->counted = before_byte(after_label(lines, TEXT(": ")), '\n');
    if (!text_starts_with(lines, TEXT("CPU: ")))
        return;
    *ARRAY_PUSH(parser->header.statistics) = (struct dat_statistics){
        .buffer = parser->counted,
        .cpu = (int)integer_in(after_label(lines, TEXT("CPU: "))),
        .overwritten = integer_in(after_label(lines, TEXT("\noverrun: "))),
        .dropped = wrapping_add(integer_in(after_label(lines, TEXT("\ncommit overrun: "))),
                                integer_in(after_label(lines, TEXT("\ndropped events: "))))};
}

static void read_buffer(struct header_parser *parser, struct dat_cursor *data)
{
    struct dat_buffer buffer = parser->header.buffers.items[0];

    buffer.offset = take_number(data, 8);
    buffer.name = take_string(data);
    if (parser->has_sections) {
        buffer.clock = take_string(data);
        buffer.page_size = take_number(data, 4);
    }
    *(buffer.name.length ? ARRAY_PUSH(parser->header.buffers) : parser->header.buffers.items) =
        buffer;
}

static void read_option(struct header_parser *parser, enum dat_option option,
                        struct dat_cursor *data)
{
    struct dat_header *header = &parser->header;

    switch (option) {
    case OPTION_DATE:
        header->date =
            wrapping_add(header->date, (int64_t)((uint64_t)integer_in(data->rest) * MICROSECOND));
        break;
    case OPTION_OFFSET:
        header->offset = wrapping_add(header->offset, integer_in(data->rest));
        break;
    case OPTION_CPUSTAT:
        read_statistics(parser, data->rest);
        break;
    case OPTION_BUFFER:
        read_buffer(parser, data);
        break;
    case OPTION_TRACECLOCK:
        parser->has_clocks = true;
        if (header->buffers.items[0].clock.length == 0)
            header->buffers.items[0].clock = chosen_clock(data->rest);
        break;
    case OPTION_UNAME:
        header->uname = take_string(data);
        break;
    case OPTION_TRACEID:
        header->id = take_number(data, 8);
        break;
    case OPTION_TIME_SHIFT:
        header->peer = take_number(data, 8);
        header->is_interpolated = take_number(data, 4) & SHIFT_INTERPOLATES;
        break;
    case OPTION_TSC2NSEC:
        header->has_tsc_rate = take_number(data, 4) != 0;
        break;
    default:
        break;
    }
}

/* Up to and with the id of the option that ends them. */
static void read_options(struct header_parser *parser, struct dat_cursor *cursor)
{
    for (enum dat_option option; (option = take_number(cursor, 2)) != OPTION_DONE;)
        read_option(parser, option,
                    &(struct dat_cursor){take_sized(cursor, 4), cursor->is_big_endian});
}

static void skip_formats(struct dat_cursor *cursor)
{
    for (uint64_t count = take_number(cursor, 4); count > 0 && cursor->rest.length > 0; count--)
        take_sized(cursor, 8);
}

/* Returns the number of CPUs, which follows what libtraceevent reads. */
static uint64_t skip_to_options(struct dat_cursor *cursor)
{
    for (int header = 0; header < 2; header++) {
        take_string(cursor);
        take_sized(cursor, 8);
    }
    skip_formats(cursor);
    for (uint64_t left = take_number(cursor, 4); left > 0 && cursor->rest.length > 0; left--) {
        take_string(cursor);
        skip_formats(cursor);
    }
    take_sized(cursor, 4); /* symbols, printk formats and the names of processes */
    take_sized(cursor, 4);
    take_sized(cursor, 8);
    return take_number(cursor, 4);
}

static void read_version_6(struct header_parser *parser, struct dat_cursor *cursor)
{
    struct dat_header *header = &parser->header;
    uint64_t cpus = skip_to_options(cursor);

    if (!text_starts_with(take_bytes(cursor, KEYWORD_SIZE), TEXT("options")))
        return;
    read_options(parser, cursor);
    /* Each buffer's clock follows its table of CPUs. */
    for (size_t i = 0; i < header->buffers.count && parser->has_clocks; i++) {
        struct dat_buffer *buffer = &header->buffers.items[i];
        if (i > 0)
            jump(cursor, parser->file, buffer->offset);
        take_bytes(cursor, KEYWORD_SIZE + cpus * 2 * 8);
        struct text clock = chosen_clock(take_sized(cursor, 8));
        buffer->clock = clock.length ? clock : header->buffers.items[0].clock;
    }
}

static void read_version_7(struct header_parser *parser, struct dat_cursor *cursor)
{
    take_string(cursor); /* the compression and its version, which options never have */
    take_string(cursor);
    for (uint64_t next, count = 0; count < SECTIONS_MAX && (next = take_number(cursor, 8));
         count++) {
        jump(cursor, parser->file, next);
        take_bytes(cursor, SECTION_HEADER_SIZE);
        read_options(parser, cursor);
        take_number(cursor, 4);
    }
}

struct dat_header dat_header_read(struct text file)
{
    struct header_parser parser = {.file = file};
    struct dat_cursor cursor = {.rest = file};

    take_bytes(&cursor, MAGIC_SIZE);
    parser.has_sections = integer_in(take_string(&cursor)) >= 7;
    cursor.is_big_endian = take_number(&cursor, 1);
    take_number(&cursor, 1); /* the size of a long */
    *ARRAY_PUSH(parser.header.buffers) = (struct dat_buffer){.page_size = take_number(&cursor, 4)};
    (parser.has_sections ? read_version_7 : read_version_6)(&parser, &cursor);
    return parser.header;
}

void dat_header_free(struct dat_header *header)
{
    free(header->buffers.items);
    free(header->statistics.items);
}

const struct dat_buffer *dat_header_buffer(const struct dat_header *header, struct text name)
{
    const struct dat_buffer *buffer = &ARRAY_LAST(header->buffers);

    while (buffer > header->buffers.items && !text_equal(buffer->name, name))
        buffer--;
    return buffer;
}

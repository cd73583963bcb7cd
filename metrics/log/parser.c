/* Finds lines and entries in a log's bytes. content.c reads what they say. */
#include "metrics/log/parser.h"

#include "metrics/log/content.h"
#include "metrics/log/prefix.h"

#include <stdlib.h>

enum {
    HOLE_MIN = 4, /* zero bytes; UTF-32 starts a letter with three */
    DETECTION_BYTES = 4,
    SHRED_SAMPLE = 32,
    SHRED_PERIOD = 3
};

struct log_parser {
    struct log_content content;
    struct buffer converted; /* the last line, as UTF-8 */
    struct buffer joined;
    struct buffer marks; /* fields that say how an entry ended */
};

/* One call of log_parser_take(). */
struct splitter {
    struct log_parser *parser;
    struct log_cursor *cursor;
    enum encoding encoding;
    size_t unit;
    enum log_sequel sequel;
};

struct line {
    struct text bytes; /* without its end */
    size_t size;       /* with its end */
};

struct log_parser *log_parser_new(const struct log_format *format)
{
    struct log_parser *parser = must_calloc(1, sizeof *parser);
    parser->content.format = format;
    parser->content.prefixes.times.format = format->time_format;
    parser->content.prefixes.times.zone = format->zone;
    return parser;
}

void log_parser_free(struct log_parser *parser)
{
    if (!parser)
        return;
    buffer_free(&parser->content.fields);
    buffer_free(&parser->content.scratch);
    buffer_free(&parser->content.file_field);
    buffer_free(&parser->converted);
    buffer_free(&parser->joined);
    buffer_free(&parser->marks);
    free(parser);
}

void log_parser_set_now(struct log_parser *parser, int64_t now)
{
    /* It may be a file's time, which can be anything. */
    parser->content.prefixes.times.now = max_i64(0, min_i64(now, INT64_C(9000000000) * SECOND));
}

void log_parser_set_file(struct log_parser *parser, const char *path)
{
    parser->content.file_field.length = 0;
    if (path)
        fields_add_string(&parser->content.file_field, LOG_FILE_KEY, text_of(path));
}

struct log_cursor log_cursor_for(struct text start)
{
    return (struct log_cursor){.has_encoding = start.length >= DETECTION_BYTES,
                               .encoding = encoding_detect(start),
                               .has_line_feed = memchr(start.data, '\n', start.length) != NULL};
}

bool log_looks_shredded(struct text start)
{
    size_t length = min_size(start.length, SHRED_SAMPLE), odd = 0;
    if (length > 2 * SHRED_PERIOD &&
        memcmp(start.data, start.data + SHRED_PERIOD, length - SHRED_PERIOD) == 0)
        return true;
    for (size_t at = 0, size; at < length; at += size ? size : 1) {
        uint32_t c = 0;
        size = text_decode_utf8(text_after(start, at), &c);
        odd += size == 0 || (is_control_character(c) && !strchr("\t\n\r\033", (int)c));
    }
    return length > 0 && odd * 4 >= length;
}

const char *log_compression(struct text start)
{
    static const char *const magics[][2] = {
        {"\x1f\x8b\x08", "gzip"},
        {"\xfd"
         "7zXZ",
         "xz"},
        {"\x28\xb5\x2f\xfd", "zstd"},
        {"BZh91AY", "bzip2"},
        {"\x04\x22\x4d\x18", "lz4"},
        {"PK\x03\x04", "zip"},
    };
    for (size_t i = 0; i < COUNT_OF(magics); i++)
        if (text_starts_with(start, text_of(magics[i][0])))
            return magics[i][1];
    return NULL;
}

/* Where the first code unit equal to `wanted` is, or bytes.length. */
static size_t find_unit(const struct splitter *splitter, struct text bytes, char wanted)
{
    if (splitter->unit == 1) {
        const char *found = memchr(bytes.data, wanted, bytes.length);
        return found ? (size_t)(found - bytes.data) : bytes.length;
    }
    for (size_t at = 0; at + splitter->unit <= bytes.length; at += splitter->unit)
        if (encoding_unit(splitter->encoding, bytes.data + at) == (uint32_t)wanted)
            return at;
    return bytes.length;
}

static size_t find_either_end(const struct splitter *splitter, struct text bytes)
{
    for (size_t at = 0; at + splitter->unit <= bytes.length; at += splitter->unit) {
        uint32_t c = encoding_unit(splitter->encoding, bytes.data + at);
        if (c == '\r' || c == '\n')
            return at;
    }
    return bytes.length;
}

/* A carriage return ends lines only in a file that shows two of them before any line feed. */
static bool ends_lines_in_cr(const struct splitter *splitter, struct text bytes)
{
    size_t first = find_unit(splitter, bytes, '\r') + 2 * splitter->unit;
    return !splitter->cursor->has_line_feed && first < bytes.length &&
           find_unit(splitter, text_after(bytes, first), '\r') < bytes.length - first;
}

/* False if the line does not end within `bytes`; it is then all of them. */
static bool find_line(const struct splitter *splitter, struct text bytes, struct line *line)
{
    struct log_cursor *cursor = splitter->cursor;
    size_t end = cursor->lines_end_in_cr ? find_either_end(splitter, bytes)
                                         : find_unit(splitter, bytes, '\n');
    if (end == bytes.length && !cursor->lines_end_in_cr && ends_lines_in_cr(splitter, bytes)) {
        cursor->lines_end_in_cr = true;
        end = find_either_end(splitter, bytes);
    }
    bool ends = end < bytes.length;
    cursor->has_line_feed |= ends && !cursor->lines_end_in_cr;
    *line = (struct line){{bytes.data, end}, ends ? end + splitter->unit : end};
    return ends;
}

static struct text without_returns(struct text text)
{
    while (text.length > 0 && text.data[text.length - 1] == '\r')
        text.length--;
    return text;
}

/* As UTF-8, valid until the next call. */
static struct text line_text(const struct splitter *splitter, const struct line *line)
{
    struct text text = line->bytes;
    if (splitter->encoding != ENCODING_UTF8) {
        struct buffer *converted = &splitter->parser->converted;
        converted->length = 0;
        encoding_convert(converted, splitter->encoding, text);
        text = (struct text){buffer_string(converted), converted->length};
    }
    return encoding_skip_mark(without_returns(text));
}

static bool is_blank(struct text text)
{
    for (size_t i = 0; i < text.length; i++)
        if (text.data[i] != ' ' && text.data[i] != '\t' && text.data[i] != '\x1a')
            return false;
    return true;
}

static bool continues_entry(struct log_content *content, struct text line)
{
    struct log_prefix prefix;
    if (is_blank(line))
        return true;
    if (content->format->join == JOIN_UNMATCHED)
        return regex_match(content->format->entry_pattern, line) != REGEX_YES;
    if (line.data[0] == ' ' || line.data[0] == '\t')
        return true;
    if (content->format->join == JOIN_INDENTED)
        return text_starts_with(line, TEXT("Caused by: "));
    log_prefix_read(&content->prefixes, line, &prefix);
    return !prefix.has_time;
}

/*
 * Adds to `text`, which is the first `size` bytes, the lines that belong to it. Returns the size
 * of them all, or 0 if it is too early to say.
 */
static size_t join_lines(const struct splitter *splitter, struct text bytes, size_t size,
                         struct text *text, uint32_t *lines)
{
    struct buffer *joined = &splitter->parser->joined;
    joined->length = 0;
    buffer_add_text(joined, *text);
    size_t length_without_blanks = joined->length;
    for (struct line line;; size += line.size, ++*lines) {
        if (!find_line(splitter, text_after(bytes, size), &line)) {
            if (bytes.length < LOG_ENTRY_MAX && splitter->sequel == SEQUEL_ANY)
                return 0;
            if (line.size == 0 || bytes.length == LOG_ENTRY_MAX || splitter->sequel < SEQUEL_LATE)
                break;
        }
        struct text next = line_text(splitter, &line);
        if (!continues_entry(&splitter->parser->content, next))
            break;
        buffer_add_char(joined, '\n');
        buffer_add_text(joined, next);
        if (!is_blank(next))
            length_without_blanks = joined->length;
    }
    *text = (struct text){joined->data, length_without_blanks};
    return size;
}

static size_t count_zeros(struct text bytes)
{
    size_t count = 0;
    while (count < bytes.length && bytes.data[count] == '\0')
        count++;
    return count;
}

/* False while there are too few bytes to tell. */
static bool settle_encoding(struct splitter *splitter, struct text bytes)
{
    const struct log_format *format = splitter->parser->content.format;
    struct log_cursor *cursor = splitter->cursor;
    if (!format->has_encoding && !cursor->has_encoding) {
        if (bytes.length < DETECTION_BYTES && splitter->sequel < SEQUEL_LATE &&
            !memchr(bytes.data, '\n', bytes.length))
            return false;
        cursor->encoding = encoding_detect(bytes);
        cursor->has_encoding = true;
    }
    splitter->encoding = format->has_encoding ? format->encoding : cursor->encoding;
    splitter->unit = encoding_unit_size(splitter->encoding);
    return true;
}

static void read_text(struct log_parser *parser, struct log_cursor *cursor, struct text text,
                      struct text marks, struct log_entry *entry)
{
    parser->content.prefixes.times.previous = cursor->last_time;
    log_content_read(&parser->content, text, marks, entry);
    if (entry->has_time)
        cursor->last_time = entry->time;
}

static size_t take_entry(const struct splitter *splitter, struct text bytes,
                         struct log_entry *entry)
{
    struct log_parser *parser = splitter->parser;
    struct log_cursor *cursor = splitter->cursor;
    enum log_sequel sequel = splitter->sequel;
    struct line line;
    bool ends = find_line(splitter, bytes, &line);
    if (cursor->in_long_line) {
        cursor->in_long_line = !ends;
        return sequel == SEQUEL_NONE ? line.size : line.size - line.size % splitter->unit;
    }
    entry->cut = !ends && bytes.length == LOG_ENTRY_MAX;
    cursor->in_long_line = entry->cut;
    if (!ends && !entry->cut && sequel < SEQUEL_LATE)
        return 0;

    struct text text = line_text(splitter, &line);
    entry->lines = 1;
    if (is_blank(text))
        return line.size;
    size_t size = line.size;
    if (ends && parser->content.format->join != JOIN_NONE &&
        (size = join_lines(splitter, bytes, size, &text, &entry->lines)) == 0)
        return 0;

    parser->marks.length = 0;
    if (entry->cut)
        fields_add_bool(&parser->marks, TEXT("cut"), true);
    else if (!ends && sequel == SEQUEL_LATE)
        fields_add_bool(&parser->marks, TEXT("partial"), true);
    read_text(parser, cursor, text, buffer_text(&parser->marks), entry);
    return size;
}

static __attribute__((noinline)) size_t take_any(struct log_parser *parser,
                                                 struct log_cursor *cursor, struct text bytes,
                                                 enum log_sequel sequel, struct log_entry *entry)
{
    struct splitter splitter = {.parser = parser, .cursor = cursor, .sequel = sequel};
    *entry = (struct log_entry){.role = ROLE_NONE};

    /*
     * A writer that does not append leaves a hole when its file is truncated under it. The end of
     * the hole is kept until it is known what encoding follows.
     */
    size_t zeros = count_zeros(bytes);
    if (zeros >= 2 * HOLE_MIN)
        return zeros - zeros % HOLE_MIN - HOLE_MIN;
    if (bytes.length == 0 || (zeros == bytes.length && sequel < SEQUEL_LATE) ||
        !settle_encoding(&splitter, bytes))
        return 0;
    return zeros >= HOLE_MIN ? zeros - zeros % splitter.unit : take_entry(&splitter, bytes, entry);
}

/* Where the line ends, if it is an entry of its own in UTF-8 and starts with a visible character.
 */
static const char *find_usual_end(const struct log_format *format, const struct log_cursor *cursor,
                                  struct text bytes)
{
    bool is_utf8 = format->has_encoding ? format->encoding == ENCODING_UTF8
                                        : cursor->has_encoding && cursor->encoding == ENCODING_UTF8;
    if (!is_utf8 || format->join != JOIN_NONE || !cursor->has_line_feed ||
        cursor->lines_end_in_cr || cursor->in_long_line || bytes.length == 0 ||
        (int8_t)bytes.data[0] <= ' ')
        return NULL;
    return memchr(bytes.data, '\n', bytes.length);
}

size_t log_parser_take(struct log_parser *parser, struct log_cursor *cursor, struct text bytes,
                       enum log_sequel sequel, struct log_entry *entry)
{
    bytes.length = min_size(bytes.length, LOG_ENTRY_MAX);
    const char *end = find_usual_end(parser->content.format, cursor, bytes);
    if (!end)
        return take_any(parser, cursor, bytes, sequel, entry);

    size_t length = (size_t)(end - bytes.data);
    *entry = (struct log_entry){.lines = 1};
    read_text(parser, cursor, without_returns((struct text){bytes.data, length}), TEXT(""), entry);
    return length + 1;
}

void log_parser_read(struct log_parser *parser, struct text text, struct text known,
                     struct log_entry *entry)
{
    *entry = (struct log_entry){.lines = 1};
    log_content_read(&parser->content, text.length ? text_cut(text, LOG_ENTRY_MAX) : TEXT(""),
                     known, entry);
}

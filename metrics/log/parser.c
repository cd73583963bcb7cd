/* Finds lines and entries in a log's bytes. content.c reads what they say. */
#include "metrics/log/parser.h"

#include "metrics/event/event.h"
#include "metrics/log/parser_state.h"

#include <stdlib.h>

enum {
    HOLE_MIN = 4, /* zero bytes; UTF-32 starts a letter with three */
    DETECTION_BYTES = 4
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
    log_content_open(&parser->content, format);
    parser->unwrapper.times = parser->content.prefixes.times;
    return parser;
}

void log_parser_free(struct log_parser *parser)
{
    if (!parser)
        return;
    log_content_close(&parser->content);
    log_unwrapper_clear(&parser->unwrapper);
    buffer_free(&parser->converted);
    buffer_free(&parser->joined);
    buffer_free(&parser->marks);
    free(parser);
}

void log_parser_set_now(struct log_parser *parser, int64_t now)
{
    /* It may be a file's time, which can be anything. */
    struct timestamp_reader *times = &parser->content.prefixes.times;
    times->now = parser->unwrapper.times.now =
        max_i64(0, min_i64(now, INT64_C(9000000000) * SECOND));
    timestamp_reader_forget(times);
    timestamp_reader_forget(&parser->unwrapper.times);
}

const char *log_parser_next_notice(struct log_parser *parser)
{
    struct log_notices *notices = &parser->content.notices;
    if (notices->pending == 0)
        return NULL;
    int kind = __builtin_ctz(notices->pending);
    notices->pending &= notices->pending - 1;
    return notices->notices[kind].message;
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
    if (is_blank(line))
        return true;
    if (content->format->join == JOIN_UNMATCHED)
        return !log_matches(&content->notices, content->format->entry_pattern, line);
    if (line.data[0] == ' ' || line.data[0] == '\t')
        return true;
    if (content->format->join == JOIN_INDENTED)
        return text_starts_with(line, TEXT("Caused by: "));
    struct log_cursor *cursor = content->prefixes.times.cursor, before = *cursor;
    struct log_prefix prefix;
    log_prefix_read(&content->prefixes, line, &prefix);
    *cursor = before;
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

/* An entry's parts as they are gathered in the parser's `joined`. */
struct gathering {
    size_t size;   /* of its lines, as far as none of another stream comes between them */
    size_t length; /* of their text */
    uint32_t lines;
    bool has_more, is_interrupted;
};

/* Returns whether `next`, a line of `size` bytes, may be followed by more of the entry. */
static bool gather(const struct splitter *splitter, struct gathering *entry,
                   const struct wrapped_part *next, size_t size)
{
    struct log_parser *parser = splitter->parser;
    if (!entry->has_more) {
        if (!continues_entry(&parser->content, next->text))
            return false;
        buffer_add_char(&parser->joined, '\n');
    }
    buffer_add_text(&parser->joined, next->text);
    entry->has_more = next->has_more;
    if (!entry->is_interrupted) {
        entry->size += size;
        entry->length = parser->joined.length;
        entry->lines++;
    }
    return entry->has_more || (!entry->is_interrupted && parser->content.format->join != JOIN_NONE);
}

/* Adds the parts that follow the first. False if it is too early to say which those are. */
static bool gather_parts(const struct splitter *splitter, struct text bytes, uint8_t stream,
                         struct gathering *entry)
{
    struct line line;
    for (size_t at = entry->size;; at += line.size) {
        struct wrapped_part next;
        if (!find_line(splitter, text_after(bytes, at), &line)) {
            if (bytes.length == LOG_ENTRY_MAX)
                return true;
            if (splitter->sequel < (entry->has_more ? SEQUEL_LATE : SEQUEL_NEW_ENTRY))
                return false;
            if (line.size == 0 || splitter->sequel < SEQUEL_LATE)
                return true;
        }
        if (log_unwrap(&splitter->parser->unwrapper, line_text(splitter, &line), &next) &&
            next.stream == stream) {
            if (!gather(splitter, entry, &next, line.size))
                return true;
        } else if (entry->has_more) {
            entry->is_interrupted = true;
        } else {
            return true;
        }
    }
}

/*
 * A runtime splits a long line, and the other stream's lines may come between the parts. The entry
 * then consumes only the parts before those, and the cursor remembers to pass over the rest. So
 * wherever reading stops, each line is either unread or delivered.
 */
static size_t take_wrapped(const struct splitter *splitter, struct text bytes, size_t size,
                           struct wrapped_part first, struct log_entry *entry)
{
    struct log_parser *parser = splitter->parser;
    struct log_cursor *cursor = splitter->cursor;
    cursor->wrapping = WRAPPING_FOUND;
    if (cursor->delivered & first.stream) {
        cursor->delivered ^= first.has_more ? 0 : first.stream;
        return size;
    }
    if (!first.has_more && is_blank(first.text))
        return size;
    struct gathering parts = {size, first.text.length, 1, .has_more = first.has_more};
    parser->marks.length = parser->joined.length = 0;
    buffer_add_text(&parser->marks, first.fields);
    buffer_add_text(&parser->joined, first.text);
    if ((first.has_more || parser->content.format->join != JOIN_NONE) &&
        !gather_parts(splitter, bytes, first.stream, &parts))
        return 0;

    /* Where the end is not in sight, the rest becomes an entry of its own, unless this one is full.
     */
    entry->cut = parts.has_more && !parts.is_interrupted && bytes.length == LOG_ENTRY_MAX &&
                 parts.length > EVENT_FIELDS_MAX;
    if (entry->cut || (parts.is_interrupted && !parts.has_more))
        cursor->delivered |= first.stream;
    struct field taken;
    if (parts.has_more && !entry->cut &&
        !fields_find(buffer_text(&parser->marks), TEXT("partial"), &taken))
        fields_add_bool(&parser->marks, TEXT("partial"), true);
    struct text text = {parser->joined.data, parts.has_more ? parts.length : parser->joined.length};
    while (!parts.has_more && text.length > 0 && text.data[text.length - 1] == '\n')
        text.length--;
    entry->lines = parts.lines;
    if (first.time != 0 && !parser->content.format->ignores_times)
        log_content_read_at(&parser->content, text, buffer_text(&parser->marks), first.time, entry);
    else
        log_content_read(&parser->content, text, buffer_text(&parser->marks), entry);
    return parts.size;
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
    struct wrapped_part part;
    if (cursor->wrapping != WRAPPING_NONE && parser->content.format->syntax != SYNTAX_PLAIN &&
        !entry->cut && log_unwrap(&parser->unwrapper, text, &part))
        return take_wrapped(splitter, bytes, line.size, part, entry);
    size_t size = line.size;
    if (ends && parser->content.format->join != JOIN_NONE &&
        (size = join_lines(splitter, bytes, size, &text, &entry->lines)) == 0)
        return 0;

    parser->marks.length = 0;
    if (entry->cut)
        fields_add_bool(&parser->marks, TEXT("cut"), true);
    else if (!ends && sequel == SEQUEL_LATE)
        fields_add_bool(&parser->marks, TEXT("partial"), true);
    cursor->wrapping += cursor->wrapping < WRAPPING_NONE;
    log_content_read(&parser->content, text, buffer_text(&parser->marks), entry);
    return size;
}

static __attribute__((noinline)) size_t take_any(struct log_parser *parser,
                                                 struct log_cursor *cursor, struct text bytes,
                                                 enum log_sequel sequel, struct log_entry *entry)
{
    struct splitter splitter = {.parser = parser, .cursor = cursor, .sequel = sequel};
    *entry = (struct log_entry){.role = ROLE_NONE};
    parser->unwrapper.times.cursor = cursor;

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
        cursor->wrapping != WRAPPING_NONE || cursor->lines_end_in_cr || cursor->in_long_line ||
        bytes.length == 0 || (int8_t)bytes.data[0] <= ' ')
        return NULL;
    return memchr(bytes.data, '\n', bytes.length);
}

size_t log_parser_take(struct log_parser *parser, struct log_cursor *cursor, struct text bytes,
                       enum log_sequel sequel, struct log_entry *entry)
{
    bytes.length = min_size(bytes.length, LOG_ENTRY_MAX);
    parser->content.prefixes.times.cursor = cursor;
    const char *end = find_usual_end(parser->content.format, cursor, bytes);
    if (!end)
        return take_any(parser, cursor, bytes, sequel, entry);

    size_t length = (size_t)(end - bytes.data);
    *entry = (struct log_entry){.lines = 1};
    log_content_read(&parser->content, without_returns((struct text){bytes.data, length}), TEXT(""),
                     entry);
    return length + 1;
}

void log_parser_read(struct log_parser *parser, struct text text, struct text known, int64_t time,
                     struct log_entry *entry)
{
    *entry = (struct log_entry){.lines = 1};
    log_parser_set_now(parser, time);
    parser->content.prefixes.times.cursor = &parser->whole_entries;
    parser->content.prefixes.times.ends_at_now = true;
    parser->whole_entries.has_stamps = false;
    log_content_read_at(&parser->content, text.length ? text_cut(text, LOG_ENTRY_MAX) : TEXT(""),
                        known, time, entry);
}

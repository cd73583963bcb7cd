/*
 * The syntax of weave.conf, read and written. inih would cut long section names, hide sections
 * without keys, and give no cause for an error.
 */
#include "metrics/config/config.h"
#include "metrics/util/encoding.h"

#include <ctype.h>
#include <stdlib.h>

#define NO_BREAK_SPACE "\xc2\xa0"

/* A config, and the file name that its parts point to. */
struct owned_config {
    struct config config;
    char *file;
};

struct config_reader {
    struct config *config;
    const char *file;
    struct text rest;
    int lines_taken;
    int line; /* where the current statement starts */
    struct error *error;
};

static bool refuse(const struct config_reader *reader, const char *cause, struct text quoted)
{
    return error_set(reader->error, "%s:%d: %s%s%.*s%s", reader->file, reader->line, cause,
                     quoted.length ? ": '" : "", TEXT_ARGS(text_cut(quoted, 80)),
                     quoted.length ? "'" : "");
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\f' || c == '\v';
}

static struct text trim(struct text text)
{
    for (;;) {
        if (text.length > 0 && is_blank(text.data[0]))
            text = text_after(text, 1);
        else if (text_starts_with(text, text_of(NO_BREAK_SPACE)))
            text = text_after(text, 2);
        else if (text.length > 0 && is_blank(text.data[text.length - 1]))
            text.length--;
        else if (text.length >= 2 &&
                 text_starts_with(text_after(text, text.length - 2), text_of(NO_BREAK_SPACE)))
            text.length -= 2;
        else
            return text;
    }
}

static bool is_comment_or_empty(struct text text)
{
    text = trim(text);
    return text.length == 0 || text.data[0] == '#' || text.data[0] == ';';
}

static size_t find_any(struct text text, const char *characters)
{
    size_t at = 0;
    while (at < text.length && !(text.data[at] && strchr(characters, text.data[at])))
        at++;
    return at;
}

static struct text take_line(struct config_reader *reader)
{
    struct text line = {reader->rest.data, find_any(reader->rest, "\r\n")};
    struct text rest = text_after(reader->rest, line.length);
    reader->rest = text_after(rest, text_starts_with(rest, text_of("\r\n")) ? 2 : rest.length > 0);
    reader->lines_taken++;
    /* Files that were joined have marks in the middle, and DOS ends a file with Ctrl-Z. */
    return text_equal(line, TEXT("\x1a")) ? TEXT("") : trim(encoding_skip_mark(line));
}

static bool goes_on(struct text line)
{
    return line.length >= 2 && line.data[line.length - 1] == '\\' &&
           is_blank(line.data[line.length - 2]);
}

static bool check_characters(const struct config_reader *reader, struct text text)
{
    uint32_t c;
    for (size_t at = 0, length; at < text.length; at += length) {
        length = text_decode_utf8(text_after(text, at), &c);
        if (length == 0)
            return refuse(reader, "the line is not UTF-8; save the file in that encoding", text);
        if (c < ' ' && !is_blank((char)c))
            return refuse(reader, "the line holds a control character", text);
    }
    return true;
}

static const struct quotes {
    const char *open, *close;
} all_quotes[] = {{"$'", "'"}, {"\"", "\""}, {"'", "'"}, {"“", "”"}, {"‘", "’"}};

/* The length of the quoted string that starts `text`, or 0. */
static size_t quoted_length(struct text text, struct text *inside)
{
    for (const struct quotes *q = all_quotes; q < all_quotes + COUNT_OF(all_quotes); q++) {
        if (!text_starts_with(text, text_of(q->open)))
            continue;
        size_t start = strlen(q->open);
        for (size_t at = start; at < text.length; at += text.data[at] == '\\' ? 2 : 1) {
            if (text_starts_with(text_after(text, at), text_of(q->close))) {
                *inside = (struct text){text.data + start, at - start};
                return at + strlen(q->close);
            }
        }
    }
    return 0;
}

static struct text without_comment(struct text value)
{
    struct text inside;
    for (size_t at = 0; at < value.length; at++) {
        unsigned char before = at > 0 ? value.data[at - 1] : 0;
        if (is_blank((char)before) && (value.data[at] == '#' || value.data[at] == ';'))
            return trim((struct text){value.data, at});
        size_t quoted = isalnum(before) ? 0 : quoted_length(text_after(value, at), &inside);
        at += quoted - (quoted > 0);
    }
    return value;
}

static int escaped_byte(struct text *rest)
{
    static const char letters[] = "\\'nrt", meanings[] = "\\'\n\r\t";
    const char *known = memchr(letters, rest->data[0], strlen(letters));
    if (known) {
        *rest = text_after(*rest, 1);
        return meanings[known - letters];
    }
    if (rest->length < 3 || rest->data[0] != 'x' || !isxdigit((unsigned char)rest->data[1]) ||
        !isxdigit((unsigned char)rest->data[2]))
        return 0;
    char digits[] = {rest->data[1], rest->data[2], '\0'};
    *rest = text_after(*rest, 3);
    return (int)strtol(digits, NULL, 16);
}

/* NULL for a bad escape. */
static char *unescape(struct text rest)
{
    char *result = must_calloc(rest.length + 1, 1);
    for (char *to = result; rest.length > 0; to++) {
        *to = rest.data[0];
        rest = text_after(rest, 1);
        if (*to == '\\' && (*to = (char)escaped_byte(&rest)) == 0) {
            free(result);
            return NULL;
        }
    }
    return result;
}

static bool is_quoted(struct text text, struct text *inside)
{
    return text.length > 0 && quoted_length(text, inside) == text.length;
}

static char *lower_case_copy(struct text text)
{
    char *copy = text_dup(text);
    for (char *c = copy; *c; c++)
        if (*c >= 'A' && *c <= 'Z')
            *c += 'a' - 'A';
    return copy;
}

static bool read_section(struct config_reader *reader, struct text line)
{
    size_t close = find_any(line, "]");
    if (close == line.length)
        return refuse(reader, "the section's heading lacks its ]", line);
    if (!is_comment_or_empty(text_after(line, close + 1)))
        return refuse(reader, "a section's heading must stand alone on its line", line);
    struct text heading = trim((struct text){line.data + 1, close - 1}), inside;
    struct text kind = {heading.data, find_any(heading, " \t\xc2")};
    struct text name = trim(text_after(heading, kind.length));
    if (kind.length == 0)
        return refuse(reader, "expected [KIND] or [KIND NAME]", line);

    struct config *config = reader->config;
    config->sections =
        must_realloc(config->sections, config->section_count + 1, sizeof *config->sections);
    struct config_section *section = &config->sections[config->section_count++];
    *section = (struct config_section){
        .kind = lower_case_copy(kind),
        .name = text_dup(is_quoted(name, &inside) ? inside : name),
        .file = reader->file,
        .line = reader->line,
    };
    for (const struct config_section *other = config->sections; other < section; other++)
        if (strcmp(other->kind, section->kind) == 0 && strcmp(other->name, section->name) == 0)
            return config_section_error(section, reader->error, "[%.*s] is already on line %d",
                                        TEXT_ARGS(heading), other->line);
    return true;
}

static bool read_entry(struct config_reader *reader, struct text line)
{
    size_t separator = find_any(line, "=:");
    struct text key = trim((struct text){line.data, separator});
    if (separator == line.length || key.length == 0)
        return refuse(reader, "expected KEY = VALUE, a [section] or a # comment", line);
    if (reader->config->section_count == 0)
        return refuse(reader, "this setting comes before any [section]", line);

    struct text whole = trim(text_after(line, separator + 1)), inside;
    struct text bare = trim(without_comment(text_after(line, separator + 1)));
    bool quoted = is_quoted(bare, &inside);
    if (!check_characters(reader, key) || !check_characters(reader, bare))
        return false;
    char *value = !quoted               ? text_dup(bare)
                  : bare.data[0] == '$' ? unescape(inside)
                                        : text_dup(inside);
    if (!value)
        return refuse(reader, "$'...' knows only \\\\ \\' \\n \\r \\t and \\x01 to \\xff", bare);

    struct config_section *section = &reader->config->sections[reader->config->section_count - 1];
    section->entries =
        must_realloc(section->entries, section->entry_count + 1, sizeof *section->entries);
    section->entries[section->entry_count++] = (struct config_entry){
        .key = lower_case_copy(key),
        .value = value,
        .whole = quoted ? must_strdup(value) : text_dup(whole),
        .file = reader->file,
        .line = reader->line,
    };
    return true;
}

static bool read_statement(struct config_reader *reader, struct buffer *joined)
{
    struct text line = take_line(reader);
    reader->line = reader->lines_taken;
    if (is_comment_or_empty(line))
        return true;

    joined->length = 0;
    for (; goes_on(line); line = take_line(reader))
        buffer_add(joined, line.data, line.length - 1);
    buffer_add_text(joined, line);
    line = trim(buffer_text(joined));
    if (memchr(line.data, '\0', line.length))
        return refuse(reader, "the line holds a NUL byte; is this a text file?", TEXT(""));
    if (line.data[0] != '[')
        return read_entry(reader, line);
    return check_characters(reader, without_comment(line)) && read_section(reader, line);
}

struct config *config_parse(const char *file, struct text contents, struct error *error)
{
    struct owned_config *owned = must_calloc(1, sizeof *owned);
    owned->file = must_strdup(file);

    struct buffer utf8 = {0}, joined = {0};
    encoding_convert(&utf8, encoding_detect(contents), contents);
    struct config_reader reader = {&owned->config, owned->file, buffer_text(&utf8), .error = error};
    bool good = true;
    while (good && reader.rest.length > 0)
        good = read_statement(&reader, &joined);
    buffer_free(&utf8);
    buffer_free(&joined);

    if (good)
        return &owned->config;
    config_free(&owned->config);
    return NULL;
}

void config_free(struct config *config)
{
    if (!config)
        return;
    for (size_t i = 0; i < config->section_count; i++) {
        struct config_section *section = &config->sections[i];
        for (size_t e = 0; e < section->entry_count; e++) {
            free((char *)section->entries[e].key);
            free((char *)section->entries[e].value);
            free((char *)section->entries[e].whole);
        }
        free(section->entries);
        free((char *)section->kind);
        free((char *)section->name);
    }
    free(config->sections);
    free(((struct owned_config *)config)->file);
    free(config);
}

void config_add_entry(struct buffer *contents, const char *key, const char *value)
{
    struct text text = text_of(value);
    if (text_is_plain(text) && !strpbrk(value, "#;'\"\\") && text_equal(trim(text), text)) {
        buffer_format(contents, "%s = %s\n", key, value);
        return;
    }
    buffer_format(contents, "%s = $'", key);
    for (const unsigned char *c = (const unsigned char *)value; *c; c++) {
        if (*c < ' ' || *c > '~')
            buffer_format(contents, "\\x%02x", *c);
        else
            buffer_format(contents, "%s%c", *c == '\\' || *c == '\'' ? "\\" : "", *c);
    }
    buffer_add_text(contents, TEXT("'\n"));
}

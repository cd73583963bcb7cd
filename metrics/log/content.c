#include "metrics/log/content.h"

#include "metrics/event/attribute.h"
#include "metrics/event/json.h"
#include "metrics/log/logfmt.h"
#include "metrics/log/prefix.h"

#define MESSAGE TEXT("message")

enum {
    TIME_FIELDS_MAX = 8 /* that are considered, of one line */
};

static uint64_t key_bit(struct text key)
{
    return UINT64_C(1) << (key.length ? (key.length * 5 + (size_t)key.data[0]) % 64 : 0);
}

static void index_keys(struct log_content *content)
{
    struct text rest = text_after(buffer_text(&content->fields), content->indexed);
    for (struct field field; fields_next(&rest, &field);)
        content->keys_seen |= key_bit(field.key);
    content->indexed = content->fields.length;
}

static inline bool find(struct log_content *content, struct text key, struct field *field)
{
    if (content->indexed < content->fields.length)
        index_keys(content);
    return (content->keys_seen & key_bit(key)) &&
           fields_find(buffer_text(&content->fields), key, field);
}

static inline bool lacks(struct log_content *content, struct text key)
{
    struct field field;
    return !find(content, key, &field);
}

/* Makes what was built in the scratch buffer the entry's fields. */
static void adopt_scratch(struct log_content *content)
{
    struct buffer fields = content->fields;
    content->fields = content->scratch;
    content->scratch = fields;
    content->indexed = 0;
}

/* `winners` replace the entry's fields of the same names. */
static void merge_fields(struct log_content *content, struct text winners)
{
    content->scratch.length = 0;
    fields_merge(&content->scratch, buffer_text(&content->fields), winners);
    adopt_scratch(content);
}

/* The length of NaN or the like at the start of `text`, or 0. */
static size_t non_number_length(struct text text)
{
    static const struct text words[] = {TEXT("NaN"), TEXT("Infinity"), TEXT("-Infinity")};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (text.length >= words[i].length &&
            memcmp(text.data, words[i].data, words[i].length) == 0)
            return words[i].length;
    return 0;
}

static bool is_spare_comma(struct text json)
{
    size_t at = 1;
    if (json.data[0] != ',')
        return false;
    while (at < json.length && (json.data[at] == ' ' || json.data[at] == '\t'))
        at++;
    return at == json.length || json.data[at] == '}' || json.data[at] == ']';
}

/* Python writes NaN and Infinity bare, and templates and arrays' items leave a comma at the end. */
static struct text mend_json(struct buffer *mended, struct text json)
{
    bool in_string = false;
    mended->length = 0;
    for (size_t length; json.length > 0; json = text_after(json, length)) {
        length = in_string ? 0 : non_number_length(json);
        if (length > 0) {
            buffer_format(mended, "\"%.*s\"", (int)length, json.data);
            continue;
        }
        in_string ^= json.data[0] == '"';
        length = json.data[0] == '\\' && json.length > 1 ? 2 : 1;
        if (in_string || !is_spare_comma(json))
            buffer_add(mended, json.data, length);
    }
    return buffer_text(mended);
}

static bool starts_object(struct text text)
{
    return text.length > 0 && text.data[0] == '{';
}

static inline bool read_json(struct log_content *content, struct text text)
{
    if (starts_object(text) && (json_to_all_fields(text, &content->fields, &content->replaced) ||
                                json_to_all_fields(mend_json(&content->scratch, text),
                                                   &content->fields, &content->replaced)))
        return true;
    content->replaced.length = 0;
    return false;
}

/* `rest` is `text` after its time and level. */
static bool read_syntax(struct log_content *content, struct text text, struct text rest)
{
    switch (content->format->syntax) {
    case SYNTAX_PLAIN:
        return false;
    case SYNTAX_JSON:
        return read_json(content, rest);
    case SYNTAX_LOGFMT:
        return logfmt_to_fields(rest, true, &content->fields, &content->scratch) ||
               logfmt_to_fields(text, true, &content->fields, &content->scratch);
    default:
        return read_json(content, rest) ||
               (logfmt_may_start(rest) &&
                logfmt_to_fields(rest, false, &content->fields, &content->scratch));
    }
}

/* `tail` is the lines after those that `regex` matched: they belong to the message. */
static inline void add_group(struct log_content *content, struct text name, struct text value,
                             struct text tail)
{
    if (!lacks(content, name))
        return;
    if (text_equal(name, MESSAGE)) {
        content->scratch.length = 0;
        buffer_add_text(&content->scratch, value);
        buffer_add_text(&content->scratch, tail);
        fields_add_string(&content->fields, name, buffer_text(&content->scratch));
    } else {
        log_add_value(&content->fields, name, value);
    }
    content->keys_seen |= key_bit(name);
    content->indexed = content->fields.length;
}

static void add_known_groups(struct log_content *content, const struct known_pattern *pattern)
{
    for (size_t i = 0; i < pattern->fields.count; i++) {
        struct text value;
        if (regex_group(pattern->regex, pattern->fields.items[i].number, &value) &&
            value.length > 0)
            add_group(content, pattern->fields.items[i].name, value, TEXT(""));
    }
}

/* Tries the first line, where ^ and $ mean what they usually do, and then the whole entry. */
static bool apply(struct log_content *content, struct regex *regex, struct text text)
{
    const char *newline = memchr(text.data, '\n', text.length);
    struct text subject = {text.data, newline ? (size_t)(newline - text.data) : text.length};
    if (!log_matches(&content->notices, regex, subject)) {
        subject = text;
        if (!newline || !log_matches(&content->notices, regex, subject))
            return false;
    }
    for (size_t group = 1; group <= regex_group_count(regex); group++) {
        struct text name = regex_group_name(regex, group), value;
        if (name.length > 0 && regex_group(regex, group, &value))
            add_group(content, name, value, text_after(text, subject.length));
    }
    return true;
}

/* The first that matches, or NULL. */
static const struct regex *apply_patterns(struct log_content *content, struct text text)
{
    for (size_t i = 0; i < content->format->pattern_count; i++)
        if (apply(content, content->format->patterns[i], text))
            return content->format->patterns[i];
    return NULL;
}

/* The spans' key; false if the entry lacks it. 7 and "7" are the same key. */
static bool read_key(struct log_content *content, uint64_t *key)
{
    struct field field;
    if (!content->format->span_key)
        return true;
    if (!find(content, text_of(content->format->span_key), &field))
        return false;
    if (field.type != FIELD_STRING) {
        content->scratch.length = 0;
        json_add_value(&content->scratch, &field);
        field.string = buffer_text(&content->scratch);
    }
    *key = text_hash(field.string);
    return true;
}

static bool is_success(struct text word)
{
    static const char *const words[] = {"ok", "success", "succeeded", "done", "passed", "0"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strlen(words[i]) == word.length && strncasecmp(words[i], word.data, word.length) == 0)
            return true;
    return false;
}

/* From the end pattern's own group only: a status that the line has anyway may be HTTP's. */
static void read_status(const struct regex *end_pattern, struct log_entry *entry)
{
    for (size_t group = 1; group <= regex_group_count(end_pattern); group++) {
        struct text value;
        struct field number;
        if (!text_equal(regex_group_name(end_pattern, group), TEXT("status")) ||
            !regex_group(end_pattern, group, &value) || value.length == 0)
            continue;
        bool is_number = json_read_number(value, &number) == value.length &&
                         number.type == FIELD_INT && number.integer == (int32_t)number.integer;
        entry->has_status = true;
        entry->status = is_number ? (int32_t)number.integer : !is_success(value);
        return;
    }
}

static enum log_role read_role(struct log_content *content, struct text text,
                               struct log_entry *entry)
{
    const struct log_format *format = content->format;
    if (!format->start_pattern)
        return ROLE_POINT;
    if (apply(content, format->end_pattern, text)) {
        read_status(format->end_pattern, entry);
        return ROLE_END;
    }
    return apply(content, format->start_pattern, text) ? ROLE_START : ROLE_POINT;
}

static __attribute__((noinline)) bool find_member(struct log_content *content, struct text path,
                                                  struct field *field)
{
    return attribute_read((struct attribute){ATTRIBUTE_FIELD, path},
                          &(struct event){.fields = buffer_text(&content->fields)}, TEXT(""), field,
                          &content->member);
}

/* A name such as log.level may be that of a member of a nested field. */
static inline bool find_named(struct log_content *content, const struct field_name *name,
                              struct field *field)
{
    return find(content, name->path, field) ||
           (name->outer.length > 0 && !lacks(content, name->outer) &&
            find_member(content, name->path, field));
}

static bool read_time_of(struct log_content *content, const struct field *field,
                         const struct known_format *format, int64_t *time)
{
    if (!format || format->time_formats.count == 0)
        format = &content->format->known.any;
    return timestamp_of_field(&content->prefixes.times, &format->time_formats, field, time);
}

/* A logger writes its own time before the data, which may have the same key. */
static bool read_replaced_time(struct log_content *content, struct text key,
                               const struct known_format *format, int64_t *time)
{
    struct field field;
    return content->replaced.length > 0 &&
           fields_find(buffer_text(&content->replaced), key, &field) &&
           read_time_of(content, &field, format, time);
}

/*
 * Of several usual fields that hold times, the others are data. The logger's own is the one that
 * the file's lines have, or is marked with @, or comes first or second. Failing those, one that is
 * written out beats a number.
 */
static bool read_usual_time(struct log_content *content, int64_t *time)
{
    enum {
        HABITUAL,
        MARKED,
        FIRST,
        SECOND_FIELD,
        WRITTEN,
        NUMBER,
        FALLBACK,
        RANK_COUNT
    };
    const struct known_formats *known = &content->format->known;
    const struct key_list *keys = &known->any.keys[KEY_TIME];
    struct field found[TIME_FIELDS_MAX], second;
    int ranks[TIME_FIELDS_MAX];
    size_t count = 0, habitual = content->prefixes.times.cursor->time_key;
    struct text rest = buffer_text(&content->fields);
    fields_next(&rest, &second);
    for (size_t i = 0; i < keys->count && count < TIME_FIELDS_MAX; i++) {
        if (!find(content, keys->items[i].path, &found[count]))
            continue;
        const struct field *field = &found[count];
        ranks[count++] = i >= keys->count - known->fallback_keys            ? FALLBACK
                         : i + 1 == habitual                                ? HABITUAL
                         : field->key.data[0] == '@'                        ? MARKED
                         : field->key.data < rest.data                      ? FIRST
                         : field->key.data == rest.data + FIELD_PREFIX_SIZE ? SECOND_FIELD
                         : field->type == FIELD_STRING                      ? WRITTEN
                                                                            : NUMBER;
    }
    for (size_t i = 0; i < count; i++)
        if (ranks[i] != FALLBACK && read_replaced_time(content, found[i].key, NULL, time))
            return true;
    for (int rank = 0; rank < RANK_COUNT && count > 0; rank++)
        for (size_t i = 0; i < count; i++)
            if (ranks[i] == rank && read_time_of(content, &found[i], NULL, time))
                return true;
    for (size_t i = 0; i < keys->count; i++)
        if (keys->items[i].outer.length > 0 && find_named(content, &keys->items[i], found) &&
            read_time_of(content, found, NULL, time))
            return true;
    return false;
}

/* Of a group of the section's `pattern` that has one of the usual names. */
static bool read_time_group(struct log_content *content, const struct regex *pattern, int64_t *time)
{
    const struct key_list *keys = &content->format->known.any.keys[KEY_TIME];
    struct field field;
    for (size_t i = 0; i < keys->count; i++)
        if (regex_has_group(pattern, keys->items[i].path) &&
            find(content, keys->items[i].path, &field) && read_time_of(content, &field, NULL, time))
            return true;
    return false;
}

/* What the user has pointed to beats the line's own stamp, and that beats a field. */
static bool read_time(struct log_content *content, const struct log_prefix *prefix,
                      const struct regex *pattern, int64_t *time)
{
    const char *configured = content->format->time_field;
    const struct key_list *keys = prefix->format ? &prefix->format->keys[KEY_TIME] : NULL;
    struct field field;
    if (configured ? read_replaced_time(content, text_of(configured), NULL, time) ||
                         (find_member(content, text_of(configured), &field) &&
                          read_time_of(content, &field, NULL, time))
                   : pattern && read_time_group(content, pattern, time))
        return true;
    for (size_t i = 0; keys && i < keys->count; i++)
        if (read_replaced_time(content, keys->items[i].path, prefix->format, time) ||
            (find_named(content, &keys->items[i], &field) &&
             read_time_of(content, &field, prefix->format, time)))
            return true;
    return !configured && !prefix->has_time && content->fields.length > 0 &&
           read_usual_time(content, time);
}

/* The first string among the fields that the line's format names, or else the usual ones. */
static bool find_usual(struct log_content *content, const struct known_format *format,
                       enum known_key key, struct field *field)
{
    const struct known_format *const formats[] = {format, &content->format->known.any};
    for (size_t which = format ? 0 : 1; which < COUNT_OF(formats); which++)
        for (size_t i = 0; i < formats[which]->keys[key].count; i++)
            if (find_named(content, &formats[which]->keys[key].items[i], field) &&
                field->type == FIELD_STRING)
                return true;
    return false;
}

void log_content_open(struct log_content *content, const struct log_format *format)
{
    content->format = format;
    content->prefixes.times =
        (struct timestamp_reader){.format = format, .notices = &content->notices};
    for (enum level level = LEVEL_NONE + 1; level < LEVEL_COUNT; level++) {
        content->scratch.length = 0;
        fields_add_string(&content->scratch, LEVEL_KEY, level_name(level));
        memcpy(content->levels[level].bytes, content->scratch.data, content->scratch.length);
        content->levels[level].length = content->scratch.length;
    }
}

void log_content_close(struct log_content *content)
{
    timestamp_reader_clear(&content->prefixes.times);
    buffer_free(&content->fields);
    buffer_free(&content->scratch);
    buffer_free(&content->member);
    buffer_free(&content->replaced);
    buffer_free(&content->file_field);
}

static inline void add_level(struct log_content *content, enum level level)
{
    const struct packed_level *packed = &content->levels[level];
    memcpy(buffer_reserve(&content->fields, sizeof packed->bytes), packed->bytes,
           sizeof packed->bytes);
    content->fields.length += packed->length;
}

/* `value` may be among the fields. */
static void add_copy(struct log_content *content, struct text key, struct text value)
{
    content->scratch.length = 0;
    fields_add_string(&content->scratch, key, value);
    buffer_add_text(&content->fields, buffer_text(&content->scratch));
}

/* Filters and the screen can count on `message`, and on `level` where there is any sign of one. */
static void add_usual_fields(struct log_content *content, struct text text,
                             const struct log_prefix *prefix, bool has_syntax)
{
    struct field field;
    bool needs_level = lacks(content, LEVEL_KEY);
    if (lacks(content, MESSAGE)) {
        if (has_syntax && find_usual(content, prefix->format, KEY_MESSAGE, &field))
            add_copy(content, MESSAGE, field.string);
        else
            fields_add_string(&content->fields, MESSAGE, text);
    }
    if (needs_level && has_syntax && find_usual(content, prefix->format, KEY_LEVEL, &field)) {
        enum level level =
            known_level(&content->format->known, prefix->format, field.string) ?: prefix->level;
        add_copy(content, LEVEL_KEY, level != LEVEL_NONE ? level_name(level) : field.string);
    } else if (needs_level) {
        add_level(content, prefix->level);
    }
}

/* For fields that are empty so far. False for a user's pattern, whose names may clash with others.
 */
static bool add_plain_groups(struct log_content *content, const struct known_pattern *pattern)
{
    for (size_t i = 0; pattern->is_built_in && i < pattern->fields.count; i++) {
        struct text value;
        if (regex_group(pattern->regex, pattern->fields.items[i].number, &value) &&
            value.length > 0)
            log_add_value(&content->fields, pattern->fields.items[i].name, value);
    }
    return pattern->is_built_in;
}

/* Most lines have nothing but a message and perhaps a level. False if more is to be done. */
static inline bool read_plain(struct log_content *content, struct text text,
                              const struct log_prefix *prefix)
{
    const struct log_format *format = content->format;
    struct text rest = prefix->rest;
    if (!format->is_simple || text.length > EVENT_FIELDS_MAX / 2 || starts_object(rest) ||
        (format->syntax == SYNTAX_AUTO && logfmt_may_start(rest)) ||
        (prefix->pattern && !add_plain_groups(content, prefix->pattern)) ||
        !fields_add_ascii(&content->fields, MESSAGE, text)) {
        content->fields.length = 0;
        return false;
    }
    add_level(content, prefix->level);
    buffer_add(&content->fields, content->file_field.data, content->file_field.length);
    return true;
}

/* It gives `prefix` the time of a field, where that counts. */
static __attribute__((noinline)) void read_fully(struct log_content *content, struct text text,
                                                 struct text known, struct log_prefix *prefix,
                                                 struct log_entry *entry)
{
    const struct log_format *format = content->format;
    content->indexed = content->keys_seen = content->replaced.length = 0;

    bool has_syntax = read_syntax(content, text, prefix->rest);
    if (known.length > 0)
        merge_fields(content, known);
    if (content->file_field.length > 0 && !lacks(content, LOG_FILE_KEY))
        merge_fields(content, buffer_text(&content->file_field));
    else
        buffer_add(&content->fields, content->file_field.data, content->file_field.length);
    const struct regex *pattern = apply_patterns(content, text);
    entry->unparsed = !has_syntax && !pattern &&
                      !(format->only && prefix->format == format->only) &&
                      (format->pattern_count > 0 || format->syntax >= SYNTAX_JSON || format->only ||
                       (format->syntax == SYNTAX_AUTO && starts_object(text)));
    entry->role = read_role(content, text, entry);
    if (prefix->pattern)
        add_known_groups(content, prefix->pattern);
    if (entry->role != ROLE_POINT && !read_key(content, &entry->key))
        entry->role = ROLE_POINT;

    int64_t time;
    if (!format->ignores_times && read_time(content, prefix, pattern, &time)) {
        prefix->time = time;
        prefix->has_time = prefix->is_stamp = true;
    }
    add_usual_fields(content, text, prefix, has_syntax || pattern || known.length > 0);

    if (content->fields.length > EVENT_FIELDS_MAX) {
        content->scratch.length = 0;
        fields_cut(&content->scratch, buffer_text(&content->fields), EVENT_FIELDS_MAX);
        adopt_scratch(content);
        entry->cut = true;
    }
}

void log_content_read(struct log_content *content, struct text text, struct text known,
                      struct log_entry *entry)
{
    struct log_cursor *cursor = content->prefixes.times.cursor;
    struct log_prefix prefix;
    content->fields.length = 0;
    entry->role = ROLE_POINT;
    if (content->wants_only_time && content->format->is_simple &&
        timestamp_starts_alike(&content->prefixes.times, text))
        prefix = (struct log_prefix){true, cursor->has_stamps, .time = cursor->last_time};
    else
        log_prefix_read(&content->prefixes, text, &prefix);
    if (!(content->wants_only_time && prefix.has_time && content->format->is_simple) &&
        (known.length > 0 || !read_plain(content, text, &prefix)))
        read_fully(content, text, known, &prefix, entry);
    entry->fields = buffer_text(&content->fields);
    entry->has_time = prefix.has_time && !content->format->ignores_times;
    if (entry->has_time) {
        cursor->last_time = prefix.time;
        cursor->has_stamps = prefix.is_stamp;
    }
    entry->time = cursor->last_time;
}

void log_content_read_at(struct log_content *content, struct text text, struct text known,
                         int64_t time, struct log_entry *entry)
{
    const unsigned of_times = (1U << DOUBT_MATCH) - 1;
    bool has_own_time = log_format_has_own_time(content->format);
    /* Doubts about a time that is not used are none. */
    unsigned muted = has_own_time ? 0 : of_times & ~content->notices.given;
    content->notices.given |= muted;
    content->prefixes.times.cursor->last_time = time;
    log_content_read(content, text, known, entry);
    content->notices.given &= ~muted;
    if (!has_own_time)
        entry->time = time;
    entry->has_time = true;
}

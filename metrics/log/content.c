#include "metrics/log/content.h"

#include "metrics/event/event.h"
#include "metrics/event/json.h"
#include "metrics/log/logfmt.h"
#include "metrics/log/prefix.h"

#define MESSAGE TEXT("message")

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
    return starts_object(text) &&
           (json_to_fields(text, &content->fields) ||
            json_to_fields(mend_json(&content->scratch, text), &content->fields));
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
               (memchr(rest.data, '=', rest.length) &&
                logfmt_to_fields(rest, false, &content->fields, &content->scratch));
    }
}

/* `tail` is the lines after those that `regex` matched: they belong to the message. */
static void add_groups(struct log_content *content, const struct regex *regex, struct text tail)
{
    for (size_t group = 1; group <= regex_group_count(regex); group++) {
        struct text name = regex_group_name(regex, group), value;
        if (name.length == 0 || !regex_group(regex, group, &value) || !lacks(content, name))
            continue;
        if (!text_equal(name, MESSAGE)) {
            fields_add_guessed(&content->fields, name, value);
            continue;
        }
        content->scratch.length = 0;
        buffer_add_text(&content->scratch, value);
        buffer_add_text(&content->scratch, tail);
        fields_add_string(&content->fields, name, buffer_text(&content->scratch));
    }
}

/* Tries the first line, where ^ and $ mean what they usually do, and then the whole entry. */
static bool apply(struct log_content *content, struct regex *regex, struct text text)
{
    const char *newline = memchr(text.data, '\n', text.length);
    struct text subject = {text.data, newline ? (size_t)(newline - text.data) : text.length};
    if (regex_match(regex, subject) != REGEX_YES) {
        subject = text;
        if (!newline || regex_match(regex, subject) != REGEX_YES)
            return false;
    }
    add_groups(content, regex, text_after(text, subject.length));
    return true;
}

static bool apply_patterns(struct log_content *content, struct text text)
{
    for (size_t i = 0; i < content->format->pattern_count; i++)
        if (apply(content, content->format->patterns[i], text))
            return true;
    return false;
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
        return read_key(content, &entry->key) ? ROLE_END : ROLE_POINT;
    }
    return apply(content, format->start_pattern, text) && read_key(content, &entry->key)
               ? ROLE_START
               : ROLE_POINT;
}

static bool read_time_field(struct log_content *content, int64_t *time)
{
    static const char *const usual[] = {"time", "timestamp", "ts",       "@timestamp", "@t",
                                        "t",    "asctime",   "datetime", "date"};
    const char *configured = content->format->time_field;
    const char *const *keys = configured ? &configured : usual;
    for (size_t i = 0; i < (configured ? 1 : COUNT_OF(usual)); i++) {
        struct field field;
        if (find(content, text_of(keys[i]), &field) &&
            timestamp_of_field(&content->prefixes.times, &field, time))
            return true;
    }
    return false;
}

/* Gives `key` the string in the field `other`, if it has no value of its own. */
static void copy_field(struct log_content *content, struct text key, struct text other)
{
    struct field field;
    if (!find(content, other, &field) || field.type != FIELD_STRING || !lacks(content, key))
        return;
    content->scratch.length = 0;
    fields_add_string(&content->scratch, key, field.string);
    buffer_add_text(&content->fields, buffer_text(&content->scratch));
}

/* Filters and the screen can count on `message`, and on `level` where there is any sign of one. */
static void add_usual_fields(struct log_content *content, struct text text, struct text level)
{
    if (content->fields.length > 0) {
        copy_field(content, MESSAGE, TEXT("msg"));
        copy_field(content, TEXT("level"), TEXT("severity"));
        copy_field(content, TEXT("level"), TEXT("levelname"));
        copy_field(content, TEXT("level"), TEXT("lvl"));
    }
    bool needs_level = level.length > 0 && lacks(content, TEXT("level"));
    if (lacks(content, MESSAGE))
        fields_add_string(&content->fields, MESSAGE, text);
    if (needs_level)
        fields_add(&content->fields, &(struct field){TEXT("level"), FIELD_STRING, .string = level});
}

/* Most lines have nothing but a message and perhaps a level. False if more is to be done. */
static inline bool read_plain(struct log_content *content, struct text text,
                              const struct log_prefix *prefix, struct log_entry *entry)
{
    const struct log_format *format = content->format;
    struct text rest = prefix->rest;
    if (format->pattern_count > 0 || format->start_pattern || format->syntax >= SYNTAX_JSON ||
        text.length > EVENT_FIELDS_MAX / 2 || starts_object(rest) ||
        (format->syntax == SYNTAX_AUTO && memchr(rest.data, '=', rest.length)) ||
        !fields_add_ascii(&content->fields, MESSAGE, text))
        return false;
    if (prefix->level.length > 0)
        fields_add_ascii(&content->fields, TEXT("level"), prefix->level);
    buffer_add(&content->fields, content->file_field.data, content->file_field.length);
    entry->role = ROLE_POINT;
    entry->time = prefix->time;
    entry->has_time = prefix->has_time && !format->ignores_times;
    entry->fields = buffer_text(&content->fields);
    return true;
}

/* `known_prefix` is NULL if it has yet to be read. */
static __attribute__((noinline)) void read_fully(struct log_content *content, struct text text,
                                                 struct text known,
                                                 const struct log_prefix *known_prefix,
                                                 struct log_entry *entry)
{
    const struct log_format *format = content->format;
    struct log_prefix prefix = {0};
    content->indexed = content->keys_seen = 0;

    bool allows_json = format->syntax == SYNTAX_AUTO || format->syntax == SYNTAX_JSON;
    bool parsed = allows_json && read_json(content, text);
    if (!parsed) {
        if (known_prefix)
            prefix = *known_prefix;
        else
            log_prefix_read(&content->prefixes, text, &prefix);
        parsed = read_syntax(content, text, prefix.rest);
    }
    if (known.length > 0)
        merge_fields(content, known);
    if (content->file_field.length > 0 && !lacks(content, LOG_FILE_KEY))
        merge_fields(content, buffer_text(&content->file_field));
    else
        buffer_add(&content->fields, content->file_field.data, content->file_field.length);
    parsed |= apply_patterns(content, text);
    entry->unparsed = !parsed && (format->pattern_count > 0 || format->syntax >= SYNTAX_JSON ||
                                  (allows_json && starts_object(text)));
    entry->role = read_role(content, text, entry);

    entry->time = prefix.time;
    entry->has_time =
        !format->ignores_times &&
        ((content->fields.length > 0 && read_time_field(content, &entry->time)) || prefix.has_time);
    add_usual_fields(content, text, prefix.level);

    if (content->fields.length > EVENT_FIELDS_MAX) {
        content->scratch.length = 0;
        fields_cut(&content->scratch, buffer_text(&content->fields), EVENT_FIELDS_MAX);
        adopt_scratch(content);
        entry->cut = true;
    }
    entry->fields = buffer_text(&content->fields);
}

void log_content_read(struct log_content *content, struct text text, struct text known,
                      struct log_entry *entry)
{
    struct log_prefix prefix;
    content->fields.length = 0;
    if (known.length > 0 || starts_object(text)) {
        read_fully(content, text, known, NULL, entry);
        return;
    }
    log_prefix_read(&content->prefixes, text, &prefix);
    if (!read_plain(content, text, &prefix, entry))
        read_fully(content, text, known, &prefix, entry);
}

#include "metrics/event/json.h"

/* Past MEMBERS_MAX, finding repeated keys would cost more than any real object is worth. */
enum {
    DEPTH_MAX = 64,
    MEMBERS_MAX = 8192
};

struct json_parser {
    const char *at, *end;
    struct buffer key, string; /* where text with escapes is decoded */
    struct buffer nested;
    struct buffer *replaced; /* or NULL */
};

static struct text rest_of(const struct json_parser *parser)
{
    return (struct text){parser->at, parser->end - parser->at};
}

/* The next character that is not white space, or NUL at the end. */
static inline char peek(struct json_parser *parser)
{
    for (; parser->at < parser->end; parser->at++) {
        char c = *parser->at;
        if (c != ' ' && c != '\t' && c != '\n' && c != '\r')
            return c;
    }
    return '\0';
}

static inline bool take(struct json_parser *parser, char expected)
{
    if (peek(parser) != expected)
        return false;
    parser->at++;
    return true;
}

static bool take_word(struct json_parser *parser, struct text word)
{
    if (rest_of(parser).length < word.length || memcmp(parser->at, word.data, word.length) != 0)
        return false;
    parser->at += word.length;
    return true;
}

/* Takes \uXXXX if its value is from `low` to `high`. */
static bool take_code_unit(struct json_parser *parser, uint32_t low, uint32_t high, uint32_t *unit)
{
    uint8_t bytes[2];

    if (parser->end - parser->at < 6 || memcmp(parser->at, "\\u", 2) != 0 ||
        !text_decode_hex((struct text){parser->at + 2, 4}, bytes, 2))
        return false;
    *unit = (uint32_t)bytes[0] << 8 | bytes[1];
    if (*unit < low || *unit > high)
        return false;
    parser->at += 6;
    return true;
}

static bool take_escape(struct json_parser *parser, struct buffer *decoded)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    uint32_t first, second;

    if (take_code_unit(parser, 0, 0xffff, &first)) {
        if (first >= 0xd800 && first < 0xdc00 && take_code_unit(parser, 0xdc00, 0xdfff, &second))
            first = 0x10000 + ((first - 0xd800) << 10) + (second - 0xdc00);
        buffer_add_code_point(decoded, first);
        return true;
    }
    const char *letter =
        parser->end - parser->at < 2 ? NULL : memchr(letters, parser->at[1], sizeof letters - 1);
    if (!letter)
        return false;
    buffer_add_char(decoded, meanings[letter - letters]);
    parser->at += 2;
    return true;
}

/* Takes all up to the next quote or backslash. */
static struct text take_run(struct json_parser *parser)
{
    const char *start = parser->at, *at = start;

    while (parser->end - at >= 8 &&
           !((int)word_has_byte(word_at(at), '"') | word_has_byte(word_at(at), '\\')))
        at += 8;
    while (at < parser->end && *at != '"' && *at != '\\')
        at++;
    parser->at = at;
    return (struct text){start, at - start};
}

static bool take_string(struct json_parser *parser, struct buffer *decoded, struct text *string)
{
    if (!take(parser, '"'))
        return false;
    *string = take_run(parser);
    if (take(parser, '"'))
        return true;
    decoded->length = 0;
    buffer_add_text(decoded, *string);
    do {
        if (!take_escape(parser, decoded))
            return false;
        buffer_add_text(decoded, take_run(parser));
    } while (!take(parser, '"'));
    *string = buffer_text(decoded);
    return true;
}

/* A string comes as it stood, not yet valid UTF-8. */
static bool take_scalar(struct json_parser *parser, struct field *field)
{
    switch (peek(parser)) {
    case '"':
        field->type = FIELD_STRING;
        return take_string(parser, &parser->string, &field->string);
    case 't':
    case 'f':
        field->type = FIELD_BOOL;
        field->boolean = take_word(parser, TEXT("true"));
        return field->boolean || take_word(parser, TEXT("false"));
    case 'n':
        field->type = FIELD_JSON;
        field->string = TEXT("null");
        return take_word(parser, field->string);
    default: {
        size_t length = json_read_number(rest_of(parser), field);
        if (length > 0)
            field_keep_spelling(field, (struct text){parser->at, length});
        parser->at += length;
        return length > 0;
    }
    }
}

/* Takes any value, and writes it again, compact and clean, to parser->nested. */
static bool take_nested(struct json_parser *parser, int depth)
{
    char open = peek(parser), close = open == '{' ? '}' : ']';
    struct field field;

    if (open != '{' && open != '[') {
        if (!take_scalar(parser, &field))
            return false;
        json_add_value(&parser->nested, &field);
        return true;
    }
    if (depth == DEPTH_MAX)
        return false;
    buffer_add_char(&parser->nested, *parser->at++);
    for (bool first = true; !take(parser, close); first = false) {
        if (!first && !take(parser, ','))
            return false;
        if (!first)
            buffer_add_char(&parser->nested, ',');
        if (open == '{') {
            if (!take_string(parser, &parser->string, &field.key) || !take(parser, ':'))
                return false;
            json_add_string(&parser->nested, field.key);
            buffer_add_char(&parser->nested, ':');
        }
        if (!take_nested(parser, depth + 1))
            return false;
    }
    buffer_add_char(&parser->nested, close);
    return true;
}

static bool take_member(struct json_parser *parser, struct buffer *fields)
{
    struct field field;

    if (!take_string(parser, &parser->key, &field.key) || !take(parser, ':'))
        return false;
    if (peek(parser) == '{' || peek(parser) == '[') {
        parser->nested.length = 0;
        if (!take_nested(parser, 0))
            return false;
        fields_add_json(fields, field.key, buffer_text(&parser->nested));
    } else if (!take_scalar(parser, &field)) {
        return false;
    } else if (field.type == FIELD_STRING) {
        fields_add_string(fields, field.key, field.string);
    } else {
        fields_add(fields, &field);
    }
    return true;
}

/* Removes the field from `start` to `end` that has the key, if there is one. */
static void remove_field(struct buffer *fields, size_t start, size_t end, struct text key,
                         struct buffer *replaced)
{
    struct text rest = {fields->data + start, end - start};
    struct field field;

    for (size_t at = start; fields_next(&rest, &field); at = end - rest.length) {
        if (text_equal(field.key, key)) {
            size_t next = end - rest.length;
            if (replaced)
                buffer_add(replaced, fields->data + at, next - at);
            memmove(fields->data + at, fields->data + next, fields->length - next);
            fields->length -= next - at;
            return;
        }
    }
}

static unsigned rough_hash(struct text key)
{
    unsigned hash = 0;

    for (size_t i = 0; i < key.length; i++)
        hash = hash * 33 + (uint8_t)key.data[i];
    return hash;
}

static bool take_object(struct json_parser *parser, struct buffer *fields)
{
    uint64_t keys_seen[4] = {0}; /* a bit a hash: most keys are known to be new without a search */
    size_t start = fields->length;

    if (!take(parser, '{'))
        return false;
    for (size_t members = 0; !take(parser, '}'); members++) {
        size_t member = fields->length;
        if (members == MEMBERS_MAX || (members > 0 && !take(parser, ',')) ||
            !take_member(parser, fields))
            return false;
        struct text added = text_after(buffer_text(fields), member);
        struct field field = {0};
        fields_next(&added, &field);
        struct text key = field.key;
        unsigned hash = rough_hash(key);
        uint64_t bit = UINT64_C(1) << (hash & 63);
        uint64_t *word = &keys_seen[(hash >> 6) % COUNT_OF(keys_seen)];
        if (*word & bit)
            remove_field(fields, start, member, key, parser->replaced);
        *word |= bit;
    }
    return peek(parser) == '\0' && parser->at == parser->end;
}

bool json_to_fields(struct text json, struct buffer *fields)
{
    return json_to_all_fields(json, fields, NULL);
}

bool json_to_all_fields(struct text json, struct buffer *fields, struct buffer *replaced)
{
    if (json.length == 0)
        return false;
    struct json_parser parser = {
        .at = json.data, .end = json.data + json.length, .replaced = replaced};
    size_t start = fields->length;
    bool valid = take_object(&parser, fields);

    if (!valid)
        fields->length = start;
    if (parser.key.data || parser.string.data || parser.nested.data) {
        buffer_free(&parser.key);
        buffer_free(&parser.string);
        buffer_free(&parser.nested);
    }
    return valid;
}

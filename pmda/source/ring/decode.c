#include "pmda/source/ring/decode.h"

#include "metrics/event/json.h"
#include "pmda/source/ring/message.h"

_Static_assert((int)RING_FIELDS_MAX <= (int)REPEATED_FIELDS_MAX, "any point can be repeated");

/* What is left of a record. */
struct record_bytes {
    const char *at, *end;
};

static inline bool take(struct record_bytes *bytes, void *value, size_t size)
{
    if ((size_t)(bytes->end - bytes->at) < size)
        return false;
    memcpy(value, bytes->at, size);
    bytes->at += size;
    return true;
}

static inline bool take_text(struct record_bytes *bytes, struct text *text, size_t length)
{
    if ((size_t)(bytes->end - bytes->at) < length)
        return false;
    *text = (struct text){bytes->at, length};
    bytes->at += length;
    return true;
}

/* The head of the record at `position`, and all of its bytes. */
static inline bool record_at(const struct chunk_decoder *decoder, size_t position,
                             struct ring_record *head, struct record_bytes *bytes)
{
    if (decoder->size - position < sizeof *head)
        return false;
    memcpy(head, decoder->data + position, sizeof *head);
    if (head->size < sizeof *head || head->size % 8 || head->size > decoder->size - position)
        return false;
    *bytes = (struct record_bytes){decoder->data + position, decoder->data + position + head->size};
    return true;
}

/* Takes in an anchor, a context or a definition. */
static bool note_setting(struct chunk_decoder *decoder, struct ring_record head,
                         struct record_bytes bytes)
{
    if (head.kind == KIND_ANCHOR)
        return take(&bytes, &decoder->anchor, sizeof decoder->anchor);
    if (head.kind == KIND_CONTEXT) {
        bool is_whole = take(&bytes, &decoder->context, sizeof decoder->context);
        decoder->blank.pid = decoder->context.pid;
        memcpy(decoder->blank.trace, decoder->context.trace, sizeof decoder->blank.trace);
        return is_whole;
    }
    if (head.kind != KIND_DEFINITION || head.definition >= RING_DEFINITIONS)
        return false;
    decoder->definitions[head.definition].offset = bytes.at - decoder->data + 1;
    decoder->definitions[head.definition].is_parsed = false;
    return true;
}

void decoder_start(struct chunk_decoder *decoder, const char *data, size_t size, size_t position)
{
    decoder->data = data;
    decoder->size = size;
    decoder->anchor.head.kind = decoder->context.head.kind = 0;
    for (size_t i = 0; i < RING_DEFINITIONS; i++)
        decoder->definitions[i].offset = 0;

    struct ring_record head;
    struct record_bytes bytes;
    for (size_t at = 0; at < position && record_at(decoder, at, &head, &bytes); at += head.size)
        if (head.kind <= KIND_DEFINITION)
            note_setting(decoder, head, bytes);
    decoder->position = min_size(position, size);
}

static bool parse_keys(struct parsed_definition *definition, struct record_bytes bytes)
{
    struct text keys[RING_FIELDS_MAX];
    definition->keys = bytes.at;
    definition->hidden = definition->unsigned_ones = 0;
    definition->has_only_integers = !definition->has_format;
    definition->integers.length = 0;
    for (size_t i = 0; i < definition->field_count; i++) {
        uint8_t prefix[2];
        if (!take(&bytes, prefix, sizeof prefix) || !take_text(&bytes, &keys[i], prefix[1]) ||
            prefix[0] < RING_INT || prefix[0] > RING_OBJECT)
            return false;
        definition->has_only_integers &= prefix[0] <= RING_UINT;
        definition->unsigned_ones |= (uint64_t)(prefix[0] == RING_UINT) << i;
        for (size_t earlier = 0; earlier < i; earlier++)
            if (text_equal(keys[earlier], keys[i]))
                definition->hidden |= UINT64_C(1) << earlier;
    }
    definition->has_only_integers &= !definition->hidden;
    return true;
}

static bool parse_definition(const struct chunk_decoder *decoder,
                             struct parsed_definition *definition)
{
    struct ring_definition stored;
    struct record_bytes bytes;
    if (!record_at(decoder, definition->offset - 1, &stored.head, &bytes) ||
        !take(&bytes, &stored, sizeof stored) || stored.field_count > RING_FIELDS_MAX ||
        !take_text(&bytes, &definition->name, stored.name_length) ||
        !take_text(&bytes, &definition->format, stored.format_length))
        return false;
    definition->source = stored.source == RING_SHELL ? SOURCE_SHELL : SOURCE_MARKER;
    definition->has_format = stored.has_format;
    definition->field_count = stored.field_count;
    return definition->is_parsed = parse_keys(definition, bytes);
}

static inline struct parsed_definition *find_definition(struct chunk_decoder *decoder,
                                                        uint8_t index)
{
    static struct parsed_definition none = {.source = SOURCE_MARKER};
    if (index >= RING_DEFINITIONS)
        return index == RING_NO_DEFINITION ? &none : NULL;
    struct parsed_definition *definition = &decoder->definitions[index];
    if (!definition->offset || !(definition->is_parsed || parse_definition(decoder, definition)))
        return NULL;
    return definition;
}

/* `keys` has been checked by parse_keys(). */
static inline bool take_field(const char **keys, struct record_bytes *bytes, struct text *key,
                              struct stored_value *field)
{
    field->type = (uint8_t)(*keys)[0];
    *key = (struct text){*keys + 2, (uint8_t)(*keys)[1]};
    *keys = key->data + key->length;
    if (field->type < RING_STRING)
        return take(bytes, &field->integer, sizeof field->integer);

    uint16_t length;
    return take(bytes, &length, sizeof length) && take_text(bytes, &field->text, length);
}

static inline void add_field(struct buffer *fields, struct text key,
                             const struct stored_value *field)
{
    if (field->type == RING_INT)
        fields_add_int(fields, key, field->integer);
    else if (field->type == RING_UINT)
        fields_add_uint(fields, key, (uint64_t)field->integer);
    else if (field->type == RING_DOUBLE)
        fields_add_double(fields, key, field->real);
    else if (field->type == RING_BOOL)
        fields_add_bool(fields, key, field->integer != 0);
    else if (field->type == RING_BYTES)
        fields_add_bytes(fields, key, field->text.data, field->text.length);
    else if (field->type == RING_WORD)
        fields_add_guessed(fields, key, field->text);
    else
        fields_add_string(fields, key, field->text);
}

static inline bool read_fields(struct buffer *fields, const struct parsed_definition *definition,
                               struct record_bytes *bytes)
{
    const char *keys = definition->keys;
    for (size_t i = 0; i < definition->field_count; i++) {
        struct stored_value field = {0};
        struct text key;
        if (!take_field(&keys, bytes, &key, &field))
            return false;
        if (field.type == RING_OBJECT && definition->field_count == 1 &&
            json_to_fields(field.text, fields))
            return true;
        if (!(definition->hidden >> i & 1))
            add_field(fields, key, &field);
    }
    return true;
}

/* The usual record of a busy marker. Its keys are packed once, and only the values change. */
static inline bool read_integers(struct parsed_definition *definition, struct record_bytes *bytes)
{
    if (definition->integers.length == 0) {
        if (read_fields(&definition->integers, definition, bytes))
            return true;
        definition->integers.length = 0;
        return false;
    }
    char *field = definition->integers.data;
    for (size_t i = 0, count = definition->field_count; i < count; i++) {
        int64_t value;
        if (!take(bytes, &value, sizeof value))
            return false;
        field[0] = value < 0 && (definition->unsigned_ones >> i & 1) ? FIELD_UINT : FIELD_INT;
        field = mempcpy(field + FIELD_PREFIX_SIZE + (uint8_t)field[1], &value, sizeof value);
    }
    return true;
}

/* Arguments have no keys. A field that has one is the producer's cut=true. */
static bool read_message(struct chunk_decoder *decoder, const struct parsed_definition *definition,
                         struct record_bytes *bytes)
{
    struct stored_value arguments[RING_FIELDS_MAX];
    struct text key = {0};
    arguments[0] = (struct stored_value){0}; /* for the compiler, where there are none */
    const char *keys = definition->keys;
    for (size_t i = 0; i < definition->field_count; i++)
        if (!take_field(&keys, bytes, &key, &arguments[i]))
            return false;
    decoder->message.length = 0;
    message_format(&decoder->message, definition->format, arguments, definition->field_count);
    fields_add_string(&decoder->fields, TEXT("message"), buffer_text(&decoder->message));
    if (key.length)
        fields_add_bool(&decoder->fields, TEXT("cut"), true);
    return true;
}

static inline int64_t on_wanted_clock(const struct chunk_decoder *decoder, int64_t raw)
{
    const struct ring_anchor *anchor = &decoder->anchor;
    return decoder->wants_wall ? wrapping_add(anchor->wall, wrapping_sub(raw, anchor->raw)) : raw;
}

static inline int64_t time_written(const struct chunk_decoder *decoder, uint32_t ticks)
{
    uint64_t since_anchor =
        decoder->anchor.ticks_are_tsc ? ticks * decoder->tsc_period >> 32 : ticks;
    return wrapping_add(decoder->anchor.raw, (int64_t)since_anchor);
}

static bool read_span(const struct chunk_decoder *decoder, struct record_bytes *bytes,
                      struct decoded_record *record)
{
    struct event_head *head = &record->event.head;
    struct ring_span span;
    if (!take(bytes, &span, sizeof span))
        return false;
    head->type = record->kind == KIND_LOSS ? EVENT_LOSS : EVENT_SPAN;
    head->id = span.id;
    head->has_status = (span.flags & SPAN_HAS_STATUS) != 0;
    head->status = span.status;
    head->state = span.flags & SPAN_WAS_CUT_SHORT ? SPAN_UNFINISHED : SPAN_DONE;
    record->flags = span.flags;
    if (record->kind != KIND_SPAN)
        return true;
    int64_t end;
    if (!take(bytes, &end, sizeof end))
        return false;
    head->duration = max_i64(wrapping_sub(on_wanted_clock(decoder, end), head->time), 0);
    return true;
}

static inline bool read_event(struct chunk_decoder *decoder, struct ring_record stored,
                              struct record_bytes bytes, struct decoded_record *record)
{
    struct parsed_definition *definition = find_definition(decoder, stored.definition);
    record->kind = stored.kind & KIND_MASK;
    if (!definition || !decoder->anchor.head.kind || !decoder->context.head.kind ||
        record->kind < KIND_POINT || record->kind > KIND_LOSS)
        return false;

    struct event_head *head = &record->event.head;
    *head = decoder->blank;
    head->source = definition->source;
    head->tid = definition->source == SOURCE_SHELL ? 0 : decoder->context.tid;
    int64_t time = record->written = time_written(decoder, stored.ticks);
    bytes.at += sizeof stored;
    if (((stored.kind & KIND_HAS_PARENT) && !take(&bytes, &head->parent, sizeof head->parent)) ||
        ((stored.kind & KIND_HAS_TIME) && !take(&bytes, &time, sizeof time)))
        return false;
    head->time = on_wanted_clock(decoder, time);
    record->event.name = definition->name;

    if (record->kind == KIND_GAUGE)
        return take(&bytes, &record->value, sizeof record->value);
    if (record->kind != KIND_POINT && !read_span(decoder, &bytes, record))
        return false;
    if (definition->has_only_integers) {
        bool is_whole = read_integers(definition, &bytes);
        record->event.fields = buffer_text(&definition->integers);
        return is_whole;
    }
    decoder->fields.length = 0;
    bool is_whole = definition->has_format ? read_message(decoder, definition, &bytes)
                                           : read_fields(&decoder->fields, definition, &bytes);
    record->event.fields = buffer_text(&decoder->fields);
    return is_whole;
}

enum decode_result decoder_next(struct chunk_decoder *decoder, struct decoded_record *record)
{
    while (decoder->position < decoder->size) {
        struct ring_record head;
        struct record_bytes bytes;
        if (!record_at(decoder, decoder->position, &head, &bytes))
            return DECODE_DAMAGED;
        decoder->last = decoder->position;
        decoder->position += head.size;
        if (head.kind > KIND_DEFINITION)
            return read_event(decoder, head, bytes, record) ? DECODE_RECORD : DECODE_DAMAGED;
        if (!note_setting(decoder, head, bytes))
            return DECODE_DAMAGED;
    }
    return DECODE_END;
}

/* An unsigned number has another type once it is above INT64_MAX. */
static bool has_same_types(const char *values, const char *model, uint64_t unsigned_ones)
{
    for (; unsigned_ones; unsigned_ones &= unsigned_ones - 1) {
        size_t at = __builtin_ctzll(unsigned_ones) * sizeof(uint64_t);
        if ((int64_t)(word_at(values + at) ^ word_at(model + at)) < 0)
            return false;
    }
    return true;
}

/* A record with the same kind, definition and size is as sound as the one that was checked. */
struct repeated_points decoder_find_repeats(struct chunk_decoder *decoder, int64_t shift)
{
    const char *model = decoder->data + decoder->last, *at = decoder->data + decoder->position;
    struct ring_record first, head;
    memcpy(&first, model, sizeof first);
    const struct parsed_definition *definition = find_definition(decoder, first.definition);
    bool has_parent = first.kind & KIND_HAS_PARENT;
    size_t values = sizeof first + (has_parent ? sizeof(uint64_t) : 0), count = 0;
    size_t most = min_size((decoder->size - decoder->position) / first.size, REPEATS_MAX);

    if (!definition->has_only_integers || (first.kind & KIND_HAS_TIME))
        return (struct repeated_points){0};
    for (; count < most; count++, at += first.size) {
        memcpy(&head, at, sizeof head);
        if (memcmp(at, model, offsetof(struct ring_record, ticks)) != 0 ||
            (has_parent && word_at(at + sizeof head) != word_at(model + sizeof head)) ||
            !has_same_types(at + values, model + values, definition->unsigned_ones))
            break;
        decoder->times[count] = wrapping_add(time_written(decoder, head.ticks), shift);
    }
    return (struct repeated_points){count, definition->field_count, decoder->times,
                                    decoder->data + decoder->position + values, first.size};
}

int64_t decoder_pass_over(struct chunk_decoder *decoder, const struct repeated_points *repeats,
                          size_t count)
{
    struct ring_record last;
    decoder->position += count * repeats->stride;
    memcpy(&last, decoder->data + decoder->position - repeats->stride, sizeof last);
    return time_written(decoder, last.ticks);
}

void decoder_free(struct chunk_decoder *decoder)
{
    for (size_t i = 0; i < RING_DEFINITIONS; i++)
        buffer_free(&decoder->definitions[i].integers);
    buffer_free(&decoder->fields);
    buffer_free(&decoder->message);
}

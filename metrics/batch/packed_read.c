#include "metrics/batch/packed.h"
#include "metrics/event/json.h"

#include <endian.h>
#include <stdlib.h>
#include <zstd.h>

/* Reading past the end gives zeros and sets `damaged`, so that it is checked once an event. */
struct packed_input {
    struct text rest;
    bool damaged;
};

struct packed_reader {
    struct packed_state state;
    struct packed_input input;
    uint64_t events;
    /* Inside a bundle: what follows it. */
    bool is_in_bundle;
    struct text after_bundle;
    uint64_t events_after_bundle;
    struct packed_slot *last_slot;
    struct buffer body, fields, scratch;
    ZSTD_DCtx *decompressor;
};

struct packed_reader *packed_reader_new(void)
{
    return must_calloc(1, sizeof(struct packed_reader));
}

void packed_reader_free(struct packed_reader *reader)
{
    if (!reader)
        return;
    packed_state_free(&reader->state);
    buffer_free(&reader->body);
    buffer_free(&reader->fields);
    buffer_free(&reader->scratch);
    ZSTD_freeDCtx(reader->decompressor);
    free(reader);
}

static inline struct text take_bytes(struct packed_input *input, uint64_t length)
{
    if (length > input->rest.length) {
        input->damaged = true;
        length = 0;
    }
    struct text bytes = {input->rest.data, length};
    input->rest = text_after(input->rest, length);
    return bytes;
}

static inline uint8_t take_byte(struct packed_input *input)
{
    struct text byte = take_bytes(input, 1);

    return byte.length ? (uint8_t)byte.data[0] : 0;
}

static inline uint64_t take_varint(struct packed_input *input)
{
    struct text rest = input->rest;
    uint64_t value = 0;

    for (size_t i = 0; i < rest.length && i < VARINT_MAX; i++) {
        uint8_t byte = (uint8_t)rest.data[i];
        value |= (uint64_t)(byte & 0x7f) << 7 * i;
        if (byte < 0x80) {
            input->rest = (struct text){rest.data + i + 1, rest.length - i - 1};
            return value;
        }
    }
    input->damaged = true;
    return 0;
}

/* Times and ids take several bytes, and a branch for each would often be mispredicted. */
static inline __attribute__((always_inline)) uint64_t take_long_varint(struct packed_input *input)
{
    struct text rest = input->rest;

    if (rest.length < VARINT_MAX)
        return take_varint(input);
    uint64_t word = le64toh(word_at(rest.data)), stops = ~word & EVERY_BYTE(0x80);
    uint64_t value = word & (stops ^ (stops - 1));
    size_t length;

    value = (value & 0x007f007f007f007f) | (value & 0x7f007f007f007f00) >> 1;
    value = (value & 0x00003fff00003fff) | (value & 0x3fff00003fff0000) >> 2;
    value = (value & 0x000000000fffffff) | (value & 0x0fffffff00000000) >> 4;
    if (stops) {
        length = (size_t)__builtin_ctzll(stops) / 8 + 1;
    } else {
        uint64_t ninth = (uint8_t)rest.data[8], tenth = (uint8_t)rest.data[9] * (ninth >> 7);
        value |= (ninth & 0x7f) << 56 | tenth << 63;
        length = 9 + (ninth >> 7);
        input->damaged |= tenth >= 0x80;
    }
    input->rest = text_after(rest, length);
    return value;
}

static inline int64_t take_difference(struct packed_input *input, int64_t last)
{
    return wrapping_add(last, unzigzag(take_long_varint(input)));
}

static inline struct text take_text(struct packed_input *input)
{
    return take_bytes(input, take_varint(input));
}

static bool decompress(struct packed_reader *reader)
{
    struct text frame = reader->input.rest;
    unsigned long long size = ZSTD_getFrameContentSize(frame.data, frame.length);

    if (!reader->decompressor)
        reader->decompressor = ZSTD_createDCtx();
    if (size > PACKED_BODY_MAX || !reader->decompressor)
        return false;
    char *body = buffer_reserve(&reader->body, size);
    reader->input.rest = (struct text){body, size};
    return ZSTD_decompressDCtx(reader->decompressor, body, size, frame.data, frame.length) == size;
}

/* A bundle starts from nothing, and so does what follows it. */
static void start_on(struct packed_reader *reader, struct text body, uint64_t events,
                     bool is_in_bundle)
{
    packed_state_reset(&reader->state);
    reader->input = (struct packed_input){.rest = body};
    reader->events = events;
    reader->is_in_bundle = is_in_bundle;
    reader->last_slot = NULL;
}

void packed_open_bundle(struct packed_reader *reader, const struct event_bundle *bundle)
{
    start_on(reader, bundle->body, bundle->count, true);
    reader->events_after_bundle = 0;
}

bool packed_open(struct packed_reader *reader, struct text value, struct batch_header *header,
                 struct error *error)
{
    struct packed_input *input = &reader->input;

    start_on(reader, value, 0, false);
    reader->events_after_bundle = 0;
    if (!text_equal(take_bytes(input, strlen(PACKED_MAGIC)), TEXT(PACKED_MAGIC)))
        return error_set(error, "a value is not a packed block of events");
    unsigned version = take_byte(input);
    if (version > PACKED_VERSION)
        return error_set(error,
                         "events are packed in format %u, and this release reads %d: upgrade Weave",
                         version, PACKED_VERSION);
    if (version > 0 && input->rest.length == 0)
        return true;
    header->stream = take_varint(input);
    header->sequence = take_varint(input);
    header->resume.epoch = take_varint(input);
    header->resume.index = take_varint(input);
    header->more = take_varint(input);
    uint64_t events = take_varint(input);
    if (version >= 2) {
        header->losses.surplus = take_varint(input);
        header->losses.uncounted = take_varint(input);
    }
    if ((take_byte(input) && !decompress(reader)) || input->damaged)
        return error_set(error, "a packed block of events is damaged");
    reader->events = events;
    return true;
}

/* Whether the next event is the first of a sound bundle, and what follows that bundle. */
static bool find_bundle(const struct packed_reader *reader, struct event_bundle *bundle,
                        struct text *after, uint64_t *events_after)
{
    if (reader->is_in_bundle && reader->events > 0)
        return false;
    struct packed_input input = {reader->is_in_bundle ? reader->after_bundle : reader->input.rest,
                                 false};
    uint64_t events = reader->is_in_bundle ? reader->events_after_bundle : reader->events;

    if (events == 0 || take_varint(&input) != PACKED_BUNDLE)
        return false;
    bundle->count = take_varint(&input);
    bundle->start = take_difference(&input, 0);
    bundle->end = take_difference(&input, bundle->start);
    bundle->body = take_text(&input);
    *after = input.rest;
    *events_after = events - bundle->count;
    return !input.damaged && bundle->count > 0 &&
           bundle->count <= min_size(events, bundle->body.length);
}

bool packed_peek_bundle(const struct packed_reader *reader, struct event_bundle *bundle)
{
    return find_bundle(reader, bundle, &(struct text){0}, &(uint64_t){0});
}

void packed_skip_bundle(struct packed_reader *reader)
{
    struct text after;
    uint64_t events_after;

    if (find_bundle(reader, &(struct event_bundle){0}, &after, &events_after))
        start_on(reader, after, events_after, false);
}

static void cross_edge_of_bundle(struct packed_reader *reader)
{
    struct event_bundle bundle;
    struct text after;
    uint64_t events_after;

    if (find_bundle(reader, &bundle, &after, &events_after)) {
        start_on(reader, bundle.body, bundle.count, true);
        reader->after_bundle = after;
        reader->events_after_bundle = events_after;
    } else if (reader->is_in_bundle) {
        start_on(reader, reader->after_bundle, reader->events_after_bundle, false);
    }
}

static struct packed_slot *take_slot(struct packed_reader *reader, uint64_t number)
{
    if (number == 0)
        return packed_state_add(&reader->state,
                                event_clean_name(take_text(&reader->input), &reader->scratch));
    return number <= reader->state.slot_count ? &reader->state.slots[number - 1] : NULL;
}

static void take_kind(struct packed_input *input, struct event_head *head)
{
    head->type = take_byte(input);
    head->source = take_byte(input);
    head->state = take_byte(input);
    head->has_status = take_byte(input) != 0;
    /* Callers index tables with these. A later release's become what their names would. */
    if (head->source >= SOURCE_COUNT)
        head->source = SOURCE_NONE;
    if (head->type > EVENT_LOSS)
        head->type = EVENT_POINT;
    if (head->state >= (head->type == EVENT_LOSS ? LOSS_CAUSE_COUNT : SPAN_UNFINISHED + 1))
        head->state = 0;
}

static void take_clock(struct packed_input *input, struct clock_tag *clock)
{
    clock->offset = take_difference(input, clock->offset);
    clock->bound = take_difference(input, 0);
    clock->rate_ppb = (int32_t)take_difference(input, 0);
    clock->epoch = (uint16_t)take_varint(input);
    uint64_t quality = take_varint(input);
    clock->quality = quality < CLOCK_QUALITY_COUNT ? quality : CLOCK_UNSYNCHRONISED;
}

static void take_head(struct packed_input *input, struct packed_state *state,
                      struct event_head *head)
{
    uint64_t changes = take_varint(input);

    input->damaged |= changes > CHANGED_ANY;
    head->time = state->time = take_difference(input, state->time);
    if (changes & CHANGED_ID)
        head->id = (uint64_t)take_difference(input, (int64_t)head->id);
    if (changes & CHANGED_DURATION)
        head->duration = take_difference(input, 0);
    if (changes & CHANGED_PARENT)
        head->parent = (uint64_t)take_difference(input, (int64_t)head->parent);
    if (changes & CHANGED_PID)
        head->pid = (int32_t)take_difference(input, head->pid);
    if (changes & CHANGED_TID)
        head->tid = (int32_t)take_difference(input, head->tid);
    if (changes & CHANGED_STATUS)
        head->status = (int32_t)take_difference(input, 0);
    if (changes & CHANGED_KIND)
        take_kind(input, head);
    if (changes & CHANGED_TRACE) {
        struct text trace = take_bytes(input, sizeof head->trace);
        memcpy(head->trace, trace.data, trace.length);
    }
    if (changes & CHANGED_UID)
        head->uid = (uint32_t)take_varint(input);
    if (changes & CHANGED_CLOCK)
        take_clock(input, &state->clock);
    head->clock = state->clock;
}

/* Nested JSON is printed as it stands, so it must go through the parser. */
static bool add_nested(struct packed_reader *reader, struct text key, struct text json)
{
    struct buffer *object = &reader->scratch;

    object->length = 0;
    buffer_add_char(object, '{');
    json_add_string(object, key);
    buffer_add_char(object, ':');
    buffer_add_text(object, json);
    buffer_add_char(object, '}');
    return json_to_fields(buffer_text(object), &reader->fields);
}

/* `last` is the field in this place of the last event, or all zeros. */
static bool take_field(struct packed_reader *reader, unsigned tag, const struct field *last)
{
    struct packed_input *input = &reader->input;
    struct buffer *fields = &reader->fields;
    enum field_type type = tag & FIELD_TYPE_BITS;
    bool same_key = tag & SAME_KEY;
    struct text key = same_key ? last->key : take_text(input), bytes;
    struct field real;

    if (same_key ? last->type != type : tag != type)
        return false;
    if (tag & SAME_VALUE) {
        fields_add(fields, last);
        return true;
    }
    switch (type) {
    case FIELD_INT:
        fields_add_int(fields, key, take_difference(input, same_key ? last->integer : 0));
        return true;
    case FIELD_UINT:
        fields_add_uint(fields, key, take_difference(input, same_key ? last->integer : 0));
        return true;
    case FIELD_DOUBLE:
        bytes = take_bytes(input, sizeof(uint64_t));
        real.unsigned_integer = bytes.length ? le64toh(word_at(bytes.data)) : 0;
        fields_add_double(fields, key, real.real);
        return true;
    case FIELD_BOOL:
        fields_add_bool(fields, key, take_varint(input));
        return true;
    case FIELD_STRING:
        fields_add_string(fields, key, take_text(input));
        return true;
    case FIELD_JSON:
        return add_nested(reader, key, take_text(input));
    }
    return false;
}

/* Changes the leading integers whose keys stay, where they are. Returns the bytes that they take.
 */
static inline size_t take_same_integers(struct packed_input *input, struct buffer *fields)
{
    size_t at = 0;

    while (at < fields->length && fields->data[at] == FIELD_INT && input->rest.length > 0 &&
           input->rest.data[0] == (SAME_KEY | FIELD_INT)) {
        take_byte(input);
        at += FIELD_PREFIX_SIZE + (uint8_t)fields->data[at + 1];
        int64_t value = take_difference(input, (int64_t)word_at(fields->data + at));
        memcpy(fields->data + at, &value, sizeof value);
        at += sizeof value;
    }
    return at;
}

static bool take_fields(struct packed_reader *reader, struct packed_slot *slot)
{
    size_t kept = take_same_integers(&reader->input, &slot->fields);
    struct text last_fields = buffer_text(&slot->fields);

    if (reader->input.rest.length > 0 && (uint8_t)reader->input.rest.data[0] == FIELDS_END) {
        take_byte(&reader->input);
        slot->fields.length = kept;
        return true;
    }
    reader->fields.length = 0;
    if (kept > 0) {
        buffer_add(&reader->fields, last_fields.data, kept);
        last_fields = text_after(last_fields, kept);
    }
    for (unsigned tag; (tag = take_byte(&reader->input)) != FIELDS_END;) {
        struct field last;
        if (!fields_next(&last_fields, &last))
            last = (struct field){0};
        if (!take_field(reader, tag, &last) || reader->input.damaged)
            return false;
    }
    struct buffer spare = slot->fields;
    slot->fields = reader->fields;
    reader->fields = spare;
    return true;
}

static bool skip_fields(struct packed_input *input, struct packed_slot *slot)
{
    slot->field_count = 0;
    for (unsigned tag; (tag = take_byte(input)) != FIELDS_END && !input->damaged;) {
        enum field_type type = tag & FIELD_TYPE_BITS;
        slot->field_count++;
        if (type > FIELD_JSON)
            return false;
        if (!(tag & SAME_KEY))
            take_text(input);
        if (tag & SAME_VALUE)
            continue;
        if (type == FIELD_DOUBLE)
            take_bytes(input, sizeof(uint64_t));
        else if (type == FIELD_STRING || type == FIELD_JSON)
            take_text(input);
        else
            take_varint(input);
    }
    return true;
}

/* The slot's fields are changed where they are. */
static bool take_repeat(struct packed_reader *reader, struct packed_slot *slot, uint64_t gap)
{
    slot->head.time = reader->state.time = wrapping_add(reader->state.time, (int64_t)gap);
    for (size_t i = 0; i < slot->field_count; i++)
        take_varint(&reader->input);
    for (size_t at = 0; at < slot->fields.length; at += FIELD_NUMBER_SIZE) {
        char *type = slot->fields.data + at;
        if (*type > FIELD_UINT)
            return false;
        at += FIELD_PREFIX_SIZE + (uint8_t)type[1];
        int64_t value = take_difference(&reader->input, (int64_t)word_at(slot->fields.data + at));
        if (*type == FIELD_UINT && value >= 0)
            return false;
        memcpy(slot->fields.data + at, &value, sizeof value);
    }
    return true;
}

static struct packed_slot *take_event(struct packed_reader *reader, bool skips_fields)
{
    uint64_t number = take_varint(&reader->input);
    struct packed_slot *slot = reader->last_slot;

    if (reader->is_in_bundle && number % 2)
        return slot && take_repeat(reader, slot, number / 2) ? slot : NULL;
    slot = reader->last_slot = take_slot(reader, number >> reader->is_in_bundle);
    if (!slot)
        return NULL;
    take_head(&reader->input, &reader->state, &slot->head);
    return (skips_fields ? skip_fields(&reader->input, slot) : take_fields(reader, slot)) ? slot
                                                                                          : NULL;
}

int packed_read(struct packed_reader *reader, bool skips_fields, struct event *event,
                struct error *error)
{
    if (!reader->is_in_bundle || reader->events == 0)
        cross_edge_of_bundle(reader);
    if (reader->events == 0)
        return 0;
    struct packed_slot *slot = take_event(reader, skips_fields);

    if (!slot || reader->input.damaged) {
        reader->events += reader->is_in_bundle ? reader->events_after_bundle : 0;
        error_set(error, "a packed block of events is damaged, with %llu records still to come",
                  (unsigned long long)reader->events);
        reader->events = reader->events_after_bundle = 0;
        return -1;
    }
    reader->events--;
    *event = (struct event){slot->head, buffer_text(&slot->name), buffer_text(&slot->fields)};
    return 1;
}

#include "metrics/batch/packed.h"

#include <endian.h>
#include <stdlib.h>
#include <zstd.h>

enum {
    COMPRESSION_LEVEL = 1,
    HURRIED_LEVEL = -20,
    NAME_CACHE_SIZE = 4096,
    DENSE_EVENT_SIZE = 16, /* below this, hurried compression finds little in bundles */
    HEAD_ROOM = 256,
    LEAST_EVENT_SIZE = 4 /* outside a bundle */
};

struct packed_writer {
    struct packed_state state;
    /* By hash, the slot that last had the name. A miss only costs writing the name again. */
    uint16_t slot_of[NAME_CACHE_SIZE];
    size_t last_slot;
    struct buffer body;
    struct event_bundle written;
    bool is_for_bundles, has_bundles;
    ZSTD_CCtx *compressor;
};

struct packed_writer *packed_writer_new(bool is_for_bundles)
{
    struct packed_writer *writer = must_calloc(1, sizeof *writer);

    writer->is_for_bundles = is_for_bundles;
    packed_reset(writer);
    return writer;
}

void packed_reset(struct packed_writer *writer)
{
    packed_state_reset(&writer->state);
    writer->body.length = 0;
    writer->written = (struct event_bundle){.start = INT64_MAX, .end = INT64_MIN};
    writer->has_bundles = false;
}

void packed_writer_free(struct packed_writer *writer)
{
    if (!writer)
        return;
    packed_state_free(&writer->state);
    buffer_free(&writer->body);
    ZSTD_freeCCtx(writer->compressor);
    free(writer);
}

static inline char *put_varint(char *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (char)(value | 0x80);
    *out++ = (char)value;
    return out;
}

/* The same without a branch on the length, which for a marker's values may be anything. It writes
 * over up to eight bytes. */
static inline char *put_any_varint(char *out, uint64_t value)
{
    if (value >> 56)
        return put_varint(out, value);
    unsigned more = (63 - __builtin_clzll(value | 1)) * 37 >> 8; /* the highest bit, over 7 */

    value = (value & 0xfffffff) | (value >> 28) << 32;
    value = (value & UINT64_C(0x3fff00003fff)) | (value & UINT64_C(0xfffc0000fffc000)) << 2;
    value += value & UINT64_C(0x3f803f803f803f80);
    value |= EVERY_BYTE(0x80) & ((UINT64_C(1) << 8 * more) - 1);
    memcpy(out, &(uint64_t){htole64(value)}, sizeof value);
    return out + more + 1;
}

static inline char *put_difference(char *out, int64_t value, int64_t last)
{
    return put_varint(out, zigzag(wrapping_sub(value, last)));
}

static inline char *put_text(char *out, struct text text)
{
    out = put_varint(out, text.length);
    return copy_short(out, text.data, text.length);
}

static bool slot_has_name(const struct packed_state *state, size_t slot, struct text name)
{
    return slot < state->slot_count && text_equal(buffer_text(&state->slots[slot].name), name);
}

/* Writes a slot's number plus one, or 0 and the name. In a bundle, odd numbers are for repeats. */
static char *put_name(struct packed_writer *writer, char *out, struct text name)
{
    if (!slot_has_name(&writer->state, writer->last_slot, name)) {
        uint16_t *cached = &writer->slot_of[text_hash(name) % NAME_CACHE_SIZE];
        writer->last_slot = *cached;
        if (!slot_has_name(&writer->state, *cached, name)) {
            packed_state_add(&writer->state, name);
            writer->last_slot = *cached = (uint16_t)(writer->state.slot_count - 1);
            return put_text(put_varint(out, 0), name);
        }
    }
    return put_varint(out, (writer->last_slot + 1) << writer->is_for_bundles);
}

static unsigned changes_of(const struct event_head *head, const struct event_head *last,
                           const struct clock_tag *clock)
{
    bool same_kind = head->type == last->type && head->source == last->source &&
                     head->state == last->state && head->has_status == last->has_status;

    return (head->id != last->id ? CHANGED_ID : 0) |
           (head->duration != last->duration ? CHANGED_DURATION : 0) |
           (head->parent != last->parent ? CHANGED_PARENT : 0) |
           (head->pid != last->pid ? CHANGED_PID : 0) | (head->tid != last->tid ? CHANGED_TID : 0) |
           (head->status != last->status ? CHANGED_STATUS : 0) | (same_kind ? 0 : CHANGED_KIND) |
           (memcmp(head->trace, last->trace, sizeof head->trace) != 0 ? CHANGED_TRACE : 0) |
           (head->uid != last->uid ? CHANGED_UID : 0) |
           (memcmp(&head->clock, clock, sizeof *clock) != 0 ? CHANGED_CLOCK : 0);
}

static char *put_head(struct packed_state *state, char *out, const struct event_head *head,
                      const struct event_head *last)
{
    unsigned changes = changes_of(head, last, &state->clock);

    out = put_varint(out, changes);
    out = put_difference(out, head->time, state->time);
    state->time = head->time;
    if (changes & CHANGED_ID)
        out = put_difference(out, (int64_t)head->id, (int64_t)last->id);
    if (changes & CHANGED_DURATION)
        out = put_difference(out, head->duration, 0);
    if (changes & CHANGED_PARENT)
        out = put_difference(out, (int64_t)head->parent, (int64_t)last->parent);
    if (changes & CHANGED_PID)
        out = put_difference(out, head->pid, last->pid);
    if (changes & CHANGED_TID)
        out = put_difference(out, head->tid, last->tid);
    if (changes & CHANGED_STATUS)
        out = put_difference(out, head->status, 0);
    if (changes & CHANGED_KIND)
        out = mempcpy(out, (uint8_t[]){head->type, head->source, head->state, head->has_status}, 4);
    if (changes & CHANGED_TRACE)
        out = mempcpy(out, head->trace, sizeof head->trace);
    if (changes & CHANGED_UID)
        out = put_varint(out, head->uid);
    if (changes & CHANGED_CLOCK) {
        out = put_difference(out, head->clock.offset, state->clock.offset);
        out = put_difference(out, head->clock.bound, 0);
        out = put_difference(out, head->clock.rate_ppb, 0);
        out = put_varint(put_varint(out, head->clock.epoch), head->clock.quality);
        state->clock = head->clock;
    }
    return out;
}

/* `last` is NULL unless the last event had a field of this key and type in this place. */
static char *put_field(char *out, const struct field *field, const struct field *last)
{
    char *tag = out++;

    *tag = (char)(field->type | (last ? SAME_KEY : 0));
    if (!last)
        out = put_text(out, field->key);
    switch (field->type) {
    case FIELD_INT:
    case FIELD_UINT:
        return put_difference(out, field->integer, last ? last->integer : 0);
    case FIELD_DOUBLE:
        return mempcpy(out, &(uint64_t){htole64(field->unsigned_integer)}, sizeof(uint64_t));
    case FIELD_BOOL:
        return put_varint(out, field->boolean);
    case FIELD_STRING:
    case FIELD_JSON:
        if (!last || !text_equal(field->string, last->string))
            return put_text(out, field->string);
        *tag |= SAME_VALUE;
    }
    return out;
}

static char *put_fields(char *out, struct text fields, struct text last_fields)
{
    struct field field, last;

    while (fields_next(&fields, &field)) {
        bool same_key = fields_next(&last_fields, &last) && last.type == field.type &&
                        text_equal(last.key, field.key);
        out = put_field(out, &field, same_key ? &last : NULL);
    }
    *out++ = (char)FIELDS_END;
    return out;
}

/* The body now ends at `out`, with so many more events, which lie between those times. */
static inline void note_written(struct packed_writer *writer, const char *out, uint64_t count,
                                int64_t start, int64_t end)
{
    struct event_bundle *written = &writer->written;

    writer->body.length = out - writer->body.data;
    *written = (struct event_bundle){written->count + count, min_i64(written->start, start),
                                     max_i64(written->end, end), buffer_text(&writer->body)};
}

void packed_write(struct packed_writer *writer, const struct event *event)
{
    /* No field grows to twice its packed size. */
    char *out =
        buffer_reserve(&writer->body, HEAD_ROOM + event->name.length + 2 * event->fields.length);

    out = put_name(writer, out, event->name);
    struct packed_slot *slot = &writer->state.slots[writer->last_slot];
    out = put_head(&writer->state, out, &event->head, &slot->head);
    out = put_fields(out, event->fields, buffer_text(&slot->fields));
    note_written(writer, out, 1, event->head.time,
                 wrapping_add(event->head.time, event->head.duration));
    slot->head = event->head;
    slot->fields.length = 0;
    buffer_add_text(&slot->fields, event->fields);
}

size_t packed_write_repeats(struct packed_writer *writer, const struct repeated_points *repeats,
                            size_t limit)
{
    size_t field_count = repeats->field_count, longest = (1 + field_count) * VARINT_MAX, done = 0;
    size_t count =
        min_size(repeats->count, (limit - min_size(limit, writer->body.length)) / longest);
    char *out = buffer_reserve(&writer->body, count * longest);
    char *fields = writer->state.slots[writer->last_slot].fields.data;
    const char *values = repeats->values;
    int64_t time = writer->state.time, last[REPEATED_FIELDS_MAX];
    char *places[REPEATED_FIELDS_MAX];

    for (size_t i = 0; i < field_count; i++, fields += FIELD_NUMBER_SIZE) {
        places[i] = fields += FIELD_PREFIX_SIZE + (uint8_t)fields[1];
        last[i] = (int64_t)word_at(fields);
    }
    for (; done < count; done++, values += repeats->stride) {
        int64_t next = repeats->times[done], gap = wrapping_sub(next, time);
        if (gap < 0)
            break;
        out = put_varint(out, (uint64_t)gap << 1 | 1);
        time = next;
        for (size_t i = 0; i < field_count; i++) {
            int64_t value = (int64_t)word_at(values + i * FIELD_NUMBER_SIZE);
            out = put_any_varint(out, zigzag(wrapping_sub(value, last[i])));
            last[i] = value;
        }
    }
    for (size_t i = 0; i < field_count; i++)
        memcpy(places[i], &last[i], FIELD_NUMBER_SIZE);
    writer->state.time = time;
    note_written(writer, out, done, time, time);
    return done;
}

const struct event_bundle *packed_bundle(const struct packed_writer *writer)
{
    return &writer->written;
}

void packed_write_bundle(struct packed_writer *writer, const struct event_bundle *bundle)
{
    char *out = buffer_reserve(&writer->body, HEAD_ROOM + bundle->body.length);

    out = put_varint(put_varint(out, PACKED_BUNDLE), bundle->count);
    out = put_difference(put_difference(out, bundle->start, 0), bundle->end, bundle->start);
    out = mempcpy(put_varint(out, bundle->body.length), bundle->body.data, bundle->body.length);
    note_written(writer, out, bundle->count, bundle->start, bundle->end);
    packed_state_reset(&writer->state);
    writer->has_bundles = true;
}

/* So that a limit on the size of a block also limits the work of reading it. */
size_t packed_size(const struct packed_writer *writer)
{
    return max_i64((int64_t)writer->body.length, (int64_t)writer->written.count * LEAST_EVENT_SIZE);
}

/* Adds the body compressed, or as it is if that fails or gains nothing. */
static void add_body(struct packed_writer *writer, struct buffer *value, int level)
{
    struct text body = buffer_text(&writer->body);
    size_t room = ZSTD_compressBound(body.length), size = body.length;
    char *out = buffer_reserve(value, 1 + room);
    bool is_dense = writer->has_bundles && body.length / DENSE_EVENT_SIZE < writer->written.count;

    if (!writer->compressor)
        writer->compressor = ZSTD_createCCtx();
    if (writer->compressor && body.length > 0 && !(level == HURRIED_LEVEL && is_dense))
        size = ZSTD_compressCCtx(writer->compressor, out + 1, room, body.data, body.length, level);
    bool compressed = !ZSTD_isError(size) && size < body.length;
    out[0] = (char)compressed;
    value->length += 1 + (compressed ? size : 0);
    if (!compressed)
        buffer_add_text(value, body);
}

pmValueBlock *packed_finish(struct packed_writer *writer, const struct batch_header *header)
{
    struct buffer value = {0};

    buffer_add(&value, (char[PM_VAL_HDR_SIZE]){0}, PM_VAL_HDR_SIZE);
    buffer_add_text(&value, TEXT(PACKED_MAGIC));
    buffer_add_char(&value, writer->has_bundles ? PACKED_VERSION : PACKED_VERSION_WITHOUT_BUNDLES);
    if (header) {
        const uint64_t numbers[] = {header->stream,         header->sequence,
                                    header->resume.epoch,   header->resume.index,
                                    header->more,           writer->written.count,
                                    header->losses.surplus, header->losses.uncounted};
        char *out = buffer_reserve(&value, COUNT_OF(numbers) * VARINT_MAX);
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            out = put_varint(out, numbers[i]);
        value.length = out - value.data;
        /* While the client is behind, time matters more than size. */
        add_body(writer, &value, header->more ? HURRIED_LEVEL : COMPRESSION_LEVEL);
    }
    packed_reset(writer);
    return value_block_from(&value, PM_TYPE_AGGREGATE);
}

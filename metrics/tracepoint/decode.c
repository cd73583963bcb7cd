#include "metrics/tracepoint/layout.h"

#include <arpa/inet.h>

static uint64_t read_unsigned(const struct tracepoint *tracepoint, const char *data, size_t size)
{
    uint16_t two;
    uint32_t four;

    switch (size) {
    case 1:
        return (uint8_t)*data;
    case 2:
        memcpy(&two, data, size);
        return tracepoint->swapped ? __builtin_bswap16(two) : two;
    case 4:
        memcpy(&four, data, size);
        return tracepoint->swapped ? __builtin_bswap32(four) : four;
    case 8:
        return tracepoint->swapped ? __builtin_bswap64(word_at(data)) : word_at(data);
    default:
        return 0;
    }
}

static uint64_t read_number(const struct tracepoint *tracepoint,
                            const struct tracepoint_field *member, const char *data, size_t size)
{
    int unused_bits = 64 - 8 * member->width;
    uint64_t value = read_unsigned(tracepoint, data, size) << unused_bits;

    return member->is_signed ? (uint64_t)((int64_t)value >> unused_bits) : value >> unused_bits;
}

/* False if the field lies outside the record. */
static bool locate(const struct tracepoint *tracepoint, const struct tep_format_field *field,
                   struct text record, struct text *bytes)
{
    size_t offset = (size_t)field->offset, size = (size_t)field->size;

    if (offset > record.length || size > record.length - offset)
        return false;
    if (field->flags & TEP_FIELD_IS_DYNAMIC) {
        uint64_t place = read_unsigned(tracepoint, record.data + offset, size);
        offset = (place & 0xffff) + (field->flags & TEP_FIELD_IS_RELATIVE ? offset + size : 0);
        size = place >> 16;
        if (offset > record.length || size > record.length - offset)
            return false;
    } else if (size == 0) {
        size = record.length - offset;
    }
    *bytes = (struct text){record.data + offset, size};
    return true;
}

static bool is_hidden(const struct tracepoint *tracepoint, const struct tracepoint_field *member,
                      uint64_t value)
{
    return value >= KERNEL_ADDRESS_MIN && value <= KERNEL_ADDRESS_MAX && !member->is_signed &&
           !(tracepoint->show & SHOW_POINTERS);
}

static void add_number(const struct tracepoint *tracepoint, const struct tracepoint_field *member,
                       struct text bytes, struct buffer *fields)
{
    uint64_t value = read_number(tracepoint, member, bytes.data, bytes.length);
    struct text words;

    if (member->words && words_spell(member->words, value, &words))
        fields_add_string(fields, member->key, words);
    else if (member->is_signed)
        fields_add_int(fields, member->key, (int64_t)value);
    else if (!is_hidden(tracepoint, member, value))
        fields_add_uint(fields, member->key, value);
}

static void add_numbers(struct tracepoint *tracepoint, const struct tracepoint_field *member,
                        struct text bytes, struct buffer *fields)
{
    struct buffer *json = &tracepoint->scratch;
    size_t width = (size_t)member->width;

    json->length = 0;
    buffer_add_char(json, '[');
    for (size_t at = 0; at + width <= bytes.length; at += width) {
        uint64_t value = read_number(tracepoint, member, bytes.data + at, width);
        if (at > 0)
            buffer_add_char(json, ',');
        if (member->is_signed)
            buffer_add_int(json, (int64_t)value);
        else if (is_hidden(tracepoint, member, value))
            buffer_add_text(json, TEXT("null"));
        else
            buffer_add_uint(json, value);
    }
    buffer_add_char(json, ']');
    fields_add_json(fields, member->key, buffer_text(json));
}

/* Most system calls have one, and snprintf() would take a third of their decoding. */
static void add_address(struct buffer *fields, struct text key, uint64_t address)
{
    char spelled[sizeof "0x" + 2 * sizeof address], *end = spelled + sizeof spelled, *at = end;

    do
        *--at = "0123456789abcdef"[address % 16];
    while (address /= 16);
    *--at = 'x';
    *--at = '0';
    fields_add_string(fields, key, (struct text){at, end - at});
}

static void add_member(struct tracepoint *tracepoint, const struct tracepoint_field *member,
                       struct text bytes, struct buffer *fields)
{
    char spelled[INET6_ADDRSTRLEN];

    switch (member->shape) {
    case SHAPE_NUMBER:
    case SHAPE_WORDS:
        add_number(tracepoint, member, bytes, fields);
        break;
    case SHAPE_BOOL:
        fields_add_bool(fields, member->key, read_unsigned(tracepoint, bytes.data, bytes.length));
        break;
    case SHAPE_ADDRESS:
        add_address(fields, member->key, read_unsigned(tracepoint, bytes.data, bytes.length));
        break;
    case SHAPE_STRING:
    case SHAPE_LINE:
        bytes.length = strnlen(bytes.data, bytes.length);
        if (member->shape == SHAPE_LINE && bytes.length && bytes.data[bytes.length - 1] == '\n')
            bytes.length--;
        fields_add_string(fields, member->key, bytes);
        break;
    case SHAPE_BYTES:
        fields_add_bytes(fields, member->key, bytes.data, bytes.length);
        break;
    case SHAPE_INTERNET:
        inet_ntop(bytes.length == 4 ? AF_INET : AF_INET6, bytes.data, spelled, sizeof spelled);
        fields_add_string(fields, member->key, text_of(spelled));
        break;
    case SHAPE_NUMBERS:
        add_numbers(tracepoint, member, bytes, fields);
        break;
    }
}

/* The thread that an interrupt broke into has no part in what the interrupt does. */
static void add_interrupt(uint64_t flags, struct buffer *fields)
{
    const uint64_t in_hardirq = TRACE_FLAG_HARDIRQ | 0x40; /* or in an NMI */

    if (flags & (in_hardirq | TRACE_FLAG_SOFTIRQ))
        fields_add_string(fields, TEXT("interrupt"),
                          flags & in_hardirq ? TEXT("irq") : TEXT("softirq"));
}

void tracepoint_decode(struct tracepoint *tracepoint, const void *record, size_t size, int cpu,
                       struct buffer *fields, struct event *point)
{
    struct text whole = {record, size}, bytes;

    fields->length = 0;
    for (size_t i = 0; i < tracepoint->member_count; i++) {
        const struct tracepoint_field *member = &tracepoint->members[i];
        struct text length;
        if (!locate(tracepoint, member->field, whole, &bytes))
            continue;
        if (member->length && locate(tracepoint, member->length, whole, &length))
            bytes.length =
                min_size(bytes.length, read_unsigned(tracepoint, length.data, length.length));
        add_member(tracepoint, member, bytes, fields);
    }
    if (!tracepoint->has_cpu)
        fields_add_int(fields, TEXT("cpu"), cpu);
    if (tracepoint->flags && locate(tracepoint, tracepoint->flags, whole, &bytes))
        add_interrupt(read_unsigned(tracepoint, bytes.data, bytes.length), fields);

    point->head.type = EVENT_POINT;
    point->head.source = SOURCE_KERNEL;
    point->head.tid = tracepoint->thread && locate(tracepoint, tracepoint->thread, whole, &bytes)
                          ? (int32_t)read_unsigned(tracepoint, bytes.data, bytes.length)
                          : 0;
    point->name = tracepoint_name(tracepoint);
    point->fields = buffer_text(fields);
}

void tracepoint_add_process(const struct tracepoint *tracepoint, struct text process,
                            struct buffer *fields, struct event *point)
{
    if (tracepoint->has_process || process.length == 0)
        return;
    fields_add_string(fields, TEXT("process"), process);
    point->fields = buffer_text(fields);
}

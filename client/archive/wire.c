#include "client/archive/wire.h"

#include <endian.h>
#include <stdio.h>

enum {
    V2_HOST_SIZE = 64,
    V2_ZONE_SIZE = 40,
};

/* libpcp puts the two words of the seconds in an order that depends on the machine. */
int64_t wire_time(const char *bytes, int version)
{
    uint64_t seconds = wire_word(bytes), fraction = wire_word(bytes + WORD);

    if (version == 2) {
        fraction *= MICROSECOND;
    } else {
        seconds = seconds && fraction ? UINT64_MAX : seconds | fraction;
        fraction = wire_word(bytes + 2 * WORD);
    }
    return seconds > UINT32_MAX || fraction >= SECOND ? -1 : (int64_t)(seconds * SECOND + fraction);
}

void wire_add_word(struct buffer *buffer, uint32_t word)
{
    word = htonl(word);
    buffer_add(buffer, &word, sizeof word);
}

void wire_add_time(struct buffer *buffer, int64_t time)
{
    bool low_first = BYTE_ORDER == LITTLE_ENDIAN;

    wire_add_word(buffer, low_first ? time / SECOND : 0);
    wire_add_word(buffer, low_first ? 0 : time / SECOND);
    wire_add_word(buffer, time % SECOND);
}

static void copy_name(char to[LABEL_NAME_SIZE], const char *from, int size)
{
    snprintf(to, LABEL_NAME_SIZE, "%.*s", size - 1, from);
}

bool wire_read_label(struct text bytes, struct archive_label *label)
{
    if (bytes.length < LABEL_V2_SIZE || (wire_word(bytes.data + WORD) & ~0xffU) != PM_LOG_MAGIC)
        return false;
    *label = (struct archive_label){.version = (int)(wire_word(bytes.data + WORD) & 0xff),
                                    .size = wire_word(bytes.data)};
    if (label->version == 2 && label->size == LABEL_V2_SIZE) {
        const char *host = bytes.data + 6 * WORD;
        copy_name(label->host, host, V2_HOST_SIZE);
        copy_name(label->zone, host + V2_HOST_SIZE, V2_ZONE_SIZE);
    } else if (label->version == 3 && label->size == LABEL_V3_SIZE && bytes.length >= label->size) {
        const char *host = bytes.data + 9 * WORD, *zone = host + LABEL_NAME_SIZE;
        const char *zone_name = zone + LABEL_NAME_SIZE;
        copy_name(label->host, host, LABEL_NAME_SIZE);
        copy_name(label->zone, *zone_name ? zone_name : zone, LABEL_NAME_SIZE);
    } else {
        return false;
    }
    label->start = wire_time(bytes.data + 3 * WORD, label->version);
    return label->start >= 0;
}

static void add_name(struct buffer *buffer, const char *name)
{
    char padded[LABEL_NAME_SIZE] = "";

    copy_name(padded, name, LABEL_NAME_SIZE);
    buffer_add(buffer, padded, sizeof padded);
}

void wire_add_label(struct buffer *buffer, const struct archive_label *label, int volume)
{
    wire_add_word(buffer, LABEL_V3_SIZE);
    wire_add_word(buffer, PM_LOG_MAGIC | PM_LOG_VERS03);
    wire_add_word(buffer, getpid());
    wire_add_time(buffer, label->start);
    wire_add_word(buffer, volume);
    wire_add_word(buffer, 0); /* features */
    wire_add_word(buffer, 0); /* reserved */
    add_name(buffer, label->host);
    add_name(buffer, label->zone);
    add_name(buffer, "");
    wire_add_word(buffer, LABEL_V3_SIZE);
}

/* Returns the word in the host's order. */
static inline uint32_t swap_word(char *at, bool to_host)
{
    uint32_t before, after;

    memcpy(&before, at, sizeof before);
    after = ntohl(before);
    memcpy(at, &after, sizeof after);
    return to_host ? after : before;
}

static inline void swap_long(char *at)
{
    uint64_t value;

    memcpy(&value, at, sizeof value);
    value = be64toh(value);
    memcpy(at, &value, sizeof value);
}

/* Swaps a word of type and length, and a number that follows. Returns the length, or 0. */
static inline size_t swap_typed(char *at, size_t room, bool to_host, int *type)
{
    if (room < WORD)
        return 0;
    uint32_t head = swap_word(at, to_host);
    size_t length = head & PM_VAL_VLEN_MAX;

    *type = (int)(head >> 24);
    if (length < WORD || wire_padded(length) > room)
        return 0;
    if (*type == PM_TYPE_32 || *type == PM_TYPE_U32 || *type == PM_TYPE_FLOAT) {
        if (length < 2 * WORD)
            return 0;
        swap_word(at + WORD, to_host);
    } else if (*type == PM_TYPE_64 || *type == PM_TYPE_U64 || *type == PM_TYPE_DOUBLE) {
        if (length < 3 * WORD)
            return 0;
        swap_long(at + WORD);
    }
    return length;
}

/* A record starts with its time, its flags and the number of its parameters. */
static inline bool swap_events(char *at, const char *end, bool is_highres, bool to_host)
{
    ptrdiff_t time_size = is_highres ? 4 * WORD : 2 * WORD;
    uint32_t records = swap_word(at, to_host);
    int type;

    for (at += WORD; records > 0 && end - at >= time_size + 2 * WORD; records--) {
        for (int i = 0; i < 2; i++, at += time_size / 2)
            if (is_highres)
                swap_long(at);
            else
                swap_word(at, to_host);
        uint32_t flags = swap_word(at, to_host), parameters = swap_word(at + WORD, to_host);
        at += 2 * WORD;
        for (; parameters > 0 && !(flags & PM_EVENT_FLAG_MISSED); parameters--) {
            if (end - at < WORD)
                return false;
            swap_word(at, to_host);
            size_t length = swap_typed(at + WORD, end - at - WORD, to_host, &type);
            if (length == 0)
                return false;
            at += WORD + wire_padded(length);
        }
    }
    return records == 0;
}

bool wire_swap_value(char *block, size_t room, bool to_host, bool *is_torn)
{
    int type;
    size_t length = swap_typed(block, room, to_host, &type);

    if (length > 0 && (type == PM_TYPE_HIGHRES_EVENT || type == PM_TYPE_EVENT))
        *is_torn |= length < 2 * WORD || !swap_events(block + WORD, block + wire_padded(length),
                                                      type == PM_TYPE_HIGHRES_EVENT, to_host);
    return length > 0;
}

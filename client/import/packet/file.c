#include "client/import/packet/file.h"

#include "metrics/util/array.h"
#include "metrics/util/format.h"

#define PCAP_MICROSECONDS 0xa1b2c3d4
#define PCAP_NANOSECONDS 0xa1b23c4d
#define PCAP_LONG_HEADERS 0xa1b2cd34 /* an old Linux variant */
#define BYTE_ORDER_MAGIC 0x1a2b3c4d
#define RECORD_MAX (16 * MEBIBYTE)

enum block_type {
    BLOCK_INTERFACE = 1,
    BLOCK_OLD_PACKET,
    BLOCK_SIMPLE_PACKET,
    BLOCK_STATISTICS = 5,
    BLOCK_PACKET,
    BLOCK_SECTION = 0x0a0d0d0a,
};

enum {
    PCAP_HEADER_SIZE = 24,
    BLOCK_FRAME_SIZE = 12, /* the type, and the length at both ends */

    /* The codes of options, by their block. */
    INTERFACE_NAME = 2,
    INTERFACE_RESOLUTION = 9,
    INTERFACE_OFFSET = 14,
    PACKET_FLAGS = 2,
    PACKET_DROPS = 4,
    STATISTICS_DEVICE_DROPS = 5,
    STATISTICS_SYSTEM_DROPS = 7,
};

struct capture_interface {
    int link;
    struct short_text name;
    uint64_t ticks_per_second;
    int64_t offset;          /* in seconds */
    uint64_t dropped;        /* that were reported */
    int64_t latest, counted; /* the times of its last packet and last count; TIME_MIN for none */
};

struct capture_file {
    struct input *input;
    size_t used; /* by the record that was given last */
    bool is_big_endian, is_pcapng;
    size_t header_size;                            /* of a packet in a pcap file */
    ARRAY_OF(struct capture_interface) interfaces; /* of this section */
    int64_t first_time, time;
};

static bool is_pcap_magic(uint64_t magic)
{
    return magic == PCAP_MICROSECONDS || magic == PCAP_NANOSECONDS || magic == PCAP_LONG_HEADERS;
}

bool capture_file_detect(struct text head)
{
    struct text magic = {head.data, min_size(head.length, 4)};

    return is_pcap_magic(text_as_integer(magic, true)) ||
           is_pcap_magic(text_as_integer(magic, false)) ||
           text_as_integer(magic, true) == BLOCK_SECTION;
}

struct capture_file *capture_file_new(struct input *input)
{
    struct capture_file *file = must_calloc(1, sizeof *file);

    file->input = input;
    file->first_time = TIME_MIN;
    return file;
}

void capture_file_free(struct capture_file *file)
{
    free(file->interfaces.items);
    free(file);
}

/* 0 for what lies outside `bytes`. */
static uint64_t number_at(const struct capture_file *file, struct text bytes, size_t at,
                          size_t size)
{
    return at + size > bytes.length
               ? 0
               : text_as_integer((struct text){bytes.data + at, size}, file->is_big_endian);
}

static bool peek(struct capture_file *file, uint64_t length, struct text *bytes,
                 struct error *error)
{
    *bytes = (struct text){length > RECORD_MAX ? NULL : input_peek_unaligned(file->input, length),
                           length};
    file->used = bytes->data ? length : 0;
    if (length > RECORD_MAX)
        error_set(error, "damaged: a record of %ju bytes", (uintmax_t)length);
    else if (!bytes->data)
        error_set(error, "%s", input_failure(file->input) ?: "truncated");
    return bytes->data;
}

static struct capture_interface *add_interface(struct capture_file *file, int link)
{
    *ARRAY_PUSH(file->interfaces) = (struct capture_interface){
        .link = link, .ticks_per_second = 1000000, .latest = TIME_MIN, .counted = TIME_MIN};
    return &ARRAY_LAST(file->interfaces);
}

static bool read_pcap_header(struct capture_file *file, struct error *error)
{
    struct text header;

    if (!peek(file, PCAP_HEADER_SIZE, &header, error))
        return false;
    file->is_big_endian = is_pcap_magic(text_as_integer((struct text){header.data, 4}, true));
    uint64_t magic = number_at(file, header, 0, 4);
    /* The upper bits tell of checksums. */
    struct capture_interface *interface =
        add_interface(file, number_at(file, header, 20, 4) & 0xffff);
    if (magic == PCAP_NANOSECONDS)
        interface->ticks_per_second = SECOND;
    file->header_size = magic == PCAP_LONG_HEADERS ? 24 : 16;
    return true;
}

static bool read_pcap_record(struct capture_file *file, struct capture_record *record,
                             struct error *error)
{
    const struct capture_interface *interface = file->interfaces.items;
    struct text bytes;

    if (!peek(file, file->header_size, &bytes, error) ||
        !peek(file, file->header_size + number_at(file, bytes, 8, 4), &bytes, error))
        return false;
    *record = (struct capture_record){
        .time = (int64_t)(number_at(file, bytes, 0, 4) * SECOND +
                          number_at(file, bytes, 4, 4) * (SECOND / interface->ticks_per_second)),
        .has_packet = true,
        .link = interface->link,
        .bytes = text_after(bytes, file->header_size),
        .length = number_at(file, bytes, 12, 4)};
    return true;
}

static size_t padded(size_t length)
{
    return (length + 3) & ~(size_t)3;
}

/* The value of an option among those from `at` on; empty if there is none. */
static struct text find_option(const struct capture_file *file, struct text body, size_t at,
                               uint64_t code)
{
    for (size_t length; number_at(file, body, at, 2) != 0; at += 4 + padded(length)) {
        length = number_at(file, body, at + 2, 2);
        if (number_at(file, body, at, 2) == code && at + 4 + length <= body.length)
            return (struct text){body.data + at + 4, length};
    }
    return TEXT("");
}

static uint64_t number_option(const struct capture_file *file, struct text body, size_t at,
                              uint64_t code)
{
    struct text value = find_option(file, body, at, code);

    return number_at(file, value, 0, min_size(value.length, 8));
}

static bool read_interface(struct capture_file *file, struct text body, struct error *error)
{
    struct capture_interface *interface = add_interface(file, (int)number_at(file, body, 0, 2));
    struct text name = find_option(file, body, 8, INTERFACE_NAME);
    struct text resolution = find_option(file, body, 8, INTERFACE_RESOLUTION);

    interface->name = name.length ? format_short("%.*s", TEXT_ARGS(name))
                                  : format_short("%zu", file->interfaces.count - 1);
    interface->offset = (int64_t)number_option(file, body, 8, INTERFACE_OFFSET);
    if (resolution.length == 0)
        return true;
    interface->ticks_per_second = 1;
    for (int power = resolution.data[0] & 0x7f; power > 0; power--)
        if (__builtin_mul_overflow(interface->ticks_per_second, resolution.data[0] & 0x80 ? 2 : 10,
                                   &interface->ticks_per_second))
            return error_set(error, "damaged: an interface's unit of time is too small");
    return true;
}

static int64_t time_in(const struct capture_file *file, const struct capture_interface *interface,
                       struct text body)
{
    __int128 ticks = number_at(file, body, 4, 4) << 32 | number_at(file, body, 8, 4);

    return (int64_t)(ticks * SECOND / interface->ticks_per_second +
                     (__int128)interface->offset * SECOND);
}

static void note_drops(const struct capture_file *file, struct capture_interface *interface,
                       uint64_t count, int64_t since, struct capture_record *record)
{
    record->dropped = (int64_t)min_size(count, INT64_MAX);
    record->dropped_since = min_i64(since == TIME_MIN ? file->first_time : since, record->time);
    interface->dropped += count;
}

/* Its counts are totals, which include what packets have told of. */
static void read_statistics(const struct capture_file *file, struct capture_interface *interface,
                            struct text body, struct capture_record *record)
{
    uint64_t total = number_option(file, body, 12, STATISTICS_DEVICE_DROPS) +
                     number_option(file, body, 12, STATISTICS_SYSTEM_DROPS);

    if (total > interface->dropped)
        note_drops(file, interface, total - interface->dropped, interface->counted, record);
    interface->counted = record->time;
}

static bool read_packet(const struct capture_file *file, struct capture_interface *interface,
                        enum block_type type, struct text body, struct capture_record *record)
{
    static const enum packet_way ways[] = {WAY_UNKNOWN, WAY_IN, WAY_OUT, WAY_UNKNOWN};
    size_t captured = number_at(file, body, 12, 4), options = 20 + padded(captured);

    if (20 + captured > body.length)
        return false;
    record->bytes = (struct text){body.data + 20, captured};
    record->length = number_at(file, body, 16, 4);
    record->way = ways[number_option(file, body, options, PACKET_FLAGS) & 3];
    uint64_t drops = type == BLOCK_PACKET ? number_option(file, body, options, PACKET_DROPS)
                                          : number_at(file, body, 2, 2);
    if (type == BLOCK_PACKET || drops != UINT16_MAX) /* which stands for unknown */
        note_drops(file, interface, drops, interface->latest, record);
    interface->latest = record->time;
    return true;
}

/* A block that is about one interface. */
static bool read_traffic(struct capture_file *file, enum block_type type, struct text body,
                         struct capture_record *record, struct error *error)
{
    bool is_simple = type == BLOCK_SIMPLE_PACKET;
    uint64_t number = is_simple ? 0 : number_at(file, body, 0, type == BLOCK_OLD_PACKET ? 2 : 4);

    if (number >= file->interfaces.count)
        return error_set(error, "damaged: there is no interface %ju", (uintmax_t)number);
    struct capture_interface *interface = &file->interfaces.items[number];
    /* dumpcap stamps statistics in microseconds, whatever the interface's unit. */
    if (type == BLOCK_STATISTICS)
        file->time = max_i64(file->time, time_in(file, interface, body));
    else if (!is_simple) /* which has no time */
        file->time = time_in(file, interface, body);
    if (file->first_time == TIME_MIN)
        file->first_time = file->time;
    *record = (struct capture_record){.time = file->time,
                                      .interface = text_of(interface->name.text),
                                      .has_packet = type != BLOCK_STATISTICS,
                                      .link = interface->link};
    if (type == BLOCK_STATISTICS) {
        read_statistics(file, interface, body, record);
    } else if (is_simple && body.length >= 4) {
        record->length = number_at(file, body, 0, 4);
        record->bytes = (struct text){body.data + 4, min_size(record->length, body.length - 4)};
    } else if (!read_packet(file, interface, type, body, record)) {
        return error_set(error, "damaged: a packet is longer than its block");
    }
    return true;
}

static bool read_block(struct capture_file *file, struct capture_record *record,
                       struct error *error)
{
    struct text block;

    if (!peek(file, BLOCK_FRAME_SIZE, &block, error))
        return false;
    uint64_t type = number_at(file, block, 0, 4);
    if (type == BLOCK_SECTION) {
        file->is_big_endian =
            text_as_integer((struct text){block.data + 8, 4}, true) == BYTE_ORDER_MAGIC;
        file->interfaces.count = 0;
    }
    uint64_t length = number_at(file, block, 4, 4);
    if (length >= BLOCK_FRAME_SIZE && !peek(file, length, &block, error))
        return false;
    if (length < BLOCK_FRAME_SIZE || number_at(file, block, length - 4, 4) != length)
        return error_set(error, "damaged: a block does not end with its length");

    struct text body = {block.data + 8, length - BLOCK_FRAME_SIZE};
    if (type == BLOCK_INTERFACE)
        return read_interface(file, body, error);
    bool is_traffic = type == BLOCK_PACKET || type == BLOCK_OLD_PACKET ||
                      type == BLOCK_SIMPLE_PACKET || type == BLOCK_STATISTICS;
    return !is_traffic || read_traffic(file, type, body, record, error);
}

int capture_file_next(struct capture_file *file, struct capture_record *record, struct error *error)
{
    *record = (struct capture_record){0};
    while (!record->has_packet && record->dropped == 0) {
        input_skip(file->input, file->used);
        file->used = 0;
        const char *first = input_peek_unaligned(file->input, 1);
        if (!first && !input_failure(file->input))
            return 0;
        if (first && input_offset(file->input) == 0)
            file->is_pcapng = *first == (BLOCK_SECTION & 0xff);
        if (!(file->is_pcapng     ? read_block(file, record, error)
              : file->header_size ? read_pcap_record(file, record, error)
                                  : read_pcap_header(file, error)))
            return -1;
    }
    return 1;
}

/* Packet captures, pcap and pcapng: a point for each packet, and a loss for those dropped. */
#include "client/feed/file/format.h"
#include "client/import/packet/direction.h"
#include "client/import/packet/file.h"
#include "client/import/settings.h"

#include <stdlib.h>

enum {
    PACKETS_PER_REPORT = 4096
};

struct capture {
    char *path;
    off_t size; /* decompressed */
    bool has_several_interfaces;
    struct direction direction;
    struct ip_address *local;
    size_t local_count;
};

static bool detect(const char *path, struct text head)
{
    (void)path;
    return capture_file_detect(head);
}

static void decode(const struct capture_record *record, struct packet *packet)
{
    packet_decode(record->link, record->bytes, record->length, packet);
    if (packet->way == WAY_UNKNOWN)
        packet->way = record->way;
}

/* Damage is left for read_capture() to report, after what is intact. */
static bool survey(struct capture *capture, struct input *input, struct time_range *range,
                   struct error *error)
{
    struct capture_file *file = capture_file_new(input);
    struct capture_record record;
    struct packet packet;
    uint64_t first_interface = 0;
    bool has_known_link = false;
    int unknown_link = -1;

    *range = (struct time_range){TIME_MAX, TIME_MIN};
    while (capture_file_next(file, &record, error) > 0) {
        *range = (struct time_range){min_i64(range->start, record.time),
                                     max_i64(range->end, record.time)};
        first_interface = first_interface ?: text_hash(record.interface);
        capture->has_several_interfaces |= first_interface != text_hash(record.interface);
        if (packet_knows_link(record.link))
            has_known_link = true;
        else
            unknown_link = record.link;
        decode(&record, &packet);
        if (packet_is_tcp(&packet) && packet.way == WAY_UNKNOWN)
            direction_observe(&capture->direction, &packet, record.time);
    }
    if (range->start > range->end)
        *range = (struct time_range){0};
    capture->size = input_offset(input);
    capture_file_free(file);
    return has_known_link || unknown_link < 0 ||
           error_set(error,
                     "%s: its link type is %d; Ethernet, Linux cooked and raw IP can be read",
                     capture->path, unknown_link);
}

static void close_capture(void *trace)
{
    struct capture *capture = trace;

    direction_free(&capture->direction);
    free(capture->local);
    free(capture->path);
    free(capture);
}

static void *open_capture(const char *path, struct trace_info *info, struct error *error)
{
    struct string_list local = import_settings.local_addresses;
    struct input *input = input_open(path, error);

    if (!input)
        return NULL;
    struct capture *capture = must_calloc(1, sizeof *capture);
    capture->path = must_strdup(path);
    capture->local = must_calloc(local.count + 1, sizeof *capture->local);
    for (size_t i = 0; i < local.count; i++)
        capture->local_count +=
            address_parse(local.items[i], &capture->local[capture->local_count]);
    bool is_readable = survey(capture, input, &info->range, error);
    input_close(input);
    if (is_readable)
        return capture;
    close_capture(capture);
    return NULL;
}

static bool is_local(const struct capture *capture, const struct ip_address *address)
{
    for (size_t i = 0; i < capture->local_count; i++)
        if (address_equal(&capture->local[i], address))
            return true;
    return false;
}

static void find_way(const struct capture *capture, struct packet *packet)
{
    if (capture->local_count == 0) {
        packet->way = direction_guess(&capture->direction, packet);
        packet->is_guessed = true;
        return;
    }
    bool leaves = is_local(capture, &packet->source);
    bool arrives = is_local(capture, &packet->destination);
    packet->way = leaves == arrives ? WAY_NEITHER : leaves ? WAY_OUT : WAY_IN;
}

static bool put_record(const struct capture *capture, const struct capture_record *record,
                       struct buffer *fields, struct trace_output *output)
{
    struct event event = {
        .head = {.time = record->time, .source = SOURCE_KERNEL, .uid = UID_UNKNOWN}};
    struct packet packet;

    fields->length = 0;
    if (capture->has_several_interfaces)
        fields_add_string(fields, TEXT("interface"), record->interface);
    if (record->dropped > 0) {
        struct event loss = {event.head, .fields = buffer_text(fields)};
        loss.head.type = EVENT_LOSS;
        loss.head.cause = LOSS_KERNEL_OVERRUN;
        loss.head.count = record->dropped;
        loss.head.time = record->dropped_since;
        loss.head.duration = max_i64(wrapping_sub(record->time, record->dropped_since), 0);
        trace_emit(output, &loss);
    }
    if (!record->has_packet)
        return true;
    decode(record, &packet);
    if (packet_is_tcp(&packet) && packet.way == WAY_UNKNOWN)
        find_way(capture, &packet);
    event.name = packet_describe(&packet, fields);
    if (!packet_knows_link(record->link))
        fields_add_int(fields, TEXT("link"), record->link);
    event.fields = buffer_text(fields);
    return trace_emit(output, &event);
}

static bool read_capture(void *trace, struct time_range window, struct trace_output *output,
                         struct error *error)
{
    const struct capture *capture = trace;
    struct input *input = input_open(capture->path, error);
    struct capture_record record;
    struct buffer fields = {0};
    size_t count = 0;
    int status;

    if (!input)
        return false;
    struct capture_file *file = capture_file_new(input);
    while ((status = capture_file_next(file, &record, error)) > 0) {
        bool is_wanted =
            record.dropped || (record.time >= window.start && record.time <= window.end);
        count += record.has_packet;
        if (count % PACKETS_PER_REPORT == 0 &&
            !trace_progress(output, (double)input_offset(input) /
                                        (double)max_i64(capture->size, input_offset(input) + 1)))
            break;
        if (is_wanted && !put_record(capture, &record, &fields, output))
            break;
    }
    buffer_free(&fields);
    capture_file_free(file);
    input_close(input);
    return status >= 0 ||
           error_set(error, "%s: packet %zu: %s", capture->path, count + 1, error->message);
}

static const struct trace_format pcap_format = {
    .name = "pcap",
    .decompresses = true,
    .detect = detect,
    .open = open_capture,
    .read = read_capture,
    .close = close_capture,
};
FORMAT_REGISTER(pcap_format);

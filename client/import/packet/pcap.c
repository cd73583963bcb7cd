/* Packet captures, pcap and pcapng, through libpcap: a point for each packet. */
#include "client/feed/file/format.h"
#include "client/import/settings.h"
#include "client/import/packet/direction.h"

#include <errno.h>
#include <pcap/pcap.h>
#include <stdlib.h>
#include <sys/stat.h>

enum {
    PACKETS_PER_REPORT = 4096
};

struct capture {
    char *path;
    struct direction direction;
    struct ip_address *local;
    size_t local_count;
};

static bool detect(const char *path, struct text head)
{
    /* Microseconds, nanoseconds, an old Linux variant, and pcapng. */
    static const uint32_t magics[] = {0xa1b2c3d4, 0xa1b23c4d, 0xa1b2cd34, 0x0a0d0d0a};
    uint32_t magic;

    (void)path;
    if (head.length < sizeof magic)
        return false;
    memcpy(&magic, head.data, sizeof magic);
    for (size_t i = 0; i < COUNT_OF(magics); i++)
        if (magic == magics[i] || __builtin_bswap32(magic) == magics[i])
            return true;
    return false;
}

static pcap_t *open_file(const char *path, struct error *error)
{
    char cause[PCAP_ERRBUF_SIZE];
    FILE *file = fopen(path, "rbe");

    if (!file) {
        error_set(error, "cannot open %s: %s", path, strerror(errno));
        return NULL;
    }
    pcap_t *pcap =
        pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, cause);
    if (!pcap) {
        error_set(error, "%s: %s", path, cause);
        fclose(file);
    } else if (!packet_knows_link(pcap_datalink(pcap))) {
        error_set(error, "%s: its link type is %s; Ethernet, Linux cooked and raw IP can be read",
                  path, pcap_datalink_val_to_description_or_dlt(pcap_datalink(pcap)));
        pcap_close(pcap);
        return NULL;
    }
    return pcap;
}

/* As pcap_next_ex(). */
static int next_packet(pcap_t *pcap, struct packet *packet, int64_t *time)
{
    struct pcap_pkthdr *header;
    const u_char *data;
    int status = pcap_next_ex(pcap, &header, &data);

    if (status != 1)
        return status;
    *time = wrapping_add((int64_t)((uint64_t)header->ts.tv_sec * SECOND), header->ts.tv_usec);
    packet_decode(pcap_datalink(pcap), (struct text){(const char *)data, header->caplen},
                  header->len, packet);
    return status;
}

/* Damage is left for read_capture() to report, after what is intact. */
static void survey(struct capture *capture, pcap_t *pcap, struct time_range *range)
{
    struct packet packet;
    int64_t time;

    *range = (struct time_range){TIME_MAX, TIME_MIN};
    while (next_packet(pcap, &packet, &time) == 1) {
        *range = (struct time_range){min_i64(range->start, time), max_i64(range->end, time)};
        if (packet_is_tcp(&packet) && packet.way == WAY_UNKNOWN)
            direction_observe(&capture->direction, &packet, time);
    }
    if (range->start > range->end)
        *range = (struct time_range){0};
}

static void *open_capture(const char *path, struct trace_info *info, struct error *error)
{
    struct string_list local = import_settings.local_addresses;
    pcap_t *pcap = open_file(path, error);

    if (!pcap)
        return NULL;
    struct capture *capture = must_calloc(1, sizeof *capture);
    capture->path = must_strdup(path);
    capture->local = must_calloc(local.count + 1, sizeof *capture->local);
    for (size_t i = 0; i < local.count; i++)
        capture->local_count +=
            address_parse(local.items[i], &capture->local[capture->local_count]);
    survey(capture, pcap, &info->range);
    pcap_close(pcap);
    return capture;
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

static bool report_progress(pcap_t *pcap, struct trace_output *output)
{
    FILE *file = pcap_file(pcap);
    struct stat status;

    return fstat(fileno(file), &status) < 0 ||
           trace_progress(output, (double)ftello(file) / (double)max_i64(status.st_size, 1));
}

static bool read_capture(void *trace, struct time_range window, struct trace_output *output,
                         struct error *error)
{
    const struct capture *capture = trace;
    struct event event = {.head = {.source = SOURCE_KERNEL, .uid = UID_UNKNOWN}};
    struct buffer fields = {0};
    struct packet packet;
    pcap_t *pcap = open_file(capture->path, error);
    size_t count = 0;
    int status;

    if (!pcap)
        return false;
    while ((status = next_packet(pcap, &packet, &event.head.time)) == 1) {
        if (++count % PACKETS_PER_REPORT == 0 && !report_progress(pcap, output))
            break;
        if (event.head.time < window.start || event.head.time > window.end)
            continue;
        if (packet_is_tcp(&packet) && packet.way == WAY_UNKNOWN)
            find_way(capture, &packet);
        fields.length = 0;
        event.name = packet_describe(&packet, &fields);
        event.fields = buffer_text(&fields);
        if (!trace_emit(output, &event))
            break;
    }
    if (status == PCAP_ERROR)
        error_set(error, "%s: packet %zu: %s", capture->path, count + 1, pcap_geterr(pcap));
    buffer_free(&fields);
    pcap_close(pcap);
    return status != PCAP_ERROR;
}

static void close_capture(void *trace)
{
    struct capture *capture = trace;

    direction_free(&capture->direction);
    free(capture->local);
    free(capture->path);
    free(capture);
}

static const struct trace_format pcap_format = {
    .name = "pcap",
    .detect = detect,
    .open = open_capture,
    .read = read_capture,
    .close = close_capture,
};
FORMAT_REGISTER(pcap_format);

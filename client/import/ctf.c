/* CTF: a trace's directory, or one that has traces below it, as an LTTng session does. */
#include "client/import/ctf_event.h"
#include "client/import/ctf_streams.h"
#include "client/import/kernel.h"
#include "client/import/lttng.h"
#include "client/import/merge.h"
#include "client/import/settings.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum {
    DEPTH_MAX = 6, /* SESSION/archives/CHUNK/ust/uid/1000/64-bit */
    HEAD_SIZE = 4096,
    METADATA_MAGIC = 0x75d11d57,
    PACKET_VERSION_AT = 35, /* in the header of a packet of metadata */
    RECORD_SEPARATOR = 0x1e
};

struct found_traces {
    char **paths;
    size_t count;
    bool has_version_2;
    bool is_mixed; /* with other hosts' traces or other files: the feed opens each by itself */
    uint64_t host;
};

/* A stream, and the message that is next in it. */
struct cursor {
    struct ctf_stream *stream;
    const bt_message *message;
    int64_t time;
    bool is_kernel;
};

struct ctf_reading {
    struct relay_output *output;
    struct trace_info info;
    struct ctf_converter converter;
    struct kernel_trace *kernel;
    struct error damage; /* the first */
};

/* The major version of CTF whose metadata starts so, or 0. */
static int metadata_version(struct text head)
{
    uint32_t magic;

    if (head.length <= PACKET_VERSION_AT)
        return 0;
    memcpy(&magic, head.data, sizeof magic);
    if (magic == METADATA_MAGIC || __builtin_bswap32(magic) == METADATA_MAGIC)
        return head.data[PACKET_VERSION_AT] == 2 ? 2 : 1;
    if (head.data[0] == RECORD_SEPARATOR && memmem(head.data, head.length, "\"preamble\"", 10))
        return 2;
    return memcmp(head.data, "/* CTF 1", 8) == 0;
}

/* Either version gives it near the start, as hostname = "NAME" or "hostname": "NAME". */
static uint64_t hash_of_host(struct text head)
{
    const char *end = head.data + head.length;
    const char *key = memmem(head.data, head.length, "hostname", strlen("hostname"));
    const char *stop = key ? key + strlen("hostname") : NULL, *start = NULL;

    for (int quotes = 0; quotes < 2 && stop && stop + 1 < end; quotes++) {
        start = stop + 1;
        stop = memchr(start, '"', end - start);
    }
    return start && stop ? text_hash((struct text){start, stop - start}) : 0;
}

static bool add_if_trace(const char *directory, struct found_traces *found)
{
    char *path = must_format("%s/metadata", directory), bytes[HEAD_SIZE];
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    free(path);
    if (descriptor < 0)
        return false;
    struct text head = {bytes, max_i64(read(descriptor, bytes, sizeof bytes), 0)};
    close(descriptor);
    if (!metadata_version(head))
        return false;
    found->has_version_2 |= metadata_version(head) == 2;
    found->is_mixed |= found->count > 0 && found->host != hash_of_host(head);
    found->host = hash_of_host(head);
    found->paths = must_realloc(found->paths, found->count + 1, sizeof *found->paths);
    found->paths[found->count++] = must_strdup(directory);
    return true;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static void find_below(const char *directory, int depth, struct found_traces *found)
{
    struct dirent **entries;
    struct stat status;

    if (add_if_trace(directory, found) || depth == DEPTH_MAX)
        return;
    int count = scandir(directory, &entries, is_visible, versionsort);
    for (int i = 0; i < count; i++) {
        char *path = must_format("%s/%s", directory, entries[i]->d_name);
        if (found->is_mixed || stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
            found->is_mixed = true;
        else
            find_below(path, depth + 1, found);
        free(path);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
}

/* A trace's metadata file stands for its directory. */
static struct found_traces find_traces(const char *path)
{
    struct found_traces found = {0};
    const char *name = path_last_part(path);
    size_t length = strcmp(name, "metadata") ? strlen(path) : (size_t)(name - path);
    char *directory = length ? text_dup((struct text){path, length}) : must_strdup(".");

    find_below(directory, 0, &found);
    free(directory);
    return found;
}

static void free_found(struct found_traces *found)
{
    for (size_t i = 0; i < found->count; i++)
        free(found->paths[i]);
    free(found->paths);
}

static bool detect(const char *path, struct text head)
{
    if (head.length > 0 && !metadata_version(head))
        return false;
    struct found_traces found = find_traces(path);

    free_found(&found);
    return found.count > 0 && !found.is_mixed;
}

static const char *environment_string(const bt_trace *trace, const char *name)
{
    const bt_value *value = bt_trace_borrow_environment_entry_value_by_name_const(trace, name);

    return value && bt_value_is_string(value) ? bt_value_string_get(value) : "";
}

static void learn_stream(struct ctf_reading *reading, struct cursor *cursor,
                         const bt_stream *stream)
{
    const bt_trace *trace = bt_stream_borrow_trace_const(stream);

    cursor->is_kernel = !strcmp(environment_string(trace, "domain"), "kernel");
    snprintf(reading->info.host, sizeof reading->info.host, "%s",
             environment_string(trace, "hostname"));
}

static int64_t time_of(const bt_clock_snapshot *snapshot, int64_t otherwise)
{
    int64_t time;

    if (bt_clock_snapshot_get_ns_from_origin(snapshot, &time) ==
        BT_CLOCK_SNAPSHOT_GET_NS_FROM_ORIGIN_STATUS_OK)
        return time;
    bt_current_thread_clear_error();
    return otherwise;
}

static struct time_range loss_range(const bt_message *message, int64_t otherwise)
{
    const bt_clock_snapshot *start = NULL, *end = NULL;

    if (bt_message_get_type(message) == BT_MESSAGE_TYPE_DISCARDED_EVENTS) {
        if (bt_stream_class_discarded_events_have_default_clock_snapshots(
                bt_stream_borrow_class_const(
                    bt_message_discarded_events_borrow_stream_const(message)))) {
            start =
                bt_message_discarded_events_borrow_beginning_default_clock_snapshot_const(message);
            end = bt_message_discarded_events_borrow_end_default_clock_snapshot_const(message);
        }
    } else if (bt_stream_class_discarded_packets_have_default_clock_snapshots(
                   bt_stream_borrow_class_const(
                       bt_message_discarded_packets_borrow_stream_const(message)))) {
        start = bt_message_discarded_packets_borrow_beginning_default_clock_snapshot_const(message);
        end = bt_message_discarded_packets_borrow_end_default_clock_snapshot_const(message);
    }
    return start ? (struct time_range){time_of(start, otherwise), time_of(end, otherwise)}
                 : (struct time_range){otherwise, otherwise};
}

/* Moves to the stream's next event or loss; false if there is none. */
static bool advance(struct ctf_reading *reading, struct cursor *cursor)
{
    struct error error;
    int status;

    while ((status = ctf_stream_next(cursor->stream, &cursor->message, &error)) > 0) {
        const bt_message *message = cursor->message;
        switch (bt_message_get_type(message)) {
        case BT_MESSAGE_TYPE_EVENT:
            if (bt_message_event_borrow_stream_class_default_clock_class_const(message))
                cursor->time = time_of(
                    bt_message_event_borrow_default_clock_snapshot_const(message), cursor->time);
            return true;
        case BT_MESSAGE_TYPE_DISCARDED_EVENTS:
        case BT_MESSAGE_TYPE_DISCARDED_PACKETS:
            cursor->time = loss_range(message, cursor->time).start;
            return true;
        case BT_MESSAGE_TYPE_STREAM_BEGINNING:
            learn_stream(reading, cursor, bt_message_stream_beginning_borrow_stream_const(message));
            break;
        default:
            break;
        }
        bt_message_put_ref(message);
    }
    if (status < 0 && !reading->damage.message[0])
        reading->damage = error;
    return false;
}

static void describe_loss(const struct cursor *cursor, struct event_head *head)
{
    uint64_t count;

    head->type = EVENT_LOSS;
    head->cause = cursor->is_kernel ? LOSS_KERNEL_OVERRUN : LOSS_RING_FULL;
    head->duration =
        max_i64(wrapping_sub(loss_range(cursor->message, head->time).end, head->time), 0);
    head->count = COUNT_UNKNOWN;
    if (bt_message_get_type(cursor->message) == BT_MESSAGE_TYPE_DISCARDED_EVENTS &&
        bt_message_discarded_events_get_count(cursor->message, &count) && count <= INT64_MAX)
        head->count = (int64_t)count;
}

static void deliver_kernel_point(struct ctf_reading *reading, struct event *point)
{
    struct buffer *fields = &reading->converter.fields;
    struct field found;
    bool has_cpu = fields_find(point->fields, TEXT("cpu"), &found) && found.type == FIELD_INT;
    int cpu = has_cpu ? (int)found.integer : 0;
    struct text process = kernel_trace_learn(reading->kernel, point, cpu);

    if (process.length > 0 && !fields_find(point->fields, TEXT("process"), &found))
        fields_add_string(fields, TEXT("process"), process);
    lttng_add_packet_key(point->name, fields);
    kernel_trace_put(reading->kernel, point, fields, cpu);
}

static void deliver(struct ctf_reading *reading, const struct cursor *cursor)
{
    struct event event = {.head = {.time = cursor->time,
                                   .uid = UID_UNKNOWN,
                                   .source = cursor->is_kernel ? SOURCE_KERNEL : SOURCE_MARKER}};

    if (bt_message_get_type(cursor->message) == BT_MESSAGE_TYPE_EVENT)
        ctf_convert(&reading->converter, bt_message_event_borrow_event_const(cursor->message),
                    &event);
    else
        describe_loss(cursor, &event.head);
    if (!cursor->is_kernel)
        relay_put(reading->output, &event);
    else if (event.head.type == EVENT_LOSS)
        kernel_trace_lose(reading->kernel, &event);
    else
        deliver_kernel_point(reading, &event);
    bt_message_put_ref(cursor->message);
}

static void read_streams(struct ctf_reading *reading, const struct ctf_streams *streams)
{
    struct cursor *cursors = must_calloc(streams->count + 1, sizeof *cursors);
    struct merge merge = {0};

    for (size_t i = 0; i < streams->count; i++) {
        cursors[i] = (struct cursor){.stream = &streams->items[i], .time = streams->range.start};
        if (advance(reading, &cursors[i]))
            merge_add(&merge, i, cursors[i].time);
    }
    relay_describe(reading->output, &reading->info);
    while (merge.count > 0) {
        struct cursor *cursor = &cursors[merge.entries[0].stream];
        deliver(reading, cursor);
        if (advance(reading, cursor))
            merge_advance(&merge, cursor->time);
        else
            merge_drop(&merge);
    }
    merge_free(&merge);
    free(cursors);
}

static bool read_ctf(const char *path, struct relay_output *output, struct error *error)
{
    struct found_traces found = find_traces(path);
    struct ctf_reading reading = {.output = output};
    struct ctf_streams streams;
    bool is_open = false;

    if (found.has_version_2 && bt_get_maximal_mip_version() == 0)
        error_set(error, "it is CTF 2, which needs libbabeltrace2 2.1 or later; this is %u.%u",
                  bt_version_get_major(), bt_version_get_minor());
    else
        is_open = ctf_streams_open(
            &streams, (struct string_list){(const char *const *)found.paths, found.count}, error);
    free_found(&found);
    if (!is_open || !(reading.kernel = kernel_trace_new(output, NULL, NULL, error)))
        return false;
    reading.info.range = streams.range;
    read_streams(&reading, &streams);
    kernel_trace_finish(reading.kernel);
    ctf_converter_free(&reading.converter);
    *error = reading.damage;
    return !error->message[0];
}

static void *open_ctf(const char *path, struct trace_info *info, struct error *error)
{
    static const struct relay_reader reader = {"libbabeltrace2", read_ctf};

    return relay_open(&reader, path, info, error);
}

static const struct trace_format ctf_format = {
    .name = "CTF",
    .detect = detect,
    .open = open_ctf,
    .read = relay_read,
    .close = relay_close,
};
FORMAT_REGISTER(ctf_format);

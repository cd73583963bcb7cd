/* CTF: a trace's directory, or one that has traces below it, as an LTTng session does. */
#include "client/import/ctf/event.h"
#include "client/import/ctf/find.h"
#include "client/import/ctf/streams.h"
#include "client/import/paired.h"
#include "client/import/ctf/lttng.h"
#include "metrics/util/merge.h"
#include "metrics/util/table.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    PREVIEW_MAX = 100000 /* events, in which a dump of the kernel's state is expected */
};

/* A stream, and the message that is next in it. */
struct ctf_cursor {
    struct ctf_stream *stream;
    const bt_message *message;
    int64_t time;
    bool is_kernel;
};

struct ctf_reading {
    struct relay_output *output;
    struct trace_info info;
    struct ctf_converter converter;
    struct paired_trace *kernel, *programs;
    struct tasks *first_tasks; /* what the start of the trace tells of its threads */
    size_t previewed;
    struct error damage; /* the first */
};

static bool detect(const char *path, struct text head)
{
    if (head.length > 0 && !ctf_metadata_version(head))
        return false;
    struct ctf_traces found = ctf_traces_find((struct string_list){&path, 1});

    ctf_traces_free(&found);
    return found.count > 0 && !found.is_mixed;
}

static const char *environment_string(const bt_trace *trace, const char *name)
{
    const bt_value *value = bt_trace_borrow_environment_entry_value_by_name_const(trace, name);

    return value && bt_value_is_string(value) ? bt_value_string_get(value) : "";
}

static void learn_stream(struct ctf_reading *reading, struct ctf_cursor *cursor,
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
static bool advance(struct ctf_reading *reading, struct ctf_cursor *cursor)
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

static void describe_loss(const struct ctf_cursor *cursor, struct event_head *head)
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

static int cpu_of(const struct event *point)
{
    struct field cpu;

    return fields_find(point->fields, TEXT("cpu"), &cpu) && cpu.type == FIELD_INT ? (int)cpu.integer
                                                                                  : 0;
}

static void deliver_kernel_point(struct ctf_reading *reading, struct event *point)
{
    struct buffer *fields = &reading->converter.fields;
    int cpu = cpu_of(point);
    struct text process = paired_trace_learn(reading->kernel, point, cpu);
    struct field found;

    if (process.length > 0 && !fields_find(point->fields, TEXT("process"), &found))
        fields_add_string(fields, TEXT("process"), process);
    lttng_add_fields(point->name, fields);
    paired_trace_put(reading->kernel, point, fields);
    paired_trace_pair(reading->kernel, point, cpu);
}

static struct event event_at(struct ctf_reading *reading, const struct ctf_cursor *cursor)
{
    struct event event = {.head = {.time = cursor->time,
                                   .uid = UID_UNKNOWN,
                                   .source = cursor->is_kernel ? SOURCE_KERNEL : SOURCE_MARKER}};

    if (bt_message_get_type(cursor->message) == BT_MESSAGE_TYPE_EVENT)
        ctf_convert(&reading->converter, bt_message_event_borrow_event_const(cursor->message),
                    &event);
    else
        describe_loss(cursor, &event.head);
    return event;
}

static bool deliver(struct ctf_reading *reading, const struct ctf_cursor *cursor)
{
    struct event event = event_at(reading, cursor);

    if (event.head.type == EVENT_LOSS) {
        paired_trace_break(cursor->is_kernel ? reading->kernel : reading->programs, cursor->time);
        relay_put(reading->output, &event);
    } else if (cursor->is_kernel) {
        deliver_kernel_point(reading, &event);
    } else {
        paired_trace_add(reading->programs, &event, cpu_of(&event));
    }
    return true;
}

/* A thread's first events come before the one that names its process, and must have its pid too. */
static bool preview(struct ctf_reading *reading, const struct ctf_cursor *cursor)
{
    struct event event = event_at(reading, cursor);

    if (event.head.type == EVENT_POINT)
        tasks_learn(reading->first_tasks, &event, cpu_of(&event));
    return ++reading->previewed < PREVIEW_MAX &&
           !text_equal(event.name, TEXT("lttng_statedump_end"));
}

static void find_task(void *first_tasks, struct task *task)
{
    task->pid = tasks_get(first_tasks, task->tid)->pid;
}

/* Merges the streams, or the kernel's alone, for as long as `take` wants more. */
static void read_streams(struct ctf_reading *reading, const struct ctf_streams *streams,
                         bool (*take)(struct ctf_reading *, const struct ctf_cursor *))
{
    struct ctf_cursor *cursors = must_calloc(streams->count + 1, sizeof *cursors);
    struct merge merge = {0};

    for (size_t i = 0; i < streams->count; i++) {
        cursors[i] =
            (struct ctf_cursor){.stream = &streams->items[i], .time = reading->info.range.start};
        if (advance(reading, &cursors[i]) && (take == deliver || cursors[i].is_kernel))
            merge_add(&merge, i, cursors[i].time);
    }
    if (take == deliver)
        relay_describe(reading->output, &reading->info);
    while (merge.count > 0) {
        struct ctf_cursor *cursor = &cursors[merge.entries[0].stream];
        if (!take(reading, cursor))
            break;
        bt_message_put_ref(cursor->message);
        if (advance(reading, cursor))
            merge_advance(&merge, cursor->time);
        else
            merge_drop(&merge);
    }
    merge_free(&merge);
    free(cursors);
}

/* For packets whose headers have no times. It uses the streams up. */
static struct time_range measure_range(struct ctf_streams *streams)
{
    struct time_range range = {TIME_MAX, TIME_MIN};
    struct ctf_reading unused = {0};

    for (size_t i = 0; i < streams->count; i++) {
        for (struct ctf_cursor cursor = {.stream = &streams->items[i]};
             advance(&unused, &cursor);) {
            range = (struct time_range){min_i64(range.start, cursor.time),
                                        max_i64(range.end, cursor.time)};
            bt_message_put_ref(cursor.message);
        }
    }
    return range.start <= range.end ? range : (struct time_range){0};
}

static bool open_streams(struct ctf_reading *reading, const struct ctf_traces *found,
                         struct ctf_streams *streams, struct error *error)
{
    struct string_list paths = {(const char *const *)found->paths, found->count};

    if (found->is_cut_short)
        return error_set(error, "the metadata of this CTF trace is cut short");
    if (found->has_version_2 && bt_get_maximal_mip_version() == 0)
        return error_set(error,
                         "it is CTF 2, which needs libbabeltrace2 2.1 or later; this is %u.%u",
                         bt_version_get_major(), bt_version_get_minor());
    if (!ctf_streams_open(streams, paths, error))
        return false;
    reading->info.range = streams->range;
    reading->info.tracer.id = streams->id;
    if (streams->range.start > streams->range.end) {
        reading->info.range = measure_range(streams);
        if (!ctf_streams_open(streams, paths, error))
            return false;
    }
    if (!found->has_kernel)
        return true;
    read_streams(reading, streams, preview);
    return ctf_streams_open(streams, paths, error);
}

static bool read_ctf(struct string_list paths, struct relay_output *output, struct error *error)
{
    struct ctf_traces found = ctf_traces_find(paths);
    struct ctf_reading reading = {.output = output, .first_tasks = tasks_new(NULL, NULL)};
    struct ctf_streams streams = {0};
    bool is_open = open_streams(&reading, &found, &streams, error);
    uint64_t seed = found.host ^ streams.id ^ text_hash(KEY_OF(reading.info.range));

    ctf_traces_free(&found);
    if (!is_open ||
        !(reading.kernel = paired_trace_of_kernel(output, find_task, reading.first_tasks, error)) ||
        !(reading.programs = paired_trace_of_programs(output, seed, error)))
        return false;
    read_streams(&reading, &streams, deliver);
    paired_trace_finish(reading.kernel);
    paired_trace_finish(reading.programs);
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
    .join = relay_join,
};
FORMAT_REGISTER(ctf_format);

/* trace-cmd's files, of version 6 and 7, with all their instances, through libtracecmd. */
#include "client/import/kernel.h"
#include "client/import/symbols.h"
#include "metrics/util/merge.h"
#include "metrics/tracepoint/tracepoint.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <trace-cmd.h>

/* The library has these, but its header does not promise them, so we can do without each. */
extern const char *tracecmd_get_uname(struct tracecmd_input *file) __attribute__((weak));
extern const char *tracecmd_get_cpustats(struct tracecmd_input *file) __attribute__((weak));
extern struct tep_record *tracecmd_read_cpu_last(struct tracecmd_input *file, int cpu)
    __attribute__((weak));

enum {
    CPUS_MAX = 8192,
    EVENT_TYPES = 1 << 16,
    RECORD_HEADER_SIZE = 8 /* the fields that all events have */
};

/* What one CPU wrote to one instance. */
struct cpu_stream {
    struct tracecmd_input *buffer;
    const char *instance; /* NULL for the top one */
    int index;
    struct tep_record *next;
    int64_t previous; /* the time of the record before, or of the trace's start */
};

struct record_kind {
    struct tep_event *format;
    struct tracepoint *tracepoint;
    bool has_symbols;
};

struct last_record {
    uint64_t hash;
    const struct cpu_stream *stream;
};

struct dat_reading {
    struct relay_output *output;
    struct tep_handle *formats;
    struct record_kind *kinds; /* by type, made when first met */
    struct kernel_trace *kernel;
    struct cpu_stream *streams;
    size_t stream_count;
    struct last_record *last_records; /* by CPU; NULL unless several instances have records */
    struct trace_info info;
    struct buffer fields;
    int64_t undecodable;
};

static bool detect(const char *path, struct text head)
{
    static const char magic[] = "\027\010Dtracing";

    (void)path;
    return head.length >= sizeof magic - 1 && memcmp(head.data, magic, sizeof magic - 1) == 0;
}

static void find_task(void *context, struct task *task)
{
    if (tep_is_pid_registered(context, task->tid))
        task_set_name(task, text_of(tep_data_comm_from_pid(context, task->tid)));
}

/* The file has "Linux HOST RELEASE MACHINE". */
static void find_host(struct tracecmd_input *file, struct trace_info *info)
{
    const char *uname = tracecmd_get_uname ? tracecmd_get_uname(file) : NULL;

    if (!uname || sscanf(uname, "%*s %255s", info->host) != 1 || !strcmp(info->host, "(none)"))
        info->host[0] = '\0';
}

static int64_t last_time(struct tracecmd_input *buffer, int index)
{
    struct tep_record *record = tracecmd_read_cpu_last ? tracecmd_read_cpu_last(buffer, index)
                                                       : tracecmd_read_data(buffer, index);
    int64_t time = TIME_MIN;

    for (; record; record = tracecmd_read_data(buffer, index)) {
        time = (int64_t)record->ts;
        tracecmd_free_record(record);
    }
    return time;
}

static void add_streams(struct dat_reading *reading, struct tracecmd_input *buffer,
                        const char *instance)
{
    struct time_range *range = &reading->info.range;

    /* An instance does not tell how many CPUs it has; one that it lacks gives no record. */
    for (int index = 0; index < CPUS_MAX; index++) {
        struct tep_record *first = tracecmd_read_data(buffer, index);
        if (!first)
            continue;
        range->start = min_i64(range->start, (int64_t)first->ts);
        range->end = max_i64(range->end, max_i64((int64_t)first->ts, last_time(buffer, index)));
        tracecmd_free_record(first);
        reading->streams =
            must_realloc(reading->streams, reading->stream_count + 1, sizeof *reading->streams);
        reading->streams[reading->stream_count++] =
            (struct cpu_stream){buffer, instance, index, tracecmd_read_cpu_first(buffer, index), 0};
    }
}

static bool report_unreadable(struct relay_output *output, struct error *error)
{
    const char *complaint = relay_take_complaint(output);

    return error_set(error, "this trace.dat is cut short or damaged%s%s", *complaint ? ": " : "",
                     complaint);
}

static bool open_streams(struct dat_reading *reading, struct tracecmd_input *file,
                         struct error *error)
{
    reading->info.range = (struct time_range){TIME_MAX, TIME_MIN};
    add_streams(reading, file, NULL);
    for (int i = 0; i < tracecmd_buffer_instances(file); i++) {
        struct tracecmd_input *buffer = tracecmd_buffer_instance_handle(file, i);
        if (!buffer)
            return report_unreadable(reading->output, error);
        add_streams(reading, buffer, tracecmd_buffer_instance_name(file, i));
    }
    if (reading->stream_count == 0)
        reading->info.range = (struct time_range){0};
    else if (reading->streams[0].buffer != reading->streams[reading->stream_count - 1].buffer)
        reading->last_records = must_calloc(CPUS_MAX, sizeof *reading->last_records);
    return true;
}

static struct event loss_of(enum loss_cause cause, int64_t count, int64_t from, int64_t to)
{
    return (struct event){.head = {.time = from,
                                   .duration = max_i64(wrapping_sub(to, from), 0),
                                   .count = count,
                                   .uid = UID_UNKNOWN,
                                   .type = EVENT_LOSS,
                                   .source = SOURCE_KERNEL,
                                   .cause = cause}};
}

/* A buffer that does not overwrite leaves no mark where it drops events: only these totals. */
static void report_dropped(struct dat_reading *reading, struct tracecmd_input *file)
{
    static const char label[] = "\ndropped events: ";
    const char *statistics = tracecmd_get_cpustats ? tracecmd_get_cpustats(file) : NULL;
    int64_t total = 0;

    while (statistics && (statistics = strstr(statistics, label))) {
        statistics += sizeof label - 1;
        total = wrapping_add(total, strtoll(statistics, NULL, 10));
    }
    struct event loss =
        loss_of(LOSS_KERNEL_OVERRUN, total, reading->info.range.start, reading->info.range.end);
    if (total > 0)
        relay_put(reading->output, &loss);
}

/* NULL if the file does not describe the record. */
static const struct record_kind *kind_of(struct dat_reading *reading, struct tep_record *record)
{
    int type = record->size >= RECORD_HEADER_SIZE ? tep_data_type(reading->formats, record) : -1;

    if (type < 0 || type >= EVENT_TYPES)
        return NULL;
    struct record_kind *kind = &reading->kinds[type];
    if (!kind->format && (kind->format = tep_find_event(reading->formats, type))) {
        kind->tracepoint = tracepoint_new(kind->format, NULL, SHOW_POINTERS | SHOW_BUFFERS);
        kind->has_symbols = symbols_are_used(kind->format);
    }
    return kind->format ? kind : NULL;
}

/* An event that is on in two instances is written to one right after the other. */
static bool is_copy(struct dat_reading *reading, const struct cpu_stream *stream)
{
    const struct tep_record *record = stream->next;

    if (!reading->last_records)
        return false;
    struct last_record *last = &reading->last_records[(unsigned)record->cpu % CPUS_MAX];
    uint64_t hash = text_hash((struct text){record->data, record->size});
    if (last->hash == hash && last->stream != stream)
        return true;
    *last = (struct last_record){hash, stream};
    return false;
}

static void deliver(struct dat_reading *reading, const struct cpu_stream *stream)
{
    struct tep_record *record = stream->next;
    struct event point = {.head = {.time = (int64_t)record->ts, .uid = UID_UNKNOWN}};
    const struct record_kind *kind = kind_of(reading, record);
    struct field taken;

    if (record->missed_events) {
        struct event loss =
            loss_of(LOSS_KERNEL_OVERRUN, max_i64(record->missed_events, COUNT_UNKNOWN),
                    stream->previous, point.head.time);
        kernel_trace_lose(reading->kernel, &loss);
    }
    if (!kind) {
        reading->undecodable++;
        return;
    }
    tracepoint_decode(kind->tracepoint, record->data, record->size, record->cpu, &reading->fields,
                      &point);
    tracepoint_add_process(kind->tracepoint,
                           kernel_trace_learn(reading->kernel, &point, record->cpu),
                           &reading->fields, &point);
    if (stream->instance && !fields_find(point.fields, TEXT("instance"), &taken))
        fields_add_string(&reading->fields, TEXT("instance"), text_of(stream->instance));
    if (kind->has_symbols)
        symbols_add(kind->format, record, &reading->fields);
    kernel_trace_put(reading->kernel, &point, &reading->fields);
    if (!is_copy(reading, stream))
        kernel_trace_pair(reading->kernel, &point, record->cpu);
}

static void read_streams(struct dat_reading *reading)
{
    struct merge merge = {0};

    for (size_t i = 0; i < reading->stream_count; i++) {
        reading->streams[i].previous = reading->info.range.start;
        if (reading->streams[i].next)
            merge_add(&merge, i, (int64_t)reading->streams[i].next->ts);
    }
    while (merge.count > 0) {
        struct cpu_stream *stream = &reading->streams[merge.entries[0].stream];
        deliver(reading, stream);
        stream->previous = (int64_t)stream->next->ts;
        tracecmd_free_record(stream->next);
        if ((stream->next = tracecmd_read_data(stream->buffer, stream->index)))
            merge_advance(&merge, (int64_t)stream->next->ts);
        else
            merge_drop(&merge);
    }
    merge_free(&merge);
}

/* At a bad page the library ends that CPU's stream, and says so only in a warning. */
static bool check_intact(const struct dat_reading *reading, struct error *error)
{
    const char *complaint = relay_take_complaint(reading->output);

    if (*complaint)
        return error_set(error, "this trace.dat is damaged: %s", complaint);
    return reading->undecodable == 0 ||
           error_set(error, "%lld records are of kinds that this trace.dat does not describe",
                     (long long)reading->undecodable);
}

static bool read_dat(const char *path, struct relay_output *output, struct error *error)
{
    static struct record_kind kinds[EVENT_TYPES];
    struct dat_reading reading = {.output = output, .kinds = kinds};

    tracecmd_set_loglevel(TEP_LOG_WARNING);
    tep_set_loglevel(TEP_LOG_NONE); /* it warns of print formats, which we do not need */
    struct tracecmd_input *file = tracecmd_open(path, TRACECMD_FL_LOAD_NO_PLUGINS);
    if (!file)
        return report_unreadable(output, error);
    relay_take_complaint(output);
    reading.formats = tracecmd_get_tep(file);
    find_host(file, &reading.info);
    bool ok = open_streams(&reading, file, error) &&
              (reading.kernel = kernel_trace_new(output, find_task, reading.formats, error));
    if (ok) {
        relay_describe(output, &reading.info);
        report_dropped(&reading, file);
        read_streams(&reading);
        kernel_trace_finish(reading.kernel);
    }
    free(reading.streams);
    free(reading.last_records);
    buffer_free(&reading.fields);
    return ok && check_intact(&reading, error);
}

static void *open_dat(const char *path, struct trace_info *info, struct error *error)
{
    static const struct relay_reader reader = {"libtracecmd", read_dat};

    return relay_open(&reader, path, info, error);
}

static const struct trace_format dat_format = {
    .name = "trace.dat",
    .detect = detect,
    .open = open_dat,
    .read = relay_read,
    .close = relay_close,
};
FORMAT_REGISTER(dat_format);

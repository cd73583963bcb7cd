/* trace-cmd's files, of version 6 and 7, with all their instances, through libtracecmd. */
#include "client/import/paired.h"
#include "client/import/settings.h"
#include "client/import/tracedat/header.h"
#include "client/import/tracedat/symbols.h"
#include "metrics/util/merge.h"
#include "metrics/tracepoint/tracepoint.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <trace-cmd.h>

/* The library has this, but its header does not promise it, so we can do without. */
extern struct tep_record *tracecmd_read_cpu_last(struct tracecmd_input *file, int cpu)
    __attribute__((weak));

/* In the word of a page's header that has the length of its records. */
#define PAGE_FOLLOWS_LOSS (UINT64_C(1) << 31)
#define PAGE_HAS_COUNT (UINT64_C(1) << 30) /* of the loss, after its records */
#define PAGE_LENGTH_MASK ((UINT64_C(1) << 27) - 1)

enum {
    CPUS_MAX = 8192,
    EVENT_TYPES = 1 << 16,
    UPTIME_HZ = 100,
    PAGE_STAMP_SIZE = 8,
    RECORD_HEADER_SIZE = 8 /* the fields that all events have */
};

/* What one CPU wrote to one instance. */
struct cpu_stream {
    struct tracecmd_input *buffer;
    struct text instance; /* empty for the top one */
    int index, cpu;
    int64_t frequency;        /* of its clock; 0 if the library gives ns */
    uint64_t page_size, page; /* the place of the last record's */
    struct tep_record *next;
    int64_t time;                          /* of `next` */
    int64_t previous;                      /* of the record before, or of the trace's start */
    int64_t counted;                       /* the losses that pages have given */
    ARRAY_OF(struct time_range) uncounted; /* those for whose count a page had no room */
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
    struct dat_header header;
    struct tep_handle *formats;
    struct record_kind *kinds; /* by type, made when first met */
    struct paired_trace *kernel;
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

/* The mapping lasts as long as the process. */
static bool read_header(const char *path, struct dat_reading *reading, struct error *error)
{
    struct dat_header *header = &reading->header;
    struct trace_info *info = &reading->info;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    off_t size = lseek(file, 0, SEEK_END);
    const char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);

    if (bytes == MAP_FAILED)
        return error_set(error, "cannot read it: %s", strerror(errno));
    close(file);
    *header = dat_header_read((struct text){bytes, size});
    char *uname = text_dup(header->uname); /* "Linux HOST RELEASE MACHINE" */
    if (sscanf(uname, "%*s %255s", info->host) != 1 || !strcmp(info->host, "(none)"))
        info->host[0] = '\0';
    free(uname);
    /* Of trace-cmd's two protocols, only ptp asks for interpolation. */
    info->tracer = (struct tracer_sync){header->id, header->peer, ""};
    snprintf(info->tracer.method, sizeof info->tracer.method, "%s",
             header->is_interpolated ? "ptp" : "kvm");
    return true;
}

static bool find_frequency(const struct dat_header *header, struct text clock, int64_t *frequency,
                           struct error *error)
{
    static const char *const in_nanoseconds[] = {"",         "local", "global", "perf",    "mono",
                                                 "mono_raw", "boot",  "tai",    "tsc2nsec"};
    bool is_converted = header->has_tsc_rate;

    for (size_t i = 0; i < COUNT_OF(in_nanoseconds); i++)
        is_converted |= text_equal(clock, text_of(in_nanoseconds[i]));
    *frequency = is_converted                        ? 0
                 : text_equal(clock, TEXT("uptime")) ? UPTIME_HZ
                                                     : import_settings.frequency;
    return is_converted || *frequency > 0 ||
           error_set(error,
                     "its clock is %.*s, whose unit it does not give; record with -C mono_raw or "
                     "--tsc2nsec, or use 'pmweave import --frequency HZ'",
                     TEXT_ARGS(clock));
}

/* trace-cmd --date takes ticks for nanoseconds, so on such a clock its offset means nothing. */
static int64_t time_of(const struct dat_header *header, const struct cpu_stream *stream,
                       const struct tep_record *record)
{
    if (stream->frequency == 0)
        return (int64_t)record->ts;
    uint64_t ticks = record->ts - header->date - header->offset;
    return wrapping_add((int64_t)((__int128)ticks * SECOND / stream->frequency), header->offset);
}

static void widen_range(struct dat_reading *reading, const struct cpu_stream *stream,
                        struct tep_record *record)
{
    struct time_range *range = &reading->info.range;
    int64_t time = time_of(&reading->header, stream, record);

    *range = (struct time_range){min_i64(range->start, time), max_i64(range->end, time)};
    tracecmd_free_record(record);
}

static bool add_streams(struct dat_reading *reading, struct tracecmd_input *buffer,
                        struct text instance, struct error *error)
{
    const struct dat_buffer *described = dat_header_buffer(&reading->header, instance);
    struct cpu_stream stream = {buffer, instance, .page_size = described->page_size,
                                .page = UINT64_MAX};

    /* An instance does not tell how many CPUs it has; one that it lacks gives no record. */
    for (; stream.index < CPUS_MAX; stream.index++) {
        struct tep_record *record = tracecmd_read_data(buffer, stream.index);
        if (!record)
            continue;
        if (!find_frequency(&reading->header, described->clock, &stream.frequency, error))
            return false;
        stream.cpu = record->cpu;
        widen_range(reading, &stream, record);
        if (tracecmd_read_cpu_last && (record = tracecmd_read_cpu_last(buffer, stream.index)))
            widen_range(reading, &stream, record);
        while ((record = tracecmd_read_data(buffer, stream.index)))
            widen_range(reading, &stream, record);
        stream.next = tracecmd_read_cpu_first(buffer, stream.index);
        reading->streams =
            must_realloc(reading->streams, reading->stream_count + 1, sizeof *reading->streams);
        reading->streams[reading->stream_count++] = stream;
    }
    return true;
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
    if (!add_streams(reading, file, TEXT(""), error))
        return false;
    for (int i = 0; i < tracecmd_buffer_instances(file); i++) {
        struct tracecmd_input *buffer = tracecmd_buffer_instance_handle(file, i);
        if (!buffer)
            return report_unreadable(reading->output, error);
        if (!add_streams(reading, buffer, text_of(tracecmd_buffer_instance_name(file, i)), error))
            return false;
    }
    if (reading->stream_count == 0)
        reading->info.range = (struct time_range){0};
    else if (reading->streams[0].buffer != reading->streams[reading->stream_count - 1].buffer)
        reading->last_records = must_calloc(CPUS_MAX, sizeof *reading->last_records);
    return true;
}

static void report_loss(struct dat_reading *reading, int64_t count, struct time_range range)
{
    relay_put(reading->output,
              &(struct event){.head = {.time = range.start,
                                       .duration = max_i64(wrapping_sub(range.end, range.start), 0),
                                       .count = count,
                                       .uid = UID_UNKNOWN,
                                       .type = EVENT_LOSS,
                                       .source = SOURCE_KERNEL,
                                       .cause = LOSS_KERNEL_OVERRUN}});
}

/* What was lost before a page's first record: a count, COUNT_UNKNOWN or 0. The library overlooks
 * the page's mark if a time extension comes before that record. */
static int64_t lost_before(struct tep_handle *formats, struct cpu_stream *stream)
{
    const struct tep_record *record = stream->next;
    uint64_t place = record->offset & (stream->page_size - 1);

    if (record->offset - place == stream->page)
        return 0;
    stream->page = record->offset - place;
    if (record->missed_events || stream->page_size == 0)
        return max_i64(record->missed_events, COUNT_UNKNOWN);
    const char *page = (char *)record->data - (record->record_size - record->size) - place;
    int word = tep_get_header_page_size(formats);
    uint64_t mark = tep_read_number(formats, page + PAGE_STAMP_SIZE, word);
    uint64_t end = PAGE_STAMP_SIZE + word + (mark & PAGE_LENGTH_MASK);
    if (!(mark & PAGE_FOLLOWS_LOSS))
        return 0;
    return mark & PAGE_HAS_COUNT && end + word <= stream->page_size
               ? max_i64((int64_t)tep_read_number(formats, page + end, word), COUNT_UNKNOWN)
               : COUNT_UNKNOWN;
}

static void note_loss(struct dat_reading *reading, struct cpu_stream *stream, int64_t count)
{
    struct time_range range = {stream->previous, stream->time};

    paired_trace_break(reading->kernel, range.start);
    if (count == COUNT_UNKNOWN) {
        *ARRAY_PUSH(stream->uncounted) = range;
    } else {
        stream->counted = wrapping_add(stream->counted, count);
        report_loss(reading, count, range);
    }
}

static struct cpu_stream *stream_counted_by(const struct dat_reading *reading,
                                            const struct dat_statistics *counts)
{
    for (size_t i = 0; i < reading->stream_count; i++)
        if (reading->streams[i].cpu == counts->cpu &&
            text_equal(reading->streams[i].instance, counts->buffer))
            return &reading->streams[i];
    return NULL;
}

/* The kernel's totals make up what the pages have not counted. */
static void report_other_losses(struct dat_reading *reading)
{
    int64_t dropped = 0;

    for (size_t i = 0; i < reading->header.statistics.count; i++) {
        const struct dat_statistics *counts = &reading->header.statistics.items[i];
        struct cpu_stream *stream = stream_counted_by(reading, counts);
        int64_t rest = max_i64(wrapping_sub(counts->overwritten, stream ? stream->counted : 0), 0);
        dropped = wrapping_add(dropped, counts->dropped);
        if (rest > 0 && stream && stream->uncounted.count > 0) {
            report_loss(reading, rest,
                        (struct time_range){stream->uncounted.items[0].start,
                                            ARRAY_LAST(stream->uncounted).end});
            stream->uncounted.count = 0;
        } else {
            dropped = wrapping_add(dropped, rest);
        }
    }
    if (dropped > 0)
        report_loss(reading, dropped, reading->info.range);
    for (size_t i = 0; i < reading->stream_count; i++) {
        for (size_t k = 0; k < reading->streams[i].uncounted.count; k++)
            report_loss(reading, COUNT_UNKNOWN, reading->streams[i].uncounted.items[k]);
        free(reading->streams[i].uncounted.items);
    }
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

static void deliver(struct dat_reading *reading, struct cpu_stream *stream)
{
    struct tep_record *record = stream->next;
    struct event point = {.head = {.time = stream->time, .uid = UID_UNKNOWN}};
    const struct record_kind *kind = kind_of(reading, record);
    int64_t lost = lost_before(reading->formats, stream);
    struct field taken;

    if (lost)
        note_loss(reading, stream, lost);
    if (!kind) {
        reading->undecodable++;
        return;
    }
    tracepoint_decode(kind->tracepoint, record->data, record->size, record->cpu, &reading->fields,
                      &point);
    tracepoint_add_process(kind->tracepoint,
                           paired_trace_learn(reading->kernel, &point, record->cpu),
                           &reading->fields, &point);
    if (stream->instance.length && !fields_find(point.fields, TEXT("instance"), &taken))
        fields_add_string(&reading->fields, TEXT("instance"), stream->instance);
    if (kind->has_symbols)
        symbols_add(kind->format, record, &reading->fields);
    paired_trace_put(reading->kernel, &point, &reading->fields);
    if (!is_copy(reading, stream))
        paired_trace_pair(reading->kernel, &point, record->cpu);
}

static void read_streams(struct dat_reading *reading)
{
    struct merge merge = {0};

    for (size_t i = 0; i < reading->stream_count; i++) {
        struct cpu_stream *stream = &reading->streams[i];
        stream->previous = reading->info.range.start;
        if (stream->next)
            merge_add(&merge, i, stream->time = time_of(&reading->header, stream, stream->next));
    }
    while (merge.count > 0) {
        struct cpu_stream *stream = &reading->streams[merge.entries[0].stream];
        deliver(reading, stream);
        stream->previous = stream->time;
        tracecmd_free_record(stream->next);
        if ((stream->next = tracecmd_read_data(stream->buffer, stream->index)))
            merge_advance(&merge, stream->time = time_of(&reading->header, stream, stream->next));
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

static bool read_dat(struct string_list paths, struct relay_output *output, struct error *error)
{
    static struct record_kind kinds[EVENT_TYPES];
    struct dat_reading reading = {.output = output, .kinds = kinds};

    tracecmd_set_loglevel(TEP_LOG_WARNING);
    tep_set_loglevel(TEP_LOG_NONE); /* it warns of print formats, which we do not need */
    struct tracecmd_input *file = tracecmd_open(paths.items[0], TRACECMD_FL_LOAD_NO_PLUGINS);
    if (!file)
        return report_unreadable(output, error);
    relay_take_complaint(output);
    reading.formats = tracecmd_get_tep(file);
    bool ok = read_header(paths.items[0], &reading, error) && open_streams(&reading, file, error) &&
              (reading.kernel = paired_trace_of_kernel(output, find_task, reading.formats, error));
    if (ok) {
        relay_describe(output, &reading.info);
        read_streams(&reading);
        report_other_losses(&reading);
        paired_trace_finish(reading.kernel);
    }
    dat_header_free(&reading.header);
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

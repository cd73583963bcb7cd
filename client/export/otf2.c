/* OTF2, through libotf2: a track is a location, a span is a region that is entered and left, and a
 * point is one that is left at once. */
#include "client/export/export.h"

#ifdef HAVE_OTF2

#include "client/export/tracks.h"
#include "client/trace/store.h"
#include "client/trace/threads.h"
#include "metrics/util/format.h"

#include <math.h>
#include <otf2/otf2.h>
#include <sys/mman.h>

#define NO_LOCATION UINT32_MAX

enum {
    STRINGS_REMEMBERED = 65536,
    ATTRIBUTES_MAX = 1000, /* libotf2 refuses 1024 */
    RANKS_MAX = 32768,     /* their list must fit in a chunk */
};

struct open_region {
    int64_t end;
    OTF2_RegionRef region;
};

struct otf2_location {
    OTF2_EvtWriter *writer;
    OTF2_StringRef name;
    OTF2_LocationType type;
    uint32_t process;
    uint64_t event_count;
    ARRAY_OF(struct open_region) open;
};

struct otf2_process {
    size_t host;
    int32_t pid;
    int64_t rank; /* or -1 */
};

struct otf2 {
    struct destination *destination;
    const struct feed *feed;
    OTF2_Archive *archive;
    OTF2_GlobalDefWriter *definitions;
    OTF2_AttributeList *attributes;
    struct time_range range;
    struct export_tracks tracks;
    ARRAY_OF(struct otf2_location) locations;
    /* Of locations' numbers. */
    struct table by_track, by_counted_host;
    ARRAY_OF(uint32_t) by_rank;
    int64_t finalized; /* when the last MPI_Finalize so far returned, or 0 */
    /* A key's number is its reference. */
    struct table processes, regions, attribute_names, metrics, communicators;
    struct table strings; /* the latest, whose references start at `first_string` */
    OTF2_StringRef first_string;
    struct buffer key, scratch;
};

static OTF2_ErrorCode note_error(void *context, const char *file, uint64_t line,
                                 const char *function, OTF2_ErrorCode code, const char *format,
                                 va_list arguments)
{
    struct destination *destination = context;

    (void)file, (void)line, (void)function, (void)format, (void)arguments;
    if (code > OTF2_SUCCESS && destination_is_well(destination))
        error_set(&destination->failure, "cannot write %s: %s", destination->path,
                  OTF2_Error_GetDescription(code));
    return code;
}

static OTF2_FlushType always_flush(void *context, OTF2_FileType type, OTF2_LocationRef location,
                                   void *caller, bool is_final)
{
    (void)context, (void)type, (void)location, (void)caller, (void)is_final;
    return OTF2_FLUSH;
}

/* A writer flushes when it is refused a second chunk. Left alone, each would take 128 MiB. A chunk
 * is mapped, so that the many locations with few events take a page each. */
static void *allocate_chunk(void *context, OTF2_FileType type, OTF2_LocationRef location,
                            void **chunk, uint64_t size)
{
    (void)context, (void)type, (void)location;
    if (*chunk)
        return NULL;
    void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return *chunk = mapped == MAP_FAILED ? NULL : mapped;
}

static void free_chunk(void *context, OTF2_FileType type, OTF2_LocationRef location, void **chunk,
                       bool is_final)
{
    (void)context, (void)type, (void)location, (void)is_final;
    if (*chunk)
        munmap(*chunk, OTF2_CHUNK_SIZE_MIN);
    *chunk = NULL;
}

static OTF2_StringRef string_for(struct otf2 *otf2, struct text text)
{
    struct buffer printable = {0};
    bool is_new;

    if (otf2->strings.count == STRINGS_REMEMBERED) {
        otf2->first_string += STRINGS_REMEMBERED;
        table_clear(&otf2->strings);
    }
    OTF2_StringRef string = otf2->first_string + table_add(&otf2->strings, text, &is_new);
    if (is_new) {
        buffer_add_printable(&printable, text);
        OTF2_GlobalDefWriter_WriteString(otf2->definitions, string, buffer_string(&printable));
        buffer_free(&printable);
    }
    return string;
}

static bool is_mpi(const struct event *event)
{
    return text_starts_with(event->name, TEXT("mpi."));
}

static OTF2_RegionRef region_for(struct otf2 *otf2, const struct event *event)
{
    bool is_new;
    OTF2_RegionRef region = table_add(&otf2->regions, export_name(event), &is_new);

    if (is_new) {
        OTF2_StringRef name = string_for(otf2, export_name(event));
        OTF2_StringRef none = string_for(otf2, TEXT(""));
        OTF2_GlobalDefWriter_WriteRegion(otf2->definitions, region, name, name, none,
                                         OTF2_REGION_ROLE_FUNCTION,
                                         is_mpi(event) ? OTF2_PARADIGM_MPI : OTF2_PARADIGM_USER,
                                         OTF2_REGION_FLAG_NONE, none, 0, 0);
    }
    return region;
}

static void add_attribute(struct otf2 *otf2, const char *prefix, const struct field *field)
{
    static const OTF2_Type types[] = {
        [FIELD_INT] = OTF2_TYPE_INT64,     [FIELD_UINT] = OTF2_TYPE_UINT64,
        [FIELD_DOUBLE] = OTF2_TYPE_DOUBLE, [FIELD_BOOL] = OTF2_TYPE_UINT8,
        [FIELD_STRING] = OTF2_TYPE_STRING, [FIELD_JSON] = OTF2_TYPE_STRING,
    };
    OTF2_Type type = types[field->type];
    OTF2_AttributeValue value = {.int64 = field->integer};
    bool is_new;

    otf2->key.length = 0;
    buffer_add(&otf2->key, &type, sizeof type);
    buffer_add_char(&otf2->key, *prefix); /* ours differ from a field of the same name */
    buffer_add_text(&otf2->key, text_of(prefix));
    buffer_add_text(&otf2->key, field->key);
    OTF2_AttributeRef name = table_add(&otf2->attribute_names, buffer_text(&otf2->key), &is_new);
    if (is_new) {
        OTF2_StringRef own = string_for(otf2, text_after(buffer_text(&otf2->key), sizeof type + 1));
        OTF2_GlobalDefWriter_WriteAttribute(otf2->definitions, name, own,
                                            string_for(otf2, TEXT("")), type);
    }
    if (type == OTF2_TYPE_STRING)
        value.stringRef = string_for(otf2, field->string);
    else if (field->type == FIELD_BOOL)
        value.uint8 = field->boolean;
    if (!OTF2_AttributeList_TestAttributeByID(otf2->attributes, name))
        OTF2_AttributeList_AddAttribute(otf2->attributes, name, type, value);
}

/* Readers keep every string in memory, so ids and the keys of MPI's messages are left out. The
 * nesting and the records of messages tell the same. */
static void add_attributes(struct otf2 *otf2, const struct event *event)
{
    struct export_attributes ours = {event, .scratch = &otf2->scratch, .skips_ids = true};
    struct text rest = event->fields;
    struct field field;

    while (export_next_attribute(&ours, &field))
        add_attribute(otf2, "weave.", &field);
    for (int count = 0; count < ATTRIBUTES_MAX && export_next_field(&rest, &field); count++)
        if (!is_mpi(event) ||
            !(text_equal(field.key, TEXT("send")) || text_equal(field.key, TEXT("receive"))))
            add_attribute(otf2, "", &field);
    if (rest.length > 0)
        add_attribute(otf2, "", &(struct field){TEXT("cut"), FIELD_BOOL, .boolean = true});
}

static uint32_t add_location(struct otf2 *otf2, size_t host, int32_t pid, struct text name,
                             OTF2_LocationType type)
{
    const int64_t key[] = {(int64_t)host, pid};
    uint32_t number = otf2->locations.count;
    bool is_new;
    uint32_t process = table_add(&otf2->processes, KEY_OF(key), &is_new);

    if (is_new)
        *(struct otf2_process *)table_value(&otf2->processes, process) =
            (struct otf2_process){host, pid, -1};
    *ARRAY_PUSH(otf2->locations) =
        (struct otf2_location){OTF2_Archive_GetEvtWriter(otf2->archive, number),
                               string_for(otf2, name), type, .process = process};
    return number;
}

static void leave_until(struct otf2_location *location, int64_t time)
{
    for (; location->open.count > 0 && ARRAY_LAST(location->open).end <= time;
         location->open.count--)
        OTF2_EvtWriter_Leave(location->writer, NULL, ARRAY_LAST(location->open).end,
                             ARRAY_LAST(location->open).region);
}

/* A rank's field, or -1. Room is made for it in `by_rank`. */
static int64_t rank_in(struct otf2 *otf2, const struct event *event, struct text key)
{
    struct field rank;

    if (!is_mpi(event) || !fields_find(event->fields, key, &rank) || rank.type != FIELD_INT ||
        rank.integer < 0 || rank.integer >= RANKS_MAX)
        return -1;
    while (otf2->by_rank.count <= (size_t)rank.integer)
        *ARRAY_PUSH(otf2->by_rank) = NO_LOCATION;
    return rank.integer;
}

/* The wrapper's keys start with "mpi:COMMUNICATOR:". */
static OTF2_CommRef communicator_for(struct otf2 *otf2, struct text key)
{
    const char *end = key.length > 4 ? memchr(key.data + 4, ':', key.length - 4) : NULL;

    return table_add(&otf2->communicators, (struct text){key.data, end ? end - key.data : 0}, NULL);
}

/* An archive has one MPI_COMM_WORLD, so the peers of a second run would be those of the first. */
static void refuse_second_run(struct otf2 *otf2, int64_t time, int rank, int first_pid, int pid)
{
    struct error *failure = &otf2->destination->failure;

    error_set(failure, "OTF2 holds one MPI run, but processes %d and %d are both rank %d; ",
              first_pid, pid, rank);
    if (otf2->finalized && otf2->finalized < time)
        error_set(failure, "%sgive -T %s for the first run, or that time to -S for the rest",
                  failure->message, format_exact_time(otf2->finalized + 1).text);
    else
        error_set(failure,
                  "%schoose one with -S and -T, or its processes with -x 'pid == %d || ...'",
                  failure->message, first_pid);
}

static void put_mpi(struct otf2 *otf2, uint32_t number, const struct event *event, int64_t time)
{
    const struct otf2_location *location = &otf2->locations.items[number];
    int64_t rank = rank_in(otf2, event, TEXT("rank"));

    if (rank < 0)
        return;
    if (otf2->by_rank.items[rank] == NO_LOCATION)
        otf2->by_rank.items[rank] = number;
    uint32_t holder = otf2->locations.items[otf2->by_rank.items[rank]].process;
    struct otf2_process *process = table_value(&otf2->processes, holder);
    if (holder != location->process) {
        refuse_second_run(otf2, time, (int)rank, process->pid, event->head.pid);
        return;
    }
    process->rank = rank;
    if (text_equal(event->name, TEXT("mpi.Finalize")))
        otf2->finalized = max_i64(otf2->finalized, event_extent(&event->head).end);

    struct text sends = string_field(event->fields, TEXT("send"));
    struct text key = sends.length ? sends : string_field(event->fields, TEXT("receive"));
    int64_t peer = key.length ? rank_in(otf2, event, TEXT("peer")) : -1;
    if (peer >= 0)
        (sends.length ? OTF2_EvtWriter_MpiSend : OTF2_EvtWriter_MpiRecv)(
            location->writer, NULL, time, peer, communicator_for(otf2, key),
            number_field(event->fields, TEXT("tag")), number_field(event->fields, TEXT("bytes")));
}

/* Returns whether to go on. */
static bool note_times(struct otf2 *otf2, struct time_range extent)
{
    if (extent.start < 0)
        error_set(&otf2->destination->failure, "OTF2 has no times before 1970; give -S");
    otf2->range = range_union(otf2->range, extent);
    return destination_is_well(otf2->destination);
}

static void put_event(void *export, size_t host, const struct event *event)
{
    struct otf2 *otf2 = export;
    struct time_range extent = event_extent(&event->head);

    if (!note_times(otf2, extent))
        return;
    struct export_track track = export_tracks_place(&otf2->tracks, host, event);
    uint32_t *number =
        table_value(&otf2->by_track, table_add(&otf2->by_track, KEY_OF(track.number), NULL));
    if (track.name.length > 0)
        *number = add_location(otf2, host, track.is_thread ? event->head.pid : 0, track.name,
                               OTF2_LOCATION_TYPE_CPU_THREAD);
    struct otf2_location *location = &otf2->locations.items[*number];
    OTF2_RegionRef region = region_for(otf2, event);

    leave_until(location, extent.start);
    add_attributes(otf2, event);
    OTF2_EvtWriter_Enter(location->writer, otf2->attributes, extent.start, region);
    put_mpi(otf2, *number, event, extent.start);
    *ARRAY_PUSH(location->open) = (struct open_region){extent.end, region};
}

static OTF2_MetricRef metric_for(struct otf2 *otf2, const struct series *series)
{
    bool is_new;

    otf2->key.length = 0;
    buffer_add_text(&otf2->key, text_of(series->metric));
    if (series->instance)
        buffer_format(&otf2->key, "[%s]", series->instance);
    OTF2_MetricRef metric = table_add(&otf2->metrics, buffer_text(&otf2->key), &is_new);
    if (!is_new)
        return metric;
    OTF2_StringRef name = string_for(otf2, buffer_text(&otf2->key));
    OTF2_GlobalDefWriter_WriteMetricMember(
        otf2->definitions, metric, name, name, OTF2_METRIC_TYPE_OTHER,
        series->is_rate ? OTF2_METRIC_ABSOLUTE_LAST : OTF2_METRIC_ABSOLUTE_POINT, OTF2_TYPE_DOUBLE,
        OTF2_BASE_DECIMAL, 0, string_for(otf2, text_of(series->units_text)));
    OTF2_GlobalDefWriter_WriteMetricClass(otf2->definitions, metric, 1, &metric,
                                          OTF2_METRIC_ASYNCHRONOUS, OTF2_RECORDER_KIND_ABSTRACT);
    return metric;
}

static void put_sample(void *export, size_t host, const struct sample *sample)
{
    struct otf2 *otf2 = export;
    bool is_new;

    if (!isfinite(sample->value) ||
        !note_times(otf2, (struct time_range){sample->time, sample->time}))
        return;
    uint32_t *number = table_value(&otf2->by_counted_host,
                                   table_add(&otf2->by_counted_host, KEY_OF(host), &is_new));
    if (is_new)
        *number = add_location(otf2, host, 0, TEXT("counters"), OTF2_LOCATION_TYPE_METRIC);
    OTF2_EvtWriter_Metric(otf2->locations.items[*number].writer, NULL, sample->time,
                          metric_for(otf2, sample->series), 1, &(OTF2_Type){OTF2_TYPE_DOUBLE},
                          &(OTF2_MetricValue){.floating_point = sample->value});
}

/* Every rank needs a location, even one of which the export has nothing. */
static void add_absent_ranks(struct otf2 *otf2)
{
    for (size_t rank = 0; rank < otf2->by_rank.count; rank++) {
        if (otf2->by_rank.items[rank] != NO_LOCATION)
            continue;
        otf2->by_rank.items[rank] = add_location(otf2, 0, -1 - (int32_t)rank, TEXT("not traced"),
                                                 OTF2_LOCATION_TYPE_CPU_THREAD);
        uint32_t process = ARRAY_LAST(otf2->locations).process;
        ((struct otf2_process *)table_value(&otf2->processes, process))->rank = (int64_t)rank;
    }
}

/* Readers expect a file of definitions for each location, be it empty. */
static void close_locations(struct otf2 *otf2)
{
    OTF2_Archive_OpenDefFiles(otf2->archive);
    for (size_t i = 0; i < otf2->locations.count && destination_is_well(otf2->destination); i++) {
        struct otf2_location *location = &otf2->locations.items[i];
        leave_until(location, INT64_MAX);
        OTF2_EvtWriter_GetNumberOfEvents(location->writer, &location->event_count);
        OTF2_Archive_CloseEvtWriter(otf2->archive, location->writer);
        OTF2_Archive_CloseDefWriter(otf2->archive, OTF2_Archive_GetDefWriter(otf2->archive, i));
    }
    OTF2_Archive_CloseDefFiles(otf2->archive);
    OTF2_Archive_CloseEvtFiles(otf2->archive);
}

static void define_system(struct otf2 *otf2)
{
    OTF2_StringRef machine = string_for(otf2, TEXT("machine"));
    OTF2_StringRef node = string_for(otf2, TEXT("node"));

    OTF2_GlobalDefWriter_WriteSystemTreeNode(otf2->definitions, 0, machine, machine,
                                             OTF2_UNDEFINED_SYSTEM_TREE_NODE);
    for (size_t host = 0; host < feed_host_count(otf2->feed); host++)
        OTF2_GlobalDefWriter_WriteSystemTreeNode(
            otf2->definitions, host + 1,
            string_for(otf2, text_of(feed_host(otf2->feed, host)->name)), node, 0);
    for (uint32_t i = 0; i < otf2->processes.count; i++) {
        const struct otf2_process *process = table_value(&otf2->processes, i);
        struct short_text name = process->rank >= 0
                                     ? format_short("MPI Rank %d", (int)process->rank)
                                 : process->pid ? format_short("pid %d", process->pid)
                                                : format_short("host");
        OTF2_GlobalDefWriter_WriteLocationGroup(
            otf2->definitions, i, string_for(otf2, text_of(name.text)),
            OTF2_LOCATION_GROUP_TYPE_PROCESS, process->host + 1, OTF2_UNDEFINED_LOCATION_GROUP);
    }
    for (size_t i = 0; i < otf2->locations.count; i++) {
        const struct otf2_location *location = &otf2->locations.items[i];
        OTF2_GlobalDefWriter_WriteLocation(otf2->definitions, i, location->name, location->type,
                                           location->event_count, location->process);
    }
}

/* The wrapper gives ranks of MPI_COMM_WORLD, so every communicator has all of those. */
static void define_communicators(struct otf2 *otf2)
{
    uint32_t count = otf2->by_rank.count;
    uint64_t *members = must_calloc(count, sizeof *members);
    OTF2_StringRef world = string_for(otf2, TEXT("MPI_COMM_WORLD"));

    for (uint32_t rank = 0; rank < count; rank++)
        members[rank] = otf2->by_rank.items[rank];
    OTF2_GlobalDefWriter_WriteGroup(otf2->definitions, 0, world, OTF2_GROUP_TYPE_COMM_LOCATIONS,
                                    OTF2_PARADIGM_MPI, OTF2_GROUP_FLAG_NONE, count, members);
    for (uint32_t rank = 0; rank < count; rank++)
        members[rank] = rank;
    OTF2_GlobalDefWriter_WriteGroup(otf2->definitions, 1, world, OTF2_GROUP_TYPE_COMM_GROUP,
                                    OTF2_PARADIGM_MPI, OTF2_GROUP_FLAG_NONE, count, members);
    for (uint32_t i = 0; i < otf2->communicators.count; i++)
        OTF2_GlobalDefWriter_WriteComm(otf2->definitions, i,
                                       string_for(otf2, table_key(&otf2->communicators, i)), 1,
                                       OTF2_UNDEFINED_COMM, OTF2_COMM_FLAG_NONE);
    free(members);
}

static void *begin(struct destination *destination, const struct feed *feed)
{
    static const OTF2_FlushCallbacks flushing = {.otf2_pre_flush = always_flush};
    static const OTF2_MemoryCallbacks memory = {allocate_chunk, free_chunk};
    struct otf2 *otf2 = must_calloc(1, sizeof *otf2);

    *otf2 = (struct otf2){destination,
                          feed,
                          .range = NO_RANGE,
                          .attributes = OTF2_AttributeList_New(),
                          .by_track.value_size = sizeof(uint32_t),
                          .by_counted_host.value_size = sizeof(uint32_t),
                          .processes.value_size = sizeof(struct otf2_process)};
    OTF2_Error_RegisterCallback(note_error, destination);
    otf2->archive = OTF2_Archive_Open(destination->temporary, "traces", OTF2_FILEMODE_WRITE,
                                      OTF2_CHUNK_SIZE_MIN, OTF2_CHUNK_SIZE_MIN,
                                      OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
    if (!otf2->archive)
        return otf2;
    OTF2_Archive_SetFlushCallbacks(otf2->archive, &flushing, NULL);
    OTF2_Archive_SetMemoryCallbacks(otf2->archive, &memory, NULL);
    OTF2_Archive_SetSerialCollectiveCallbacks(otf2->archive);
    OTF2_Archive_SetCreator(otf2->archive, "pmweave " WEAVE_VERSION);
    OTF2_Archive_OpenEvtFiles(otf2->archive);
    otf2->definitions = OTF2_Archive_GetGlobalDefWriter(otf2->archive);
    return otf2;
}

static void write_ending(struct otf2 *otf2)
{
    if (otf2->locations.count == 0) {
        otf2->range = (struct time_range){0};
        add_location(otf2, 0, 0, TEXT("nothing"), OTF2_LOCATION_TYPE_CPU_THREAD);
    }
    add_absent_ranks(otf2);
    close_locations(otf2);
    OTF2_GlobalDefWriter_WriteClockProperties(otf2->definitions, SECOND, otf2->range.start,
                                              otf2->range.end - otf2->range.start,
                                              otf2->range.start);
    define_system(otf2);
    if (otf2->by_rank.count > 0)
        define_communicators(otf2);
}

static void end(void *export)
{
    struct otf2 *otf2 = export;
    struct table *tables[] = {&otf2->by_track,        &otf2->by_counted_host, &otf2->processes,
                              &otf2->regions,         &otf2->metrics,         &otf2->strings,
                              &otf2->attribute_names, &otf2->communicators};

    if (destination_is_well(otf2->destination))
        write_ending(otf2);
    /* After a failed write, libotf2 frees a file's buffer twice as it closes. */
    if (destination_is_well(otf2->destination))
        OTF2_Archive_Close(otf2->archive);
    OTF2_AttributeList_Delete(otf2->attributes);
    for (size_t i = 0; i < otf2->locations.count; i++)
        free(otf2->locations.items[i].open.items);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        table_clear(tables[i]);
    free(otf2->locations.items);
    free(otf2->by_rank.items);
    export_tracks_free(&otf2->tracks);
    buffer_free(&otf2->key);
    buffer_free(&otf2->scratch);
    free(otf2);
}

const struct export_format otf2_format = {
    .name = "otf2",
    .is_directory = true,
    .wants_outermost_first = true,
    .begin = begin,
    .put_event = put_event,
    .put_sample = put_sample,
    .end = end,
};

#else

const struct export_format otf2_format = {.name = "otf2"};

#endif

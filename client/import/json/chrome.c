/* Chrome's trace event format, as browsers, clang, Node.js and our own export write it. */
#include "client/import/json/slices.h"
#include "metrics/event/json.h"

/* The members of one record, as JSON. */
struct chrome_record {
    struct text whole, name, category, time, duration, pid, tid, id, other_id, arguments;
    char phase;
};

struct chrome_reader {
    struct loaded_trace *trace;
    struct json_fault *fault;
    int64_t origin;
    uint64_t first_id;
    bool is_ours, is_clang;
    struct table names;  /* of processes, by pid, and of threads, by pid and tid; as JSON */
    struct table tracks; /* see struct slice */
    struct slices slices;
    struct buffer key;
};

static bool take_record(struct json_fault *fault, struct text json, struct chrome_record *record)
{
    struct text phase;

    JSON_PICK(fault, json, {"pid", &record->pid}, {"tid", &record->tid}, {"ph", &phase},
              {"ts", &record->time}, {"dur", &record->duration}, {"name", &record->name},
              {"cat", &record->category}, {"args", &record->arguments}, {"id", &record->id},
              {"id2", &record->other_id});
    record->whole = json;
    record->phase = phase.length == strlen("\"X\"") ? phase.data[1] : '\0';
    return !fault->cause;
}

static struct text join_key(struct chrome_reader *reader, struct text first, struct text second)
{
    reader->key.length = 0;
    buffer_add_text(&reader->key, json_unquote(first));
    buffer_add_char(&reader->key, '\n');
    buffer_add_text(&reader->key, json_unquote(second));
    return buffer_text(&reader->key);
}

static void note_name(struct chrome_reader *reader, const struct chrome_record *record)
{
    bool is_process = text_equal(record->name, TEXT("\"process_name\""));

    if (!is_process && !text_equal(record->name, TEXT("\"thread_name\"")))
        return;
    struct text key = join_key(reader, record->pid, is_process ? TEXT("\n") : record->tid);
    *(struct text *)table_value(&reader->names, table_add(&reader->names, key, NULL)) =
        json_member(&(struct json_fault){0}, record->arguments, "name");
}

/* Of the process, for a `tid` of one newline. */
static struct text name_of(struct chrome_reader *reader, struct text pid, struct text tid)
{
    uint32_t number = table_find(&reader->names, join_key(reader, pid, tid));

    return number == TABLE_NONE ? TEXT("") : *(struct text *)table_value(&reader->names, number);
}

static struct event_head head_of(struct chrome_reader *reader, const struct chrome_record *record,
                                 enum event_type type)
{
    struct event_head head = {.type = type, .source = SOURCE_MARKER, .uid = UID_UNKNOWN};
    int64_t offset = json_scaled(reader->fault, record->time, MICROSECOND);

    if (record->time.length == 0 || __builtin_add_overflow(reader->origin, offset, &head.time))
        json_fail(reader->fault, record->whole, "this event has no time, or too large a one");
    if (record->phase == 'X')
        head.duration = max_i64(json_scaled(reader->fault, record->duration, MICROSECOND), 0);
    return head;
}

/* A process is a host there, and the rest of an event's head is in its arguments. */
static void read_our_record(struct chrome_reader *reader, const struct chrome_record *record)
{
    bool is_loss = text_equal(record->name, TEXT("\"weave:loss\""));
    struct text type, fields, name;

    reader->trace->skipped += record->phase == 'C';
    if (record->phase != 'X' && record->phase != 'I')
        return;
    JSON_PICK(reader->fault, record->arguments, {"type", &type}, {"fields", &fields},
              {"name", &name});
    struct event_head head = head_of(reader, record,
                                     is_loss                                   ? EVENT_LOSS
                                     : record->phase == 'I' || type.length > 0 ? EVENT_POINT
                                                                               : EVENT_SPAN);
    if (is_loss) {
        head.source = SOURCE_NONE;
        head.count = COUNT_UNKNOWN;
    }
    struct json_walk argument = json_walk(reader->fault, record->arguments, JSON_OBJECT);
    while (json_walk_next(&argument))
        loaded_restore(reader->fault, json_unquote(argument.key), argument.value, &head);
    loaded_add_members(reader->trace, fields);
    loaded_add_event(reader->trace, record->whole, name_of(reader, record->pid, TEXT("\n")), &head,
                     is_loss ? name : record->name);
}

/* Some writers give a name where the number should be, which is then the field `key`. */
static int32_t task_of(struct chrome_reader *reader, struct text task, struct text key,
                       struct text name)
{
    struct json_fault fault = {0};
    int64_t number = json_scaled(&fault, task, 1);

    if (fault.cause || number < 0 || number > INT32_MAX) {
        number = (int64_t)(text_hash(task) % INT32_MAX) + 1;
        name = name.length ? name : task;
    }
    loaded_add_member(reader->trace, key, name);
    return (int32_t)number;
}

static bool has_phase(const struct chrome_record *record, const char *phases)
{
    return record->phase && strchr(phases, record->phase);
}

/* An asynchronous id holds within its category and, unless it is global, its process. */
static uint32_t track_of(struct chrome_reader *reader, const struct chrome_record *record,
                         bool is_async)
{
    bool is_global = is_async && json_member(reader->fault, record->other_id, "global").length;

    join_key(reader, is_global ? TEXT("") : record->pid, is_async ? record->category : record->tid);
    if (is_async) {
        buffer_add_char(&reader->key, '\n');
        buffer_add_text(&reader->key, record->id.length ? record->id : record->other_id);
    }
    return table_add(&reader->tracks, buffer_text(&reader->key), NULL);
}

static void add_flow(struct chrome_reader *reader, const struct chrome_record *record)
{
    struct buffer key = {0};

    json_add_string(&key, join_key(reader, record->category,
                                   record->id.length ? record->id : record->other_id));
    if (record->phase != 'f')
        loaded_add_member(reader->trace, TEXT("\"send\""), buffer_text(&key));
    if (record->phase != 's')
        loaded_add_member(reader->trace, TEXT("\"receive\""), buffer_text(&key));
    buffer_free(&key);
}

/* clang adds each kind's sum as a slice on a thread that never was. It would count twice. */
static bool is_total(const struct chrome_reader *reader, const struct chrome_record *record)
{
    return reader->is_clang && text_starts_with(record->name, TEXT("\"Total ")) &&
           text_equal(record->time, TEXT("0"));
}

static void read_record(struct chrome_reader *reader, struct chrome_record *record)
{
    struct loaded_trace *trace = reader->trace;

    if (!has_phase(record, "XBEbeSFiInRTpCstf")) {
        trace->skipped += record->phase != 'M' && record->phase != '\0';
        return;
    }
    if (is_total(reader, record)) {
        loaded_add_member(trace, TEXT("\"total_us\""), record->duration);
        record->phase = 'I';
        record->tid = record->pid;
    }
    struct event_head head =
        head_of(reader, record, has_phase(record, "XBbS") ? EVENT_SPAN : EVENT_POINT);
    bool is_async = has_phase(record, "benSFTp");
    head.pid =
        task_of(reader, record->pid, TEXT("\"process\""), name_of(reader, record->pid, TEXT("\n")));
    head.tid =
        task_of(reader, record->tid, TEXT("\"thread\""), name_of(reader, record->pid, record->tid));
    if (head.type == EVENT_SPAN)
        head.id = reader->first_id + trace->events.count;
    if (json_unquote(record->category).length > 0)
        loaded_add_member(trace, TEXT("\"category\""), record->category);
    if (has_phase(record, "stf"))
        add_flow(reader, record);
    /* Chrome puts a string in the place of arguments that are private. */
    if (text_starts_with(record->arguments, TEXT("{")))
        loaded_add_members(trace, record->arguments);
    if (!loaded_add_event(trace, record->whole, TEXT(""), &head, record->name))
        return;
    /* clang's only asynchronous slices are its files, which do nest in their thread. */
    *ARRAY_PUSH(reader->slices) = (struct slice){
        .event = trace->events.count - 1,
        .track = track_of(reader, record, is_async && !reader->is_clang),
        .part = has_phase(record, "BbS")   ? SLICE_BEGIN
                : has_phase(record, "EeF") ? SLICE_END
                                           : SLICE_WHOLE,
        .is_async = is_async,
        .follows_children = reader->is_clang,
    };
}

/* Damage in the rest of the object is left in `fault`, so that the events are read first. */
static struct text read_header(struct chrome_reader *reader, struct json_fault *fault,
                               struct text object)
{
    struct text events, beginning, base, other;

    JSON_PICK(fault, object, {"traceEvents", &events}, {"beginningOfTime", &beginning},
              {"baseTimeNanoseconds", &base}, {"otherData", &other});
    struct text ours = json_member(&(struct json_fault){0}, other, "origin_ns");
    reader->is_ours = ours.length > 0;
    reader->is_clang = beginning.length > 0;
    reader->origin = reader->is_clang ? json_scaled(fault, beginning, MICROSECOND)
                                      : json_scaled(fault, ours.length ? ours : base, 1);
    return events;
}

static struct json_walk walk_records(struct json_fault *fault, struct text events, bool is_bare)
{
    struct json_walk walk = json_walk(fault, events, JSON_ARRAY);

    /* So that a program that crashes leaves a trace, the format lets a bare array stay open. */
    walk.may_be_cut = is_bare;
    return walk;
}

static void load(struct loaded_trace *trace, struct text json)
{
    struct chrome_reader reader = {trace, &trace->fault, .first_id = text_hash(json) >> 1 | 1,
                                   .names.value_size = sizeof(struct text)};
    struct json_fault outer = {0}, ahead = {0};
    struct json_walk top = json_walk(&outer, json, JSON_SEQUENCE);
    struct chrome_record record;

    json_walk_next(&top);
    bool is_bare = text_starts_with(top.value, TEXT("["));
    struct text events = is_bare ? top.value : read_header(&reader, &outer, top.value);
    if (json_walk_next(&top))
        json_fail(&outer, top.value, "more follows the end of the trace");
    for (struct json_walk walk = walk_records(&ahead, events, is_bare); json_walk_next(&walk);)
        if (memmem(walk.value.data, walk.value.length, "_name\"", strlen("_name\"")) &&
            take_record(&ahead, walk.value, &record) && record.phase == 'M')
            note_name(&reader, &record);
    for (struct json_walk walk = walk_records(&trace->fault, events, is_bare);
         json_walk_next(&walk) && take_record(&trace->fault, walk.value, &record);)
        reader.is_ours ? read_our_record(&reader, &record) : read_record(&reader, &record);
    slices_link(&reader.slices, trace);
    if (outer.cause)
        json_fail(&trace->fault, (struct text){outer.at, 0}, outer.cause);
    trace->skipped_kinds = reader.is_ours ? "samples of counters" : "samples, objects and the like";
    table_clear(&reader.names);
    table_clear(&reader.tracks);
    free(reader.slices.items);
    buffer_free(&reader.key);
}

static bool recognises(struct text start)
{
    struct json_walk first = json_walk(&(struct json_fault){0}, start, JSON_ARRAY);

    if (json_walk_next(&first))
        return json_member(&(struct json_fault){0}, first.value, "ph").length > 0;
    return text_starts_with(json_member(&(struct json_fault){0}, start, "traceEvents"), TEXT("["));
}

const struct json_dialect chrome_dialect = {recognises, load};

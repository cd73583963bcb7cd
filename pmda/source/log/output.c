#include "pmda/source/log/output.h"

#include "pmda/counters/registry.h"
#include "pmda/clock/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* What an entry has besides its point. */
struct staged_entry {
    enum log_role role;
    bool has_status;
    int32_t status;
    uint64_t key;
    struct log_place end;
};

#define STAGED_BYTES_MAX (256 * KIBIBYTE)

int64_t log_wall_now(void)
{
    return clock_read(CLOCK_REALTIME_COARSE);
}

struct bookmark log_bookmark(uint64_t key, struct text value)
{
    struct bookmark bookmark = {.key = key, .length = value.length};
    memcpy(bookmark.value, value.data, value.length);
    return bookmark;
}

bool log_store_bookmark(struct sink *sink, const struct bookmark *bookmark)
{
    sink_begin_batch(sink);
    return sink_commit(sink, bookmark);
}

static void post_counters(struct log_output *output)
{
    const char *instance = output->settings->instance;
    const struct log_counters *counters = &output->counters;
    registry_post_int(METRIC_LOG_FILES, instance, (int64_t)counters->files);
    registry_post_int(METRIC_LOG_BACKLOG, instance, (int64_t)counters->backlog);
    registry_post_int(METRIC_LOG_BYTES, instance, (int64_t)counters->bytes);
    registry_post_int(METRIC_LOG_LINES, instance, (int64_t)counters->lines);
    registry_post_int(METRIC_LOG_ENTRIES, instance, (int64_t)counters->entries);
    registry_post_int(METRIC_LOG_UNTIMED, instance, (int64_t)counters->untimed);
    registry_post_int(METRIC_LOG_UNPARSED, instance, (int64_t)counters->unparsed);
    registry_post_int(METRIC_LOG_CUT, instance, (int64_t)counters->cut);
    registry_post_int(METRIC_LOG_ROTATIONS, instance, (int64_t)counters->rotations);
    registry_post_int(METRIC_LOG_LOSSES, instance, (int64_t)counters->losses);
    output->posted = *counters;
}

void log_output_post(struct log_output *output)
{
    if (memcmp(&output->counters, &output->posted, sizeof output->posted) != 0)
        post_counters(output);
}

void log_output_note(const struct log_output *output, const char *where, const char *what)
{
    struct error note;
    error_set(&note, "log %s: %s: %s", output->settings->instance, where, what);
    pmNotifyErr(LOG_NOTICE, "%s", note.message);
}

void log_output_tell_notices(const struct log_output *output, const char *where)
{
    for (const char *notice; (notice = log_parser_next_notice(output->parser));)
        log_output_note(output, where, notice);
}

void log_output_set_state(struct log_output *output, const char *state, const char *where)
{
    if (output->state && strcmp(output->state, state) == 0)
        return;
    output->state = state;
    registry_post_string(METRIC_LOG_STATE, output->settings->instance, state);
    if (where)
        log_output_note(output, where, state);
}

const char *log_state_of_error(int error)
{
    const char *state = error == ENOENT   ? "missing"
                        : error == EACCES ? "permission denied"
                                          : strerrordesc_np(error);
    return state ? state : "unreadable";
}

static struct event new_event(const struct log_output *output, enum event_type type, int64_t time)
{
    return (struct event){
        .head = {.time = time,
                 .uid = output->uid,
                 .audience = output->settings->audience,
                 .type = type,
                 .source = SOURCE_LOG},
        .name = output->name,
    };
}

static enum stamp stamp_of(bool has_time)
{
    return has_time ? STAMP_WALL : STAMP_RAW;
}

static bool start_span(void *context, struct log_span *span, const struct log_entry *line)
{
    struct log_output *output = context;
    struct event event = new_event(output, EVENT_SPAN, span->start);
    event.head.id = span->id;
    event.head.pid = line->pid;
    event.fields = line->fields;
    span->arrival = output->arrival;
    return sink_start_span(output->sink, &event, stamp_of(span->has_time), span->key);
}

static bool end_span(void *context, struct log_span *span, const struct log_span_end *end)
{
    struct log_output *output = context;
    return sink_end_span(output->sink, output->uid, span->id,
                         &(struct span_end){end->time, stamp_of(end->has_time), end->state,
                                            end->has_status, end->status, end->fields, 0});
}

void log_output_open(struct log_output *output, struct sink *sink,
                     const struct log_settings *settings)
{
    static const struct log_span_output to_sink = {start_span, end_span};
    *output = (struct log_output){
        .sink = sink,
        .uid = geteuid(),
        .spans = {.output = &to_sink,
                  .context = output,
                  .serial = settings->key + (uint64_t)clock_raw_now()},
        .staged = must_calloc(STAGED_MAX, sizeof *output->staged),
        .points = must_calloc(STAGED_MAX, sizeof *output->points),
        .fields = must_calloc(STAGED_BYTES_MAX + EVENT_FIELDS_MAX, 1),
    };
    log_output_reconfigure(output, settings);
    log_output_set_state(output, "starting", NULL);
    post_counters(output);
}

void log_output_reconfigure(struct log_output *output, const struct log_settings *settings)
{
    log_parser_free(output->parser);
    output->settings = settings;
    output->name = text_of(settings->event_name);
    output->parser = log_parser_new(&settings->format);
    output->spans.timeout = settings->format.span_timeout;
    registry_set_owner(INDOM_LOG, settings->instance,
                       &(struct counter_owner){.source = SOURCE_LOG,
                                               .uid = output->uid,
                                               .audience = settings->audience,
                                               .name = output->name});
}

void log_output_close(struct log_output *output)
{
    registry_remove(INDOM_LOG, output->settings->instance);
    log_parser_free(output->parser);
    log_spans_clear(&output->spans);
    free(output->staged);
    free(output->points);
    free(output->fields);
}

bool log_output_has_room(struct log_output *output)
{
    output->is_waiting =
        output->is_waiting || !sink_has_room(output->sink, output->settings->audience);
    return !output->is_waiting;
}

bool log_output_stage(struct log_output *output, const struct log_entry *entry, uint64_t offset,
                      struct log_cursor cursor)
{
    size_t index = output->staged_count++;
    char *fields = output->fields + output->fields_length;
    output->staged[index] = (struct staged_entry){
        entry->role, entry->has_status, entry->status, entry->key, {offset, cursor}};
    output->points[index] = (struct point){entry->time,
                                           stamp_of(entry->has_time || entry->time),
                                           entry->pid,
                                           {fields, entry->fields.length}};
    output->fields_length += entry->fields.length;

    struct log_counters *counters = &output->counters;
    counters->lines += entry->lines;
    if (entry->role != ROLE_NONE) {
        counters->entries++;
        counters->untimed += !entry->has_time;
        counters->unparsed += entry->unparsed;
        counters->cut += entry->cut;
    }
    sink_expect(entry->fields.length);
    copy_short(fields, entry->fields.data, entry->fields.length);
    return output->staged_count == STAGED_MAX || output->fields_length >= STAGED_BYTES_MAX;
}

static void send_span_line(struct log_output *output, const struct staged_entry *entry,
                           const struct point *point)
{
    struct log_entry line = {.role = entry->role,
                             .has_time = point->stamp == STAMP_WALL,
                             .has_status = entry->has_status,
                             .status = entry->status,
                             .pid = point->pid,
                             .time = point->time,
                             .key = entry->key,
                             .fields = point->fields};
    if (!log_spans_pair(&output->spans, &line))
        sink_add_points(output->sink, new_event(output, EVENT_POINT, 0), point, 1);
}

/* Sends the staged entry `first`, and any points that can go with it. Returns how many. */
static size_t send_entries(struct log_output *output, size_t first)
{
    size_t end = first;
    while (end < output->staged_count && output->staged[end].role == ROLE_POINT)
        end++;
    if (end > first)
        return sink_add_points(output->sink, new_event(output, EVENT_POINT, 0),
                               &output->points[first], end - first);
    if (output->staged[first].role != ROLE_NONE)
        send_span_line(output, &output->staged[first], &output->points[first]);
    return 1;
}

void log_output_commit(struct log_output *output, log_bookmarker *bookmarker, void *context)
{
    /* Lines that arrive together keep their order when they are sorted by time. */
    output->arrival = clock_raw_now();
    for (size_t i = 0; i < output->staged_count; i++)
        if (output->points[i].stamp == STAMP_RAW)
            output->points[i].time = output->arrival + (int64_t)i;

    for (size_t next = 0; next < output->staged_count;) {
        sink_begin_batch(output->sink);
        do
            next += send_entries(output, next);
        while (next < output->staged_count && !sink_batch_is_full(output->sink));
        struct bookmark bookmark = bookmarker(context, &output->staged[next - 1].end);
        sink_commit(output->sink, &bookmark);
    }
    output->staged_count = output->fields_length = 0;
}

void log_output_lose(struct log_output *output, int64_t since, int64_t count,
                     const struct bookmark *bookmark)
{
    int64_t now = log_wall_now();
    struct event loss = new_event(output, EVENT_LOSS, min_i64(since, now));
    loss.head.duration = now - loss.head.time;
    loss.head.cause = LOSS_LOG_GONE;
    loss.head.count = count;
    output->counters.losses++;
    sink_begin_batch(output->sink);
    sink_add(output->sink, &loss, STAMP_WALL);
    sink_commit(output->sink, bookmark);
}

struct span_sweep {
    struct log_output *const *outputs;
    size_t count;
    int64_t now;
};

static bool may_run_on(struct log_output *output, uint64_t key, uint64_t id, int64_t now)
{
    const struct log_format *format = &output->settings->format;
    struct log_span *span = log_spans_find(&output->spans, key);
    if (!span && (span = log_spans_add(&output->spans, key, id)))
        span->arrival = now;
    if (!span)
        return false;
    /* While the log waits, the span's end may be among its unread lines. */
    if (format->start_pattern && (output->is_waiting || now - span->arrival < format->span_timeout))
        return true;
    log_spans_remove(&output->spans, key);
    return false;
}

static bool sweep_span(void *context, const struct event *span, int64_t start, uint64_t owner,
                       struct span_end *end)
{
    const struct span_sweep *sweep = context;
    (void)start;
    for (size_t i = 0; i < sweep->count; i++)
        if (sweep->outputs[i]->settings->audience == span->head.audience &&
            may_run_on(sweep->outputs[i], owner, span->head.id, sweep->now))
            return false;
    *end = (struct span_end){.time = sweep->now, .stamp = STAMP_RAW, .state = SPAN_UNFINISHED};
    return true;
}

void log_outputs_sweep(struct sink *sink, struct log_output *const *outputs, size_t count)
{
    struct span_sweep sweep = {outputs, count, clock_raw_now()};
    for (bool done = false; !done;) {
        sink_begin_batch(sink);
        done = sink_visit_spans(sink, sweep_span, &sweep);
        sink_commit(sink, NULL);
    }
}

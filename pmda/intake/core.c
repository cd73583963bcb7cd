#include "pmda/intake/core.h"

#include "pmda/subscription/collection.h"
#include "pmda/subscription/subscriptions.h"

/* How [agent] memory is divided. What is left over goes to the counters. */
static size_t history_share(size_t memory)
{
    return memory / 2;
}

/* Where sources wait, only a second, slower client ever needs a queue. */
static size_t queue_share(const struct core_settings *settings)
{
    return settings->sources_wait ? settings->memory / 32 : settings->memory / 8 * 3;
}

static size_t running_share(size_t memory)
{
    return memory / 32 * 3;
}

size_t core_stored_memory(const struct core *core)
{
    return 2 * core->history.capacity;
}

void core_append(struct core *core, const struct event *event)
{
    if (core->makes_bundles) {
        if (bundle_add(&core->bundles, &core->history, event))
            return;
        bundle_close(&core->bundles, &core->history);
    }
    history_append(&core->history, RECORD_EVENT, event, 0);
}

static void write_start(struct core *core, struct running_span *span)
{
    struct history_record *record =
        history_append(&core->history, RECORD_START, &span->event, sizeof span->origin);

    *(struct span_origin *)record_trailer(record, sizeof span->origin) = span->origin;
    span->in_history = true;
}

/* Writes the running spans again, before the history overwrites their starts. */
static void rewrite_starts(struct core *core)
{
    core->starts_written_at = core->history.head;
    for (struct running_span *span = core->running.oldest; span; span = span->newer) {
        write_start(core, span);
        history_commit(&core->history, 0, NULL);
    }
}

bool core_commit(struct core *core, uint32_t source, const struct bookmark *bookmark)
{
    struct running_span *first_new = NULL;

    bundle_close(&core->bundles, &core->history);
    for (struct running_span *span = core->running.newest; span && !span->in_history;
         span = span->older)
        first_new = span;
    for (struct running_span *span = first_new; span; span = span->newer)
        write_start(core, span);
    bool kept = history_commit(&core->history, source, bookmark);
    if (core->history.head - core->starts_written_at > core->history.capacity / 3)
        rewrite_starts(core);
    subscriptions_collect(core->subscriptions);
    return kept;
}

int64_t core_length(const struct core *core, const struct event_head *head, int64_t start,
                    enum stamp stamp, int64_t end, enum stamp end_stamp)
{
    struct placed_time placed = core_place(core, end, end_stamp);
    bool clock_stepped = placed.tag.epoch != head->clock.epoch && stamp == end_stamp;

    return max_i64(0, clock_stepped ? wrapping_sub(end, start)
                                    : wrapping_sub(placed.time, head->time));
}

/* How long the span is known to have run: it had not ended when its source was last drained. */
static int64_t span_age(const void *context, const struct running_span *span)
{
    const struct core *core = context;

    for (const struct sink *sink = core->sinks; sink; sink = sink->next)
        if (sink->tag == span->origin.source && sink->drained > 0)
            return core_length(core, &span->event.head, span->origin.start, span->origin.stamp,
                               sink->drained, STAMP_RAW);
    return 0;
}

void core_end_span(struct core *core, struct running_span *span, const struct span_end *end,
                   struct text fields)
{
    struct event event = {span->event.head, span->event.name, fields};

    event.head.duration = core_length(core, &event.head, span->origin.start, span->origin.stamp,
                                      end->time, end->stamp);
    event.head.state = end->state == SPAN_UNFINISHED ? SPAN_UNFINISHED : SPAN_DONE;
    event.head.parent = end->parent ? end->parent : event.head.parent;
    event.head.has_status = end->has_status;
    event.head.status = end->has_status ? end->status : 0;
    if (span->in_history) {
        bundle_close(&core->bundles, &core->history);
        struct history_record *record =
            history_append(&core->history, RECORD_END, &event, sizeof span->serial);
        *(uint64_t *)record_trailer(record, sizeof span->serial) = span->serial;
    } else {
        core_append(core, &event);
    }
    hit_count_running(span->hit, -1);
    hit_count_event(span->hit, &event.head);
    running_remove(&core->running, span);
}

static void recover_spans(struct core *core)
{
    for (uint64_t at = core->history.tail; at < core->history.head;) {
        const struct history_record *record = history_at(&core->history, at);
        struct event event = record_event(record);
        struct running_span *span = running_find(&core->running, event.head.uid, event.head.id);
        if (record->kind == RECORD_END && span)
            running_remove(&core->running, span);
        else if (record->kind == RECORD_START && !span)
            running_add(&core->running, &event, record_trailer(record, sizeof span->origin));
        at += record->size;
    }
    for (struct running_span *span = core->running.oldest; span; span = span->newer) {
        span->in_history = true;
        span->hit = hits_find(core->hits, &span->event);
        hit_count_running(span->hit, 1);
    }
}

/* Their raw stamps mean nothing now. A source may still find the true end in a ring, so the span
 * goes on, on the wall clock. */
static void carry_spans_over_boot(struct core *core)
{
    for (struct running_span *span = core->running.oldest; span; span = span->newer) {
        span->origin.start = clock_tag_raw_time(&span->event.head.clock, span->event.head.time);
        span->origin.stamp = STAMP_WALL;
    }
}

static void report_crash(struct core *core)
{
    struct placed_time now = clock_place_raw(core->clock, clock_raw_now());
    struct event loss = {.head = {.time = now.time,
                                  .clock = now.tag,
                                  .type = EVENT_LOSS,
                                  .cause = LOSS_HISTORY_GONE,
                                  .count = COUNT_UNKNOWN,
                                  .uid = UID_UNKNOWN}};

    hits_count_loss(core->hits, loss.head.cause, loss.head.count);
    core_append(core, &loss);
    history_commit(&core->history, 0, NULL);
}

void core_configure(struct core *core, struct core_settings *settings)
{
    struct core_settings *old = core->settings;

    core->settings = settings;
    subscriptions_configure(core->subscriptions, &settings->policy, &settings->named,
                            settings->is_fallback);
    if (!old || old->memory != settings->memory || old->sources_wait != settings->sources_wait) {
        core->running.limit = running_share(settings->memory);
        subscriptions_set_memory(core->subscriptions, queue_share(settings));
        rewrite_starts(core); /* so that a smaller history keeps them */
        history_resize(&core->history, history_share(settings->memory));
    }
    if (!old && core->history.host_crashed)
        report_crash(core);
    core_settings_free(old);
}

void core_visit_counters(struct core *core, const struct identity *who, struct counter_query query)
{
    if (indom_is_public(query.indom)) {
        registry_visit(&query);
        return;
    }
    struct rights rights = rights_of(&core->settings->policy, who, core->subscriptions->host);

    query.may_see = rights_show_counter;
    query.client = &rights;
    lock_take(&core->lock);
    hits_move_window(core->hits, clock_raw_now(), core->settings->recent);
    /* The oldest run of each job comes last. */
    if (query.metric && catalog_id(query.metric) == METRIC_JOB_AGE)
        for (const struct running_span *span = core->running.newest; span; span = span->older)
            if (span_is_job(&span->event.head))
                hit_set_job_age(span->hit, span_age(core, span));
    if (query.indom == INDOM_HITS || query.indom == INDOM_VALUE)
        hits_visit(core->hits, &query);
    else
        registry_visit(&query);
    lock_release(&core->lock);
    rights_free(&rights);
}

struct core *core_open(const char *state_directory, size_t memory, struct clock *clock,
                       const char *host)
{
    struct core *core = must_calloc(1, sizeof *core);

    *core = (struct core){.lock = LOCK_INITIALIZER, .clock = clock, .hits = hits_new()};
    history_open(&core->history, state_directory, history_share(memory));
    bundle_builder_init(&core->bundles);
    running_init(&core->running, running_share(memory));
    recover_spans(core);
    if (core->history.from_earlier_boot)
        carry_spans_over_boot(core);
    core->subscriptions = must_calloc(1, sizeof *core->subscriptions);
    *core->subscriptions = (struct subscriptions){
        .history = &core->history,
        .running = &core->running,
        .hits = core->hits,
        .clock = clock,
        .host = text_of(host),
        .span_age = span_age,
        .span_context = core,
    };
    subscriptions_open(core->subscriptions, state_directory);
    return core;
}

void core_close(struct core *core)
{
    for (struct sink *sink = core->sinks, *next; sink; sink = next) {
        next = sink->next;
        buffer_free(&sink->name);
        buffer_free(&sink->fields);
        buffer_free(&sink->merged);
        free(sink);
    }
    subscriptions_close(core->subscriptions);
    free(core->subscriptions);
    core_settings_free(core->settings);
    bundle_builder_free(&core->bundles);
    running_free(&core->running);
    history_close(&core->history);
    hits_free(core->hits);
    free(core);
}

struct sink *core_add_sink(struct core *core, const char *name)
{
    struct sink *sink = must_calloc(1, sizeof *sink);

    sink->core = core;
    sink->next = core->sinks;
    sink->tag = (uint32_t)text_hash(text_of(name));
    return core->sinks = sink;
}

#include "pmda/intake/sink.h"

#include "pmda/intake/core.h"
#include "pmda/subscription/delivery.h"

/* A batch holds the lock for about a millisecond at most. */
enum {
    BATCH_BYTES = 256 << 10,
    BATCH_CALLS = 4096,
    CACHE_LINE = 64,
    PAUSE_MICROSECONDS = 5000
};

/* Where this source's next record is likely to go. */
static _Thread_local uintptr_t expected_at;

/* Whether the source is more than `allowed` bytes ahead of the clients that it waits for. */
static bool must_wait(struct sink *sink, size_t allowed)
{
    const struct core *core = sink->core;
    bool is_ahead = core->settings->sources_wait &&
                    core->history.head - core->subscriptions->fetched_until > allowed;

    if (!sink->audience)
        return is_ahead;
    int64_t now = clock_raw_now(), since = sink->waiting_since ? sink->waiting_since : now;
    if (!is_ahead &&
        !subscriptions_hold_log(core->subscriptions, sink->audience, allowed, now - since))
        return false;
    sink->waiting_since = since;
    return true;
}

void sink_begin_batch(struct sink *sink)
{
    struct core *core = sink->core;

    lock_take(&core->lock);
    /* For a log this is the last resort, since it cannot watch for rotation meanwhile. */
    while (sink->may_pause && must_wait(sink, core->history.capacity / 4 * 3)) {
        lock_release(&core->lock);
        usleep(PAUSE_MICROSECONDS);
        lock_take(&core->lock);
    }
    sink->work = 0;
    hits_move_window(core->hits, clock_raw_now(), core->settings->recent);
}

bool sink_batch_is_full(const struct sink *sink)
{
    return sink->work >= BATCH_CALLS || history_uncommitted(&sink->core->history) >= BATCH_BYTES;
}

bool sink_commit(struct sink *sink, const struct bookmark *bookmark)
{
    bool kept = core_commit(sink->core, sink->tag, bookmark);

    expected_at = (uintptr_t)history_at(&sink->core->history, sink->core->history.head);
    sink->core->makes_bundles = false;
    lock_release(&sink->core->lock);
    return kept;
}

/* A batch far past full is split, or it would overwrite its own start. */
static void split_if_overfull(struct sink *sink)
{
    const struct history *history = &sink->core->history;

    if (history_uncommitted(history) > history->capacity / 4)
        core_commit(sink->core, sink->tag, NULL);
}

static void account_call(struct sink *sink)
{
    sink->work++;
    split_if_overfull(sink);
}

static struct text fitting_fields(struct sink *sink, struct text fields)
{
    if (fields.length <= EVENT_FIELDS_MAX)
        return fields;
    sink->fields.length = 0;
    fields_cut(&sink->fields, fields, EVENT_FIELDS_MAX);
    return buffer_text(&sink->fields);
}

/* Returns the time as the source gave it. */
static int64_t prepare(struct sink *sink, struct event *event, enum stamp stamp)
{
    int64_t given = event->head.time;
    struct placed_time placed = core_place(sink->core, given, stamp);

    account_call(sink);
    event->head.time = placed.time;
    event->head.clock = placed.tag;
    event->name = event_clean_name(event->name, &sink->name);
    event->fields = fitting_fields(sink, event->fields);
    if (!event->head.has_status)
        event->head.status = 0;
    return given;
}

static void write_loss(struct core *core, struct event *loss)
{
    if (loss->head.cause >= LOSS_CAUSE_COUNT)
        loss->head.cause = LOSS_OTHER;
    loss->head.count = max_i64(loss->head.count, COUNT_UNKNOWN);
    hits_count_loss(core->hits, loss->head.cause, loss->head.count);
    core_append(core, loss);
}

void sink_add(struct sink *sink, struct event *event, enum stamp stamp)
{
    struct core *core = sink->core;
    struct event_head *head = &event->head;
    int64_t start = prepare(sink, event, stamp);

    if (head->type == EVENT_POINT)
        head->duration = 0;
    else
        head->duration =
            core_length(core, head, start, stamp, wrapping_add(start, head->duration), stamp);
    if (head->type == EVENT_LOSS) {
        write_loss(core, event);
        return;
    }
    if (head->type == EVENT_POINT || head->state != SPAN_UNFINISHED)
        head->state = SPAN_DONE;
    hit_count_event(hits_find(core->hits, event), head);
    core_append(core, event);
}

void sink_make_bundles(struct sink *sink)
{
    sink->core->makes_bundles = true;
}

size_t sink_add_repeats(struct sink *sink, const struct event *point,
                        struct repeated_points repeats)
{
    struct core *core = sink->core;
    struct clock_tag clock;

    repeats.count = clock_place_many(core->clock, repeats.times, repeats.count, &clock);
    size_t added = bundle_repeat(&core->bundles, &repeats, &clock);
    hit_count(hits_find(core->hits, point), added);
    return added;
}

size_t sink_add_points(struct sink *sink, struct event model, const struct point *points,
                       size_t count)
{
    struct core *core = sink->core;
    size_t added = 0;
    struct placed_time placed = core_place(core, points->time, points->stamp);

    split_if_overfull(sink);
    model.name = event_clean_name(model.name, &sink->name);
    do {
        const struct point *point = &points[added++];
        /* Many logs count whole seconds. */
        if (point > points && (point->time != point[-1].time || point->stamp != point[-1].stamp))
            placed = core_place(core, point->time, point->stamp);
        model.fields = fitting_fields(sink, point->fields);
        struct event_head *head = &history_append(&core->history, RECORD_EVENT, &model, 0)->head;
        head->time = placed.time;
        head->clock = placed.tag;
        head->pid = point->pid;
        sink->work++;
    } while (added < count && !sink_batch_is_full(sink));
    hit_count(hits_find(core->hits, &model), added);
    return added;
}

static void refuse_span(struct core *core, const struct event *span)
{
    struct event loss = {span->head, span->name, {0}};

    loss.head.type = EVENT_LOSS;
    loss.head.cause = LOSS_AGENT_LIMIT;
    loss.head.count = 1;
    write_loss(core, &loss);
}

bool sink_start_span(struct sink *sink, struct event *event, enum stamp stamp, uint64_t owner)
{
    struct core *core = sink->core;
    struct event_head *head = &event->head;

    head->has_status = false;
    struct span_origin origin = {prepare(sink, event, stamp), owner, sink->tag, stamp};
    head->type = EVENT_SPAN;
    head->state = SPAN_RUNNING;
    head->duration = 0;

    struct running_span *twin = running_find(&core->running, head->uid, head->id);
    if (twin) {
        struct span_end end = {.time = origin.start, .stamp = stamp, .state = SPAN_UNFINISHED};
        core_end_span(core, twin, &end, twin->event.fields);
    }
    struct hit_counter *hit = hits_find(core->hits, event);
    if (!running_has_room(&core->running, event)) {
        hit_count(hit, 1);
        refuse_span(core, event);
        return false;
    }
    running_add(&core->running, event, &origin)->hit = hit;
    hit_count_running(hit, 1);
    return true;
}

static void end_span(struct sink *sink, struct running_span *span, const struct span_end *end)
{
    struct text fields = span->event.fields;

    account_call(sink);
    if (end->fields.length > 0) {
        sink->merged.length = 0;
        fields_merge(&sink->merged, fields, end->fields);
        fields = fitting_fields(sink, buffer_text(&sink->merged));
    }
    core_end_span(sink->core, span, end, fields);
}

bool sink_end_span(struct sink *sink, uint32_t uid, uint64_t id, const struct span_end *end)
{
    struct running_span *span = running_find(&sink->core->running, uid, id);

    if (span)
        end_span(sink, span, end);
    else
        sink->work++;
    return span != NULL;
}

bool sink_visit_spans(struct sink *sink, sink_span_visitor *visit, void *context)
{
    for (struct running_span *span = sink->core->running.oldest, *newer; span; span = newer) {
        struct span_end end = {0};
        newer = span->newer;
        if (sink_batch_is_full(sink))
            return false;
        if (span->origin.source == sink->tag &&
            visit(context, &span->event, span->origin.start, span->origin.owner, &end))
            end_span(sink, span, &end);
    }
    return true;
}

void sink_count(struct sink *sink, uint32_t uid, enum event_source source, struct text name,
                uint64_t hits)
{
    /* Only the kernel has both counts and readers, and its section has no name. */
    struct event counted = {
        {.uid = uid, .source = source, .audience = sink_audience(event_source_name(source), "")},
        event_clean_name(name, &sink->name),
        {0}};

    sink->work++;
    hit_count(hits_find(sink->core->hits, &counted), hits);
}

void sink_set_value(struct sink *sink, uint32_t uid, struct text name, double value)
{
    sink->work++;
    hits_set_value(sink->core->hits, uid, event_clean_name(name, &sink->name), value);
}

bool sink_has_room(struct sink *sink, uint32_t audience)
{
    sink->audience = audience;
    lock_take(&sink->core->lock);
    /* The rest of the history is for sources that cannot wait. */
    bool has_room = !must_wait(sink, sink->core->history.capacity / 8);
    if (!has_room) {
        sink->is_waiting = true;
        sink->audience = 0;
    }
    lock_release(&sink->core->lock);
    return has_room;
}

void sink_expect(size_t fields_length)
{
    uintptr_t at = expected_at, end = at + sizeof(struct history_record) + fields_length;

    /* The address is a guess, and a wrong one does no harm. */
    for (; at < end; at += CACHE_LINE)
        __builtin_prefetch((const void *)at, 1, 2);
    expected_at = at;
}

struct bookmark *sink_bookmarks(struct sink *sink, size_t *count)
{
    lock_take(&sink->core->lock);
    struct bookmark *bookmarks = history_bookmarks(&sink->core->history, sink->tag, count);
    lock_release(&sink->core->lock);
    return bookmarks;
}

void sink_note_drained(struct sink *sink, int64_t time)
{
    if (time > sink->drained)
        sink->drained = time;
    if (time > sink->waiting_since)
        sink->waiting_since = 0;
}

uint32_t sink_audience(const char *kind, const char *name)
{
    return readers_audience(kind, name);
}

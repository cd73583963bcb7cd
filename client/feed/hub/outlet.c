#include "client/feed/hub/outlet.h"

#include "metrics/filter/filter.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    CHUNK_SIZE = 128 * 1024 - 4096 /* less than malloc() would map afresh each time */
};

void outlet_init(struct outlet *outlet, struct hub *hub, size_t host, const char *source,
                 const char *name, const char *zone)
{
    *outlet = (struct outlet){.hub = hub, .host = host, .chunk = chunk_new(host)};
    outlet->status = (struct feed_host){.source = outlet_keep_name(outlet, "", source),
                                        .name = outlet_keep_name(outlet, "", name),
                                        .zone = outlet_keep_name(outlet, "", zone),
                                        .delivered = TIME_MIN};
}

void outlet_free(struct outlet *outlet)
{
    orders_free(&outlet->orders);
    correction_clear(&outlet->probes);
    offline_correction_release(&outlet->offline);
    filter_free(outlet->filter);
    chunk_free(outlet->chunk);
    table_clear(&outlet->notices);
}

bool outlet_take_orders(struct outlet *outlet)
{
    bool is_placed_anew =
        hub_take_orders(outlet->hub, outlet->host, &outlet->orders, &outlet->offline);
    struct error checked_before;

    table_clear(&outlet->notices);
    if (!outlet->status.live) {
        filter_free(outlet->filter);
        outlet->filter =
            *outlet->orders.filter ? filter_compile(outlet->orders.filter, &checked_before) : NULL;
        outlet->chunk->items.length = 0;
        outlet->status.state = HOST_CONNECTED;
        outlet->status.problem.message[0] = '\0';
        outlet->status.progress = 0;
        outlet->status.delivered = TIME_MIN;
    }
    return is_placed_anew;
}

bool outlet_is_recalled(const struct outlet *outlet)
{
    return hub_news(outlet->hub, outlet->host) & (HUB_CLOSED | HUB_NEW_ORDERS);
}

static enum clock_origin correct(struct outlet *outlet, struct stamp *stamp)
{
    if (outlet->offline.correct) {
        int64_t raw = clock_tag_raw_time(&stamp->tag, stamp->time);
        stamp->tag = (struct clock_tag){0};
        stamp->time = outlet->offline.correct(outlet->offline.context, raw, &stamp->tag);
        return ORIGIN_OFFLINE;
    }
    if (correction_apply(&outlet->probes, &stamp->time, &stamp->tag))
        return ORIGIN_PROBES;
    return stamp->tag.quality == CLOCK_UNSYNCHRONISED ? ORIGIN_NONE : ORIGIN_AGENT;
}

struct stamp outlet_place(struct outlet *outlet, struct stamp stamp)
{
    if (outlet->orders.fixed.raw)
        return (struct stamp){.time = clock_tag_raw_time(&stamp.tag, stamp.time)};
    correct(outlet, &stamp);
    return stamp;
}

/* Both ends are placed, so that a child still lies inside its parent. */
static void place_event(struct outlet *outlet, struct event_head *head)
{
    struct stamp given = {head->time, head->clock}, start = outlet_place(outlet, given);

    if (head->duration > 0 && !outlet->orders.fixed.raw) {
        given.time = wrapping_add(given.time, head->duration);
        struct stamp end = outlet_place(outlet, given);
        if (end.tag.epoch == start.tag.epoch)
            head->duration = max_i64(0, wrapping_sub(end.time, start.time));
    }
    head->time = start.time;
    head->clock = start.tag;
}

static inline bool note_extent(struct outlet *outlet, int64_t start, int64_t end)
{
    outlet->extent.start = min_i64(outlet->extent.start, start);
    outlet->extent.end = max_i64(outlet->extent.end, end);
    return start <= outlet->orders.window.end && end >= outlet->orders.window.start;
}

static inline void flush_if_full(struct outlet *outlet)
{
    if (outlet->chunk->items.length >= CHUNK_SIZE)
        outlet_flush(outlet);
}

/* Returns whether it overlaps the window. */
static inline bool place_in_window(struct outlet *outlet, struct event_head *head)
{
    int64_t end;

    if (outlet->orders.fixed.raw || outlet->offline.correct || outlet->probes.pieces.count)
        place_event(outlet, head);
    if (__builtin_add_overflow(head->time, max_i64(head->duration, 0), &end))
        end = TIME_MAX;
    return note_extent(outlet, head->time, end);
}

bool outlet_wants(struct outlet *outlet, const struct event_head *head)
{
    struct time_range window = outlet->orders.window;

    if (window.start == TIME_MIN && window.end == TIME_MAX)
        return true;
    struct event_head copy = *head;
    return place_in_window(outlet, &copy);
}

void outlet_put_event(struct outlet *outlet, struct event *event)
{
    struct event_head *head = &event->head;
    bool is_running = head->type == EVENT_SPAN && head->state == SPAN_RUNNING;
    bool is_wanted = place_in_window(outlet, head) ||
                     (is_running && outlet->status.live && head->time <= outlet->orders.window.end);

    if (!is_wanted ||
        (outlet->filter && !filter_passes(outlet->filter, event, text_of(outlet->status.name))))
        return;
    chunk_add_event(outlet->chunk, event);
    flush_if_full(outlet);
}

void outlet_put_sample(struct outlet *outlet, struct sample *sample)
{
    struct stamp stamp = outlet_place(outlet, (struct stamp){sample->time, sample->clock});

    sample->time = stamp.time;
    sample->clock = stamp.tag;
    if (note_extent(outlet, stamp.time, stamp.time)) {
        chunk_add_sample(outlet->chunk, sample);
        flush_if_full(outlet);
    }
}

void outlet_put_probes(struct outlet *outlet, const struct probe_burst *burst)
{
    for (const struct feed_probe *probe = burst->probes; probe < burst->probes + PROBES_KEPT;
         probe++) {
        bool is_repeat = probe > burst->probes && probe->sent == probe[-1].sent;
        if (outlet->orders.fixed.probes && !is_repeat &&
            note_extent(outlet, probe->sent, probe->received))
            chunk_add_probe(outlet->chunk, probe);
    }
    flush_if_full(outlet);
}

void outlet_notice(struct outlet *outlet, enum notice_kind kind, const char *subject,
                   const char *format, ...)
{
    struct error line;
    char detail[sizeof line.message];
    va_list arguments;
    bool is_new;

    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    if (kind == NOTICE_DAMAGE)
        error_set(&line, "%s", detail);
    else
        error_set(&line, "%s: %s", outlet->status.name, detail);
    table_add(&outlet->notices, text_of(line.message), &is_new);
    if (is_new)
        chunk_add_notice(outlet->chunk, &(struct notice){kind, subject, line.message});
}

void outlet_advance(struct outlet *outlet, struct stamp stamp)
{
    struct stamp corrected = stamp;

    outlet->status.clock_origin = correct(outlet, &corrected);
    outlet->status.clock = corrected.tag;
    outlet->status.probed = outlet->probes.probed;
    outlet->status.delivered = outlet->status_time = outlet_place(outlet, stamp).time;
    note_extent(outlet, outlet->status_time, outlet->status_time);
}

void outlet_set_now(struct outlet *outlet, struct stamp now, int64_t local)
{
    outlet->chunk->knows_now = true;
    outlet->chunk->now_offset = wrapping_sub(outlet_place(outlet, now).time, local);
}

void outlet_set_state(struct outlet *outlet, enum host_state state, const struct error *problem)
{
    if (state == outlet->status.state)
        return;
    outlet->status.state = state;
    outlet->status.problem = problem ? *problem : (struct error){""};
    outlet_flush(outlet);
}

const char *outlet_keep_name(struct outlet *outlet, const char *old, const char *name)
{
    struct buffer printable = {0};

    buffer_add_printable(&printable, text_of(name));
    if (strcmp(buffer_string(&printable), old) != 0)
        return hub_keep(outlet->hub, printable.data);
    buffer_free(&printable);
    return old;
}

void outlet_flush(struct outlet *outlet)
{
    struct chunk *chunk = outlet->chunk;
    bool was_full = chunk->items.length >= CHUNK_SIZE;

    chunk->generation = outlet->orders.generation;
    chunk->status = outlet->status;
    chunk->status_time = outlet->status_time ? outlet->status_time : outlet->status.range.start;
    hub_put_chunk(outlet->hub, chunk);
    outlet->chunk = chunk_new(outlet->host);
    if (was_full)
        buffer_reserve(&outlet->chunk->items, CHUNK_SIZE);
}

void outlet_end(struct outlet *outlet)
{
    if (outlet->status.state == HOST_CONNECTED)
        outlet->status.state = HOST_ENDED;
    outlet->status.progress = 1;
    outlet->chunk->is_last = true;
    outlet_flush(outlet);
}

#include "client/feed/hub/output.h"

#include "metrics/filter/filter.h"
#include "metrics/util/format.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    CHUNK_SIZE = 128 * 1024 - 4096, /* less than malloc() would map afresh each time */
    FOLDED_BYTES_MAX = 4 << 20
};

void output_init(struct host_output *output, struct hub *hub, size_t host, const char *source,
                 const char *name, const char *zone)
{
    *output = (struct host_output){.hub = hub, .host = host, .chunk = chunk_new(host)};
    output->status = (struct feed_host){.source = output_keep_name(output, "", source),
                                        .name = output_keep_name(output, "", name),
                                        .zone = output_keep_name(output, "", zone),
                                        .delivered = TIME_MIN};
}

void output_free(struct host_output *output)
{
    read_request_free(&output->request);
    correction_clear(&output->probes);
    offline_correction_release(&output->offline);
    filter_free(output->filter);
    folder_free(output->folder);
    chunk_free(output->chunk);
    table_clear(&output->notices);
}

bool output_take_request(struct host_output *output)
{
    bool is_placed_anew =
        hub_take_request(output->hub, output->host, &output->request, &output->offline);
    struct error checked_before;

    table_clear(&output->notices);
    if (!output->status.live) {
        filter_free(output->filter);
        output->filter = *output->request.filter
                             ? filter_compile(output->request.filter, &checked_before)
                             : NULL;
        folder_free(output->folder);
        output->folder = output->request.resolution > 0
                             ? folder_new(fold_shift_for(output->request.resolution), 0)
                             : NULL;
        output->chunk->items.length = 0;
        output->status.state = HOST_CONNECTED;
        output->status.problem.message[0] = '\0';
        output->status.progress = 0;
        output->status.delivered = TIME_MIN;
    }
    return is_placed_anew;
}

bool output_is_cancelled(const struct host_output *output)
{
    return hub_pending(output->hub, output->host) & (HUB_CLOSED | HUB_NEW_REQUEST);
}

static enum clock_origin correct(struct host_output *output, struct stamp *stamp)
{
    if (output->offline.correct) {
        int64_t raw = clock_tag_raw_time(&stamp->tag, stamp->time);
        stamp->tag = (struct clock_tag){0};
        stamp->time = output->offline.correct(output->offline.context, raw, &stamp->tag);
        return ORIGIN_OFFLINE;
    }
    if (correction_apply(&output->probes, &stamp->time, &stamp->tag))
        return ORIGIN_PROBES;
    return stamp->tag.quality == CLOCK_UNSYNCHRONISED ? ORIGIN_NONE : ORIGIN_AGENT;
}

struct stamp output_place(struct host_output *output, struct stamp stamp)
{
    if (output->request.options.raw)
        return (struct stamp){.time = clock_tag_raw_time(&stamp.tag, stamp.time)};
    correct(output, &stamp);
    return stamp;
}

/* Both ends are placed, so that a child still lies inside its parent. */
static void place_event(struct host_output *output, struct event_head *head)
{
    struct stamp given = {head->time, head->clock}, start = output_place(output, given);

    if (head->duration > 0 && !output->request.options.raw) {
        given.time = wrapping_add(given.time, head->duration);
        struct stamp end = output_place(output, given);
        if (end.tag.epoch == start.tag.epoch)
            head->duration = max_i64(0, wrapping_sub(end.time, start.time));
    }
    head->time = start.time;
    head->clock = start.tag;
}

static inline bool meets_window(const struct host_output *output, int64_t start, int64_t end)
{
    return start <= output->request.window.end && end >= output->request.window.start;
}

static inline void flush_if_full(struct host_output *output)
{
    if (output->chunk->items.length >= CHUNK_SIZE)
        output_flush(output);
}

/* Returns whether it overlaps the window. */
static inline bool place_in_window(struct host_output *output, struct event_head *head)
{
    if (output->request.options.raw || output->offline.correct || output->probes.pieces.count)
        place_event(output, head);
    return meets_window(output, head->time, fold_extent_of(head).end);
}

bool output_wants(struct host_output *output, const struct event_head *head)
{
    struct time_range window = output->request.window;

    if (window.start == TIME_MIN && window.end == TIME_MAX)
        return true;
    struct event_head copy = *head;
    return place_in_window(output, &copy);
}

static void give_folds(struct host_output *output)
{
    for (size_t i = 0; i < folder_count(output->folder); i++) {
        struct fold fold = folder_get(output->folder, i);
        if (fold.sums.count == 1)
            chunk_add_event(output->chunk, &fold.longest);
        else
            chunk_add_fold(output->chunk, &fold);
        flush_if_full(output);
    }
    folder_clear(output->folder, folder_shift(output->folder));
}

static void give_folds_if_full(struct host_output *output)
{
    if (folder_bytes(output->folder) >= FOLDED_BYTES_MAX)
        give_folds(output);
}

void output_put_event(struct host_output *output, struct event *event)
{
    struct event_head *head = &event->head;
    bool is_running = head->type == EVENT_SPAN && head->state == SPAN_RUNNING;
    bool is_wanted = place_in_window(output, head) || (is_running && output->status.live &&
                                                       head->time <= output->request.window.end);

    if (!is_wanted || (output->request.options.observer && head->type != EVENT_LOSS) ||
        (output->filter && !filter_passes(output->filter, event, text_of(output->status.name))))
        return;
    if (output->folder) {
        folder_add_event(output->folder, event, 0);
        give_folds_if_full(output);
    } else {
        chunk_add_event(output->chunk, event);
        flush_if_full(output);
    }
}

void output_put_fold(struct host_output *output, struct fold fold)
{
    struct event_head *longest = &fold.longest.head;
    struct time_range *extent = &fold.sums.extent;
    int64_t given = longest->time;

    if (fold.sums.count == 1)
        return output_put_event(output, &fold.longest);
    place_in_window(output, longest);
    extent->start = wrapping_add(extent->start, wrapping_sub(longest->time, given));
    extent->end = wrapping_add(extent->end, wrapping_sub(longest->time, given));
    if (meets_window(output, extent->start, extent->end)) {
        folder_add_fold(output->folder, &fold);
        give_folds_if_full(output);
    }
}

void output_put_sample(struct host_output *output, struct sample *sample)
{
    struct stamp stamp = output_place(output, (struct stamp){sample->time, sample->clock});

    sample->time = stamp.time;
    sample->clock = stamp.tag;
    if (!meets_window(output, stamp.time, stamp.time))
        return;
    chunk_add_sample(output->chunk, sample);
    flush_if_full(output);
}

void output_put_probes(struct host_output *output, const struct probe_burst *burst)
{
    for (const struct feed_probe *probe = burst->probes; probe < burst->probes + PROBES_KEPT;
         probe++) {
        bool is_repeat = probe > burst->probes && probe->sent == probe[-1].sent;
        if (output->request.options.probes && !is_repeat &&
            meets_window(output, probe->sent, probe->received))
            chunk_add_probe(output->chunk, probe);
    }
    flush_if_full(output);
}

void output_notice(struct host_output *output, enum notice_kind kind, const char *subject,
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
        error_set(&line, "%s: %s", output->status.name, detail);
    table_add(&output->notices, text_of(line.message), &is_new);
    if (is_new)
        chunk_add_notice(output->chunk, &(struct notice){kind, subject, line.message});
}

/* A gap that is there from the first is over events that the agent has sent without bounds. */
void output_tell_of_step(struct host_output *output, const struct agent_clock *before,
                         const struct agent_clock *after)
{
    if (!before->knows_gap || after->gap.end == before->gap.end)
        return;
    int64_t start = output_place(output, (struct stamp){after->gap.start, before->tag}).time;
    int64_t end = output_place(output, (struct stamp){after->gap.end, before->tag}).time;
    if (start <= output->request.window.end && end >= output->request.window.start)
        output_notice(output, NOTICE_OTHER, "",
                      "a clock was stepped: the bounds of events from %s to %s may be wrong",
                      format_date(time_clamp(start), "%FT%T").text,
                      format_date(time_clamp(end) + SECOND - 1, "%FT%T").text);
}

void output_advance(struct host_output *output, struct stamp stamp)
{
    struct stamp corrected = stamp;

    output->status.clock_origin = correct(output, &corrected);
    output->status.clock = corrected.tag;
    output->status.probed = output->probes.probed;
    output->status.delivered = output->status_time = output_place(output, stamp).time;
}

void output_set_now(struct host_output *output, struct stamp now, int64_t local)
{
    output->chunk->knows_now = true;
    output->chunk->now_offset = wrapping_sub(output_place(output, now).time, local);
}

void output_set_state(struct host_output *output, enum host_state state,
                      const struct error *problem)
{
    if (state == output->status.state)
        return;
    output->status.state = state;
    output->status.problem = problem ? *problem : (struct error){""};
    output_flush(output);
}

const char *output_keep_name(struct host_output *output, const char *old, const char *name)
{
    struct buffer printable = {0};

    buffer_add_printable(&printable, text_of(name));
    if (strcmp(buffer_string(&printable), old) != 0)
        return hub_keep(output->hub, printable.data);
    buffer_free(&printable);
    return old;
}

void output_flush(struct host_output *output)
{
    struct item_chunk *chunk = output->chunk;
    bool was_full = chunk->items.length >= CHUNK_SIZE;

    chunk->generation = output->request.generation;
    chunk->status = output->status;
    chunk->status_time = output->status_time ? output->status_time : output->status.range.start;
    hub_put_chunk(output->hub, chunk);
    output->chunk = chunk_new(output->host);
    if (was_full)
        buffer_reserve(&output->chunk->items, CHUNK_SIZE);
}

void output_end(struct host_output *output)
{
    if (output->folder)
        give_folds(output);
    if (output->status.state == HOST_CONNECTED)
        output->status.state = HOST_ENDED;
    output->status.progress = 1;
    output->chunk->is_last = true;
    output_flush(output);
}

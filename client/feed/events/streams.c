#include "client/feed/events/streams.h"

#include "client/feed/events/repeats.h"
#include "metrics/filter/filter.h"

#include <search.h>
#include <stdlib.h>

enum {
    STREAMS_MAX = 256
};

struct stream_state {
    uint64_t id, slot;
    uint64_t sequence;        /* that the next batch should have */
    struct loss_tally losses; /* likewise */
    struct position resume;
    struct stamp last;  /* when it was last fetched */
    uint32_t recording; /* of its last batch, or 0 */
    bool has_ended;     /* that recording, cleanly */
};

struct stream_list {
    struct stream_state items[STREAMS_MAX]; /* the latest last */
    size_t count;
};

struct held_event {
    struct event event;
    uint64_t epoch;
    char text[];
};

struct streams {
    struct host_output *output;
    struct batch_reader *reader;
    struct batch_summary summary;
    struct stream_list read, reread;
    void *running;                      /* a tree of struct held_event */
    ARRAY_OF(struct held_event *) kept; /* see put_kept() */
    struct stamp last;
    uint32_t recording;
    uint64_t root_parent;
    bool has_spoilt_event; /* in the open batch */

    bool may_overlap;
    struct repeats repeats;
};

struct streams *streams_new(struct host_output *output)
{
    struct streams *streams = must_calloc(1, sizeof *streams);

    streams->output = output;
    streams->reader = batch_reader_new();
    return streams;
}

void streams_free(struct streams *streams)
{
    if (!streams)
        return;
    repeats_forget(&streams->repeats);
    tdestroy(streams->running, free);
    for (size_t i = 0; i < streams->kept.count; i++)
        free(streams->kept.items[i]);
    free(streams->kept.items);
    batch_reader_free(streams->reader);
    free(streams);
}

void streams_expect_overlap(struct streams *streams)
{
    streams->may_overlap = true;
}

void streams_set_recording(struct streams *streams, uint32_t number)
{
    streams->recording = number;
}

void streams_end_recording(struct streams *streams, uint32_t number)
{
    for (size_t i = 0; number && i < streams->read.count; i++)
        streams->read.items[i].has_ended |= streams->read.items[i].recording == number;
}

void streams_set_root_parent(struct streams *streams, uint64_t parent)
{
    streams->root_parent = parent;
}

const struct batch_summary *streams_summary(const struct streams *streams)
{
    return &streams->summary;
}

static int compare_spans(const void *left, const void *right)
{
    const struct event_head *a = left, *b = right;

    return a->id != b->id ? ORDER(a->id, b->id) : ORDER(a->uid, b->uid);
}

/* Whether running spans are given when they come, and not only if they never end. A file's filter
 * could pass a span's start and not its end, which would leave it running. */
static bool gives_early(const struct streams *streams)
{
    const struct host_output *output = streams->output;

    return output->status.live ? !output->request.options.until_now
                               : output->request.options.early_spans && !output->folder &&
                                     !filter_tests_state(output->filter);
}

static struct held_event *hold(const struct event *event, uint64_t epoch)
{
    struct held_event *held =
        must_calloc(1, sizeof *held + event->name.length + event->fields.length);

    held->event = *event;
    held->epoch = epoch;
    held->event.name.data = held->text;
    held->event.fields.data = held->text + event->name.length;
    if (event->name.length)
        memcpy(held->text, event->name.data, event->name.length);
    if (event->fields.length)
        memcpy(held->text + event->name.length, event->fields.data, event->fields.length);
    return held;
}

static void start_span(struct streams *streams, struct event *event, uint64_t epoch)
{
    if (tfind(event, &streams->running, compare_spans))
        return;
    tsearch(hold(event, epoch), &streams->running, compare_spans);
    if (gives_early(streams))
        output_put_event(streams->output, event);
}

static void end_span(struct streams *streams, const struct event *event)
{
    void *const *found = tfind(event, &streams->running, compare_spans);

    if (found) {
        void *span = *found;
        tdelete(event, &streams->running, compare_spans);
        free(span);
    }
}

struct span_walk {
    struct streams *streams;
    enum span_state state;
};

/* A span is known to have run for as long as its agent was heard. */
static void give_span(const void *node, VISIT visit, void *context)
{
    const struct held_event *span = *(const struct held_event *const *)node;
    const struct span_walk *walk = context;
    const struct stream_list *list = &walk->streams->read;
    struct event event = span->event;

    if (visit != postorder && visit != leaf)
        return;
    for (const struct stream_state *stream = list->items; stream < list->items + list->count;
         stream++)
        if (stream->resume.epoch == span->epoch)
            event.head.duration =
                max_i64(event.head.duration, wrapping_sub(stream->last.time, event.head.time));
    event.head.state = walk->state;
    output_put_event(walk->streams->output, &event);
}

static void give_running(struct streams *streams, enum span_state state)
{
    twalk_r(streams->running, give_span, &(struct span_walk){streams, state});
}

void streams_end(struct streams *streams)
{
    if (!streams->output->status.live || !gives_early(streams))
        give_running(streams, SPAN_RUNNING);
}

/* For what reading a file again would not find. */
static void put_kept(struct streams *streams, struct event *event)
{
    if (!streams->output->status.live)
        *ARRAY_PUSH(streams->kept) = hold(event, 0);
    output_put_event(streams->output, event);
}

static void report_loss(struct streams *streams, enum loss_cause cause, int64_t count,
                        struct stamp from, struct stamp to)
{
    put_kept(streams,
             &(struct event){.head = {.time = from.time,
                                      .duration = max_i64(0, wrapping_sub(to.time, from.time)),
                                      .count = count,
                                      .clock = from.tag,
                                      .uid = UID_UNKNOWN,
                                      .type = EVENT_LOSS,
                                      .cause = cause}});
}

void streams_lose_at(struct streams *streams, enum loss_cause cause, struct stamp when)
{
    report_loss(streams, cause, COUNT_UNKNOWN, when, when);
}

void streams_lose(struct streams *streams, enum loss_cause cause, struct stamp now)
{
    report_loss(streams, cause, COUNT_UNKNOWN, streams->last.time ? streams->last : now, now);
}

static struct stream_state *find_stream(struct stream_list *list, const struct batch_header *header)
{
    for (struct stream_state *stream = list->items + list->count; stream-- > list->items;)
        if (stream->id == header->stream && stream->resume.epoch == header->resume.epoch)
            return stream;
    return NULL;
}

static struct stream_state *latest_in_slot(struct stream_list *list, uint64_t slot)
{
    for (struct stream_state *stream = list->items + list->count; stream-- > list->items;)
        if (stream->slot == slot)
            return stream;
    return NULL;
}

static struct stream_state *add_stream(struct stream_list *list, uint64_t slot,
                                       const struct batch_header *header)
{
    if (list->count == STREAMS_MAX)
        memmove(list->items, list->items + 1, --list->count * sizeof *list->items);
    list->items[list->count] = (struct stream_state){.id = header->stream,
                                                     .slot = slot,
                                                     .sequence = header->sequence,
                                                     .losses = header->losses,
                                                     .resume = header->resume};
    return &list->items[list->count++];
}

static enum loss_cause cause_of_damage(const struct streams *streams)
{
    return streams->output->status.live ? LOSS_OTHER : LOSS_ARCHIVE_DAMAGED;
}

static bool read_rest(struct streams *streams, struct event *event, struct error *error)
{
    bool is_intact = batch_read_rest(streams->reader, event, error);

    streams->has_spoilt_event |= !is_intact;
    return is_intact;
}

static void take_running(struct streams *streams, struct event *event, uint64_t epoch,
                         struct error *error)
{
    struct stamp start = {event->head.time, event->head.clock};

    if (read_rest(streams, event, error))
        start_span(streams, event, epoch);
    else /* its end may yet come */
        streams_lose_at(streams, cause_of_damage(streams), start);
}

/* Most of the time of reading goes into the rest of an event, so a window saves that. */
static void take_finished(struct streams *streams, uint64_t slot, struct event *event,
                          struct error *error)
{
    if (!output_wants(streams->output, &event->head))
        return;
    if (!read_rest(streams, event, error))
        *event =
            (struct event){.head = {.time = event->head.time,
                                    .duration = event->head.duration,
                                    .count = event->head.type == EVENT_LOSS ? event->head.count : 1,
                                    .clock = event->head.clock,
                                    .uid = UID_UNKNOWN,
                                    .type = EVENT_LOSS,
                                    .cause = cause_of_damage(streams)}};
    else if (streams->may_overlap && repeats_note(&streams->repeats, slot, event))
        return;
    output_put_event(streams->output, event);
}

/* Reads the open batch, less what `stream` has had. Returns as batch_read() does at the end. */
static int read_events(struct streams *streams, struct stream_state *stream,
                       const struct batch_header *header, bool is_first_reading,
                       struct error *error)
{
    bool is_repeat = header->resume.index <= stream->resume.index;
    uint64_t sequence = header->sequence, had = is_repeat ? stream->sequence : 0;
    struct batch_summary *summary = &streams->summary;
    struct loss_tally losses = header->losses;
    struct event event;
    int got;

    /* Repeats are known by their fields too. */
    if (streams->output->request.options.no_fields && !streams->output->filter &&
        !streams->output->folder && !streams->may_overlap)
        batch_skip_fields(streams->reader);
    while ((got = batch_read_head(streams->reader, &event, error)) > 0) {
        bool is_span = event.head.type == EVENT_SPAN;
        summary->records++;
        summary->has_root |= is_program_below(&event.head, streams->root_parent);
        summary->text_bytes += event.name.length + event.fields.length;
        if (is_span && event.head.state == SPAN_RUNNING) {
            if (is_first_reading && header->sequence >= had)
                take_running(streams, &event, header->resume.epoch, error);
            continue;
        }
        if (is_span && is_first_reading && streams->running)
            end_span(streams, &event);
        summary->earliest_end =
            min_i64(summary->earliest_end, wrapping_add(event.head.time, event.head.duration));
        event_count_add(&summary->count, &event.head);
        if (event.head.type == EVENT_LOSS)
            loss_tally_add(&losses, &event.head);
        if (sequence++ >= had)
            take_finished(streams, stream->slot, &event, error);
    }
    if (sequence >= had) {
        stream->sequence = sequence;
        stream->losses = losses;
        stream->resume = header->resume;
    }
    return got;
}

/* A logger that comes back starts a new stream from that moment, with a batch that is empty. */
static bool logger_missed_some(const struct stream_state *before, const struct stream_state *after,
                               const struct batch_header *header)
{
    return !before->has_ended && before->resume.epoch == header->resume.epoch &&
           header->resume.index > before->resume.index &&
           (header->sequence > 0 || after->sequence == 0);
}

/* An agent that keeps no tally sends zeros. */
static uint64_t growth(uint64_t before, uint64_t after)
{
    return after > before ? min_size(after - before, INT64_MAX / 2) : 0;
}

/* Reports of loss that went missing are made good, so that the total stays true. */
static void report_gap(struct streams *streams, const struct stream_state *stream,
                       const struct batch_header *header, struct stamp now)
{
    uint64_t uncounted = growth(stream->losses.uncounted, header->losses.uncounted);
    uint64_t count = growth(uncounted, growth(stream->sequence, header->sequence)) +
                     growth(stream->losses.surplus, header->losses.surplus);

    if (count > 0)
        report_loss(streams, LOSS_GAP, (int64_t)count, stream->last, now);
    if (uncounted > 0)
        report_loss(streams, LOSS_GAP, COUNT_UNKNOWN, stream->last, now);
}

static bool read_batch(struct streams *streams, uint64_t slot, const struct batch_header *header,
                       struct stamp now, struct error *error)
{
    struct stream_state *stream = find_stream(&streams->read, header);
    const struct stream_state *latest = stream ? NULL : latest_in_slot(&streams->read, slot);
    struct stream_state before = latest ? *latest : (struct stream_state){0};
    bool is_live = streams->output->status.live;

    if (latest && is_live && before.resume.epoch != header->resume.epoch) {
        give_running(streams, SPAN_UNFINISHED); /* the agent has forgotten them */
        tdestroy(streams->running, free);
        streams->running = NULL;
    }
    if (!stream)
        stream = add_stream(&streams->read, slot, header);
    else if (header->sequence > stream->sequence && !stream->has_ended)
        report_gap(streams, stream, header, now);
    stream->last = now;
    stream->recording = streams->recording;
    stream->has_ended = false;
    streams->summary.header = *header;
    int got = read_events(streams, stream, header, true, error);
    if (latest && !is_live && logger_missed_some(&before, stream, header))
        report_loss(streams, LOSS_GAP, COUNT_UNKNOWN, before.last, now);
    return got == 0;
}

/* A batch of no stream is empty, or has a recorder's own reports of loss, the end of its command,
 * or its note for PCP's tools. */
static bool read_streamless(struct streams *streams, uint64_t slot, struct stamp now,
                            struct error *error)
{
    struct stream_state *quiet = latest_in_slot(&streams->read, slot);
    struct event event;
    int got;

    if (quiet)
        quiet->last = now;
    while ((got = batch_read(streams->reader, &event, error)) > 0) {
        if (event.head.type == EVENT_SPAN)
            end_span(streams, &event);
        if (event.head.type != EVENT_POINT)
            put_kept(streams, &event);
    }
    return got == 0;
}

bool streams_read(struct streams *streams, uint64_t slot, const pmValueBlock *batch,
                  struct stamp now, struct error *error)
{
    struct batch_header header;
    bool is_intact = batch_open(streams->reader, batch, &header, error);

    streams->has_spoilt_event = false;
    streams->summary =
        (struct batch_summary){.header = streams->summary.header, .earliest_end = TIME_MAX};
    streams->summary.header.more = false;
    is_intact = is_intact && (header.stream ? read_batch(streams, slot, &header, now, error)
                                            : read_streamless(streams, slot, now, error));
    if (!is_intact)
        streams_lose(streams, cause_of_damage(streams), now);
    streams->last = now;
    return is_intact && !streams->has_spoilt_event;
}

void streams_recall(struct streams *streams, uint64_t slot, const pmValueBlock *batch)
{
    struct batch_header header;
    struct event event;
    struct error reported_before;

    if (!batch_open(streams->reader, batch, &header, &reported_before))
        return;
    while (batch_read_head(streams->reader, &event, &reported_before) > 0)
        if ((event.head.type != EVENT_SPAN || event.head.state != SPAN_RUNNING) &&
            output_wants(streams->output, &event.head) &&
            batch_read_rest(streams->reader, &event, &reported_before))
            repeats_note(&streams->repeats, slot, &event);
}

void streams_rewind(struct streams *streams)
{
    streams->reread.count = 0;
    repeats_forget(&streams->repeats);
    for (size_t i = 0; i < streams->kept.count; i++) {
        struct event event = streams->kept.items[i]->event;
        output_put_event(streams->output, &event);
    }
}

bool streams_reread(struct streams *streams, uint64_t slot, const pmValueBlock *batch,
                    struct error *error)
{
    struct batch_header header;

    if (!batch_open(streams->reader, batch, &header, error) || header.stream == 0)
        return true;
    struct stream_state *stream = find_stream(&streams->reread, &header);
    streams->has_spoilt_event = false;
    read_events(streams, stream ? stream : add_stream(&streams->reread, slot, &header), &header,
                false, error);
    return !streams->has_spoilt_event;
}

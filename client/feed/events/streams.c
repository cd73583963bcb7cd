#include "client/feed/events/streams.h"

#include "client/feed/events/repeats.h"
#include "metrics/filter/filter.h"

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

struct streams {
    struct host_output *output;
    struct batch_reader *reader;
    struct batch_summary summary;
    struct stream_list read;
    struct running_spans running;
    struct stamp last;
    uint32_t recording;
    uint64_t root_parent;
    bool has_spoilt_event; /* in the open batch */

    const struct batch_tap *tap;
    bool is_event_intact, is_batch_intact; /* as the tap was shown them */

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
    running_clear(&streams->running);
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

void streams_set_tap(struct streams *streams, const struct batch_tap *tap)
{
    streams->tap = tap;
}

const struct running_spans *streams_running(const struct streams *streams)
{
    return &streams->running;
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

void streams_start_span(struct streams *streams, const struct event *span, uint64_t epoch)
{
    struct event copy = *span;

    if (running_hold(&streams->running, span, epoch) && gives_early(streams))
        output_put_event(streams->output, &copy);
}

void streams_end_span(struct streams *streams, uint64_t id, uint32_t uid)
{
    if (streams->running.tree)
        free(running_take(&streams->running, id, uid));
}

struct span_walk {
    struct streams *streams;
    enum span_state state;
};

/* A span is known to have run for as long as its agent was heard. */
static void give_span(void *context, const struct held_event *span)
{
    const struct span_walk *walk = context;
    const struct stream_list *list = &walk->streams->read;
    struct event event = span->event;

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
    running_visit(&streams->running, give_span, &(struct span_walk){streams, state});
}

void streams_end(struct streams *streams)
{
    if (!streams->output->status.live || !gives_early(streams))
        give_running(streams, SPAN_RUNNING);
}

static void report_loss(struct streams *streams, enum loss_cause cause, int64_t count,
                        struct stamp from, struct stamp to)
{
    output_put_event(
        streams->output,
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

static struct stream_state *find_stream(struct stream_list *list, uint64_t id, uint64_t epoch)
{
    for (struct stream_state *stream = list->items + list->count; stream-- > list->items;)
        if (stream->id == id && stream->resume.epoch == epoch)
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

static void show_tap(struct streams *streams, struct event *event, struct error *error)
{
    streams->is_event_intact = batch_read_rest(streams->reader, event, error);
    streams->is_batch_intact &= streams->is_event_intact;
    if (streams->is_event_intact)
        streams->tap->take(streams->tap->context, event);
}

static bool read_rest(struct streams *streams, struct event *event, struct error *error)
{
    bool is_intact =
        streams->tap ? streams->is_event_intact : batch_read_rest(streams->reader, event, error);

    streams->has_spoilt_event |= !is_intact;
    return is_intact;
}

static void take_running(struct streams *streams, struct event *event, uint64_t epoch,
                         struct error *error)
{
    struct stamp start = {event->head.time, event->head.clock};

    if (read_rest(streams, event, error))
        streams_start_span(streams, event, epoch);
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

/* An observer's consumer gets no events, so the bundles that come next are only counted. */
static void count_bundles(struct streams *streams, uint64_t *sequence)
{
    struct batch_summary *summary = &streams->summary;
    struct event_bundle bundle;

    while (streams->output->request.options.observer &&
           batch_peek_bundle(streams->reader, &bundle)) {
        batch_skip_bundle(streams->reader);
        summary->records += bundle.count;
        summary->count.events += bundle.count;
        summary->text_bytes += bundle.body.length;
        summary->earliest_end = min_i64(summary->earliest_end, bundle.start);
        *sequence += bundle.count;
    }
}

/* Reads the open batch, less what `stream` has had. Returns as batch_read() does at the end. */
static int read_events(struct streams *streams, struct stream_state *stream,
                       const struct batch_header *header, struct error *error)
{
    bool is_repeat = header->resume.index <= stream->resume.index;
    uint64_t sequence = header->sequence, had = is_repeat ? stream->sequence : 0;
    struct batch_summary *summary = &streams->summary;
    struct loss_tally losses = header->losses;
    struct event event;
    int got;

    /* Repeats are known by their fields too. */
    if (streams->output->request.options.no_fields && !streams->output->filter &&
        !streams->output->folder && !streams->may_overlap && !streams->tap)
        batch_skip_fields(streams->reader);
    for (;;) {
        count_bundles(streams, &sequence);
        if ((got = batch_read_head(streams->reader, &event, error)) <= 0)
            break;
        if (streams->tap)
            show_tap(streams, &event, error);
        bool is_span = event.head.type == EVENT_SPAN;
        summary->records++;
        summary->has_root |= is_program_below(&event.head, streams->root_parent);
        summary->text_bytes += event.name.length + event.fields.length;
        if (is_span && event.head.state == SPAN_RUNNING) {
            if (header->sequence >= had)
                take_running(streams, &event, header->resume.epoch, error);
            continue;
        }
        if (is_span)
            streams_end_span(streams, event.head.id, event.head.uid);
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

/* If the stream is new, `before` becomes the one that had its slot. Otherwise its id is 0. */
static struct stream_state *begin_batch(struct streams *streams, uint64_t slot,
                                        const struct batch_header *header, struct stamp now,
                                        struct stream_state *before)
{
    struct stream_state *stream = find_stream(&streams->read, header->stream, header->resume.epoch);
    const struct stream_state *latest = stream ? NULL : latest_in_slot(&streams->read, slot);

    *before = latest ? *latest : (struct stream_state){0};
    if (latest && streams->output->status.live && before->resume.epoch != header->resume.epoch) {
        give_running(streams, SPAN_UNFINISHED); /* the agent has forgotten them */
        running_clear(&streams->running);
    }
    if (!stream)
        stream = add_stream(&streams->read, slot, header);
    else if (header->sequence > stream->sequence && !stream->has_ended)
        report_gap(streams, stream, header, now);
    stream->last = now;
    stream->recording = streams->recording;
    stream->has_ended = false;
    return stream;
}

/* A logger that comes back starts a new stream from that moment, with a batch that is empty. */
static void report_absence(struct streams *streams, const struct stream_state *before,
                           const struct batch_header *header, uint64_t sequence_after,
                           struct stamp now)
{
    if (before->id && !streams->output->status.live && !before->has_ended &&
        before->resume.epoch == header->resume.epoch &&
        header->resume.index > before->resume.index &&
        (header->sequence > 0 || sequence_after == 0))
        report_loss(streams, LOSS_GAP, COUNT_UNKNOWN, before->last, now);
}

static bool read_batch(struct streams *streams, uint64_t slot, const struct batch_header *header,
                       struct stamp now, struct error *error)
{
    struct stream_state before, *stream = begin_batch(streams, slot, header, now, &before);

    streams->summary.header = *header;
    int got = read_events(streams, stream, header, error);
    report_absence(streams, &before, header, stream->sequence, now);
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
        if (streams->tap)
            streams->tap->take(streams->tap->context, &event);
        if (event.head.type == EVENT_SPAN)
            streams_end_span(streams, event.head.id, event.head.uid);
        if (event.head.type != EVENT_POINT)
            output_put_event(streams->output, &event);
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
    streams->is_batch_intact = true;
    if (streams->tap && is_intact)
        streams->tap->begin(streams->tap->context, slot, &header);
    is_intact = is_intact && (header.stream ? read_batch(streams, slot, &header, now, error)
                                            : read_streamless(streams, slot, now, error));
    if (streams->tap)
        streams->tap->end(streams->tap->context, is_intact && streams->is_batch_intact);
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

bool streams_would_repeat(struct streams *streams, const struct batch_sequence *batches)
{
    const struct stream_state *stream =
        find_stream(&streams->read, batches->stream, batches->epoch);

    return stream && batches->first.sequence < stream->sequence;
}

static struct stamp later_of(struct stamp a, struct stamp b)
{
    return a.time > b.time ? a : b;
}

void streams_pass(struct streams *streams, const struct batch_sequence *batches, struct stamp first,
                  struct stamp last)
{
    struct batch_header header = {.stream = batches->stream,
                                  .sequence = batches->first.sequence,
                                  .losses = batches->first.losses,
                                  .resume = {batches->epoch, batches->first.resume_index}};
    struct stream_state before, *stream;

    streams->last = later_of(streams->last, last);
    if (!batches->stream) {
        if ((stream = latest_in_slot(&streams->read, batches->slot)))
            stream->last = later_of(stream->last, last);
        return;
    }
    streams->recording = (uint32_t)batches->recording;
    stream = begin_batch(streams, batches->slot, &header, first, &before);
    report_absence(streams, &before, &header, batches->second_sequence, first);
    stream->sequence = batches->next.sequence;
    stream->losses = batches->next.losses;
    stream->resume.index = batches->next.resume_index;
    stream->last = last;
}

#include "pmda/source/kernel/output.h"

#include "pmda/clock/clock.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    WAITING_MAX = 128 << 10,
    /* The bookmark exists while events are traced, and holds the wall time up to which they have
     * been read. Another layout needs another key. */
    BOOKMARK_KEY = 1
};

/* The name and the fields follow it. */
struct parcel {
    struct event_head head;
    uint32_t delivery, name_length, fields_length;
};

static bool end_orphan(void *time, const struct event *span, int64_t start, uint64_t owner,
                       struct span_end *end)
{
    (void)span, (void)start, (void)owner;
    *end =
        (struct span_end){.time = *(int64_t *)time, .stamp = STAMP_WALL, .state = SPAN_UNFINISHED};
    return true;
}

static void end_orphans(struct output *output)
{
    for (bool is_done = false; !is_done;) {
        sink_begin_batch(output->sink);
        is_done = sink_visit_spans(output->sink, end_orphan, &output->read_until);
        sink_commit(output->sink, NULL);
    }
}

void output_open(struct output *output, struct sink *sink)
{
    size_t count;
    struct bookmark *bookmarks = sink_bookmarks(sink, &count);

    *output =
        (struct output){.sink = sink, .uid = geteuid(), .audience = sink_audience("kernel", "")};
    for (size_t i = 0; i < count; i++) {
        if (bookmarks[i].key != BOOKMARK_KEY || bookmarks[i].length != sizeof(int64_t))
            continue;
        output->read_until = (int64_t)word_at(bookmarks[i].value);
        output->is_interrupted = true;
        end_orphans(output);
    }
    free(bookmarks);
}

void output_close(struct output *output)
{
    buffer_free(&output->waiting);
}

static void deliver(struct output *output, enum delivery delivery, struct event *event)
{
    struct event_head *head = &event->head;

    head->source = SOURCE_KERNEL;
    head->uid = output->uid;
    head->audience = output->audience;
    if (delivery == DELIVER_WHOLE)
        sink_add(output->sink, event, STAMP_RAW);
    else if (delivery == DELIVER_START)
        sink_start_span(output->sink, event, STAMP_RAW, 0);
    else if (delivery == DELIVER_COUNT)
        sink_count(output->sink, head->uid, SOURCE_KERNEL, event->name, (uint64_t)head->count);
    else
        sink_end_span(output->sink, head->uid, head->id,
                      &(struct span_end){head->time + head->duration, STAMP_RAW, head->state,
                                         head->has_status, head->status, event->fields, 0});
}

static void commit(struct output *output, const struct bookmark *bookmark)
{
    sink_begin_batch(output->sink);
    for (const char *at = output->waiting.data; output->waiting.length > 0;) {
        struct parcel parcel;
        memcpy(&parcel, at, sizeof parcel);
        struct text name = {at + sizeof parcel, parcel.name_length};
        struct text fields = {name.data + name.length, parcel.fields_length};
        deliver(output, parcel.delivery, &(struct event){parcel.head, name, fields});
        at = fields.data + fields.length;
        output->waiting.length -= sizeof parcel + name.length + fields.length;
    }
    sink_commit(output->sink, bookmark);
}

void output_add(struct output *output, enum delivery delivery, const struct event *event)
{
    struct parcel parcel = {event->head, delivery, event->name.length, event->fields.length};

    buffer_add(&output->waiting, &parcel, sizeof parcel);
    buffer_add_text(&output->waiting, event->name);
    buffer_add_text(&output->waiting, event->fields);
    if (output->waiting.length > WAITING_MAX)
        commit(output, NULL);
}

static struct bookmark bookmark_of(const struct output *output)
{
    struct bookmark bookmark = {.key = BOOKMARK_KEY, .length = sizeof output->read_until};

    memcpy(bookmark.value, &output->read_until, sizeof output->read_until);
    return bookmark;
}

void output_commit(struct output *output, int64_t read_until)
{
    if (!output->is_interrupted)
        output->read_until = clock_read(CLOCK_REALTIME) - (clock_raw_now() - read_until);
    struct bookmark bookmark = bookmark_of(output);

    commit(output, &bookmark);
}

void output_interrupt(struct output *output)
{
    output->is_interrupted = true;
}

void output_resume(struct output *output)
{
    int64_t now = clock_read(CLOCK_REALTIME);
    struct event loss = {.head = {
                             .time = output->read_until,
                             .duration = max_i64(0, wrapping_sub(now, output->read_until)),
                             .count = COUNT_UNKNOWN,
                             .uid = output->uid,
                             .audience = output->audience,
                             .type = EVENT_LOSS,
                             .source = SOURCE_KERNEL,
                             .cause = LOSS_OTHER,
                         }};

    if (!output->is_interrupted)
        return;
    output->is_interrupted = false;
    output->read_until = now;
    struct bookmark bookmark = bookmark_of(output);

    sink_begin_batch(output->sink);
    sink_add(output->sink, &loss, STAMP_WALL);
    sink_commit(output->sink, &bookmark);
}

void output_rest(struct output *output)
{
    commit(output, &(struct bookmark){.key = BOOKMARK_KEY});
}

#include "client/record/unpacker.h"

#include "metrics/util/table.h"

/* PCP's tools take quadratic time over the records of a batch. */
#define BATCH_BYTES (256 * KIBIBYTE)
#define BATCH_BYTES_LEAST (4 * KIBIBYTE)

struct unpacker {
    struct batch_reader *reader;
    struct batch_writer *writer;
    struct batch_header header; /* of the block, with what has been read of it counted */
    struct batch_header open;   /* of the open batch, as it began */
    struct event_count count;   /* likewise, so far */
    struct position written;    /* up to where finished events have been given */
    bool is_open, has_more;
    struct event_head amended;
    struct table running; /* of struct span_identity */
};

struct span_identity {
    uint64_t id, uid;
};

struct unpacker *unpacker_new(int domain)
{
    struct unpacker *unpacker = must_calloc(1, sizeof *unpacker);

    unpacker->reader = batch_reader_new();
    unpacker->writer = batch_writer_new(BATCH_RECORDS, domain);
    return unpacker;
}

void unpacker_free(struct unpacker *unpacker)
{
    batch_reader_free(unpacker->reader);
    batch_writer_free(unpacker->writer);
    table_clear(&unpacker->running);
    free(unpacker);
}

void unpacker_forget_spans(struct unpacker *unpacker)
{
    table_clear(&unpacker->running);
    unpacker->written = (struct position){0};
}

void unpacker_start(struct unpacker *unpacker, const pmValueBlock *block, int64_t time)
{
    struct error reported_by_feed;

    batch_open(unpacker->reader, block, &unpacker->header, &reported_by_feed);
    unpacker->header.time = time;
    unpacker->has_more = true;
}

void unpacker_amend(struct unpacker *unpacker, const struct event_head *head)
{
    unpacker->amended = *head;
}

/* Returns whether the event ends a span that was given as running. */
static bool follow_span(struct unpacker *unpacker, const struct event_head *head)
{
    struct span_identity span = {head->id, head->uid};

    if (head->type != EVENT_SPAN)
        return false;
    if (head->state == SPAN_RUNNING) {
        table_add(&unpacker->running, KEY_OF(span), NULL);
        return false;
    }
    return table_has(&unpacker->running, KEY_OF(span)) &&
           !table_toggle(&unpacker->running, KEY_OF(span));
}

/* Where the block is damaged the rest is left out, and readers find the gap in the sequence. */
bool unpacker_fill(struct unpacker *unpacker, size_t room)
{
    size_t full = clamp_i64((int64_t)(room / 2), BATCH_BYTES_LEAST, BATCH_BYTES);
    struct error reported_by_feed;
    struct event event;

    if (!unpacker->is_open)
        unpacker->open = unpacker->header;
    unpacker->is_open = true;
    while (batch_size(unpacker->writer) < full &&
           (unpacker->has_more = batch_read(unpacker->reader, &event, &reported_by_feed) > 0)) {
        if (event.head.type == EVENT_SPAN && event.head.state != SPAN_RUNNING && event.head.id &&
            event.head.id == unpacker->amended.id)
            event.head = unpacker->amended;
        batch_write(unpacker->writer, &event, follow_span(unpacker, &event.head));
        if (event.head.type == EVENT_SPAN && event.head.state == SPAN_RUNNING)
            continue;
        event_count_add(&unpacker->count, &event.head);
        unpacker->header.sequence++;
        if (event.head.type == EVENT_LOSS)
            loss_tally_add(&unpacker->header.losses, &event.head);
    }
    return unpacker->has_more;
}

bool unpacker_can_join(const struct unpacker *unpacker, const struct batch_header *header)
{
    const struct batch_header *last = &unpacker->header;

    return header->stream == last->stream && header->sequence == last->sequence &&
           header->resume.epoch == last->resume.epoch;
}

size_t unpacker_size(const struct unpacker *unpacker)
{
    return batch_size(unpacker->writer);
}

pmValueBlock *unpacker_finish(struct unpacker *unpacker, struct event_count *count)
{
    struct batch_header header = unpacker->header;

    if (!unpacker->is_open)
        return NULL;
    *count = unpacker->count;
    unpacker->count = (struct event_count){0};
    unpacker->is_open = false;
    header.sequence = unpacker->open.sequence;
    header.losses = unpacker->open.losses;
    header.more |= unpacker->has_more;
    /* A new stream that had moved on without an event would read as a logger's absence. */
    bool is_known = header.resume.epoch == unpacker->written.epoch;
    if (is_known && header.sequence == unpacker->header.sequence)
        header.resume = unpacker->written;
    unpacker->written = header.resume;
    return batch_finish(unpacker->writer,
                        is_known && batch_size(unpacker->writer) == 0 ? NULL : &header);
}
